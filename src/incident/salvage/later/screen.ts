import pg from "pg";
import { groupBy } from "../../../core/group-by.ts";
import type { SqlSession } from "../../../postgres/sql-session.ts";
import { effectsOf } from "../../changes.ts";
import type { RelationWrites, TransactionWrites } from "../../transaction-writes.ts";
import type { DamagedRowSaver } from "../capture.ts";
import {
  CHANGED,
  differs,
  differsFrom,
  holdsKey,
  INTERLEAVED,
  isDamaged,
  mark,
  REPAIRED,
  writableFields,
} from "../screen.ts";
import { BOTH_VERSIONS, type StagedTable, versionOf } from "../stage.ts";
import type { DamageTrace } from "../trace.ts";
import { laterWritesOn, rekeyedBetweenSteps } from "./load.ts";
import type { KeyWatch } from "./watch.ts";

interface LaterWork {
  watches: readonly KeyWatch[];
  trace: DamageTrace;
  capture: DamagedRowSaver;
  /** The tables that the latest copy has. */
  live: ReadonlySet<string>;
}

/** What was done to whole tables, worked out once for all of them. */
interface TableHistory {
  /** By OID: how many steps came before later work last truncated it. */
  emptied: Map<number, number>;
  /** By OID: the later transactions that gave it a new file. */
  rewrites: Map<number, TransactionWrites[]>;
  /** The ids of the damage's transactions and subtransactions. */
  culprits: number[];
}

/** Sets aside what only the WAL shows of later work, and leaves to it each column that it wrote. */
export async function screenLaterWork(
  session: SqlSession,
  tables: readonly StagedTable[],
  later: LaterWork,
): Promise<void> {
  const {
    watches,
    trace,
    capture: { names },
  } = later;
  const owners = (tallies: readonly RelationWrites[]): number[] =>
    tallies.flatMap(({ id }) => names.ofFile(trace.database, id)?.lineage ?? []).map(({ oid }) => oid);
  const history: TableHistory = {
    emptied: new Map(),
    rewrites: groupBy(
      trace.later.structural.map(({ work }) => work),
      ({ tallies }) => owners(tallies.filter(({ created }) => created)),
    ),
    culprits: trace.steps.flat().flatMap(({ work }) => work.xids),
  };
  for (const { work, afterSteps } of trace.later.structural)
    for (const [{ oid }, effect] of effectsOf(work, names))
      if (effect === "truncated") history.emptied.set(oid, afterSteps);
  const watchesOn = groupBy(watches, ({ staged, column }) => (column ? [] : [staged]));
  for (const staged of tables) {
    await screenEmptied(session, staged, history, later);
    await screenWritten(session, staged, history, watchesOn.get(staged) ?? []);
  }
}

async function screenWritten(
  session: SqlSession,
  staged: StagedTable,
  history: TableHistory,
  watched: readonly KeyWatch[],
): Promise<void> {
  const { rows, table } = staged;
  const own = watched.find(({ reference, isOldKey }) => !reference && !isOldKey);
  if (own) {
    const rekeyed = rekeyedBetweenSteps([own, ...watched.filter(({ isOldKey }) => isOldKey)]);
    await session.query(mark(staged, INTERLEAVED, `n in (${rekeyed})`));
    const whole = `n in (select n from (${laterWritesOn(own)}) w where columns is null or columns = '{}')`;
    await session.query(mark(staged, "later work used its key and freed it", `undo = 'insert' and ${whole}`));
    await session.query(mark(staged, CHANGED, own.isOpaque ? `n in (select n from (${laterWritesOn(own)}) w)` : whole));
    await session.query(`update ${rows} s set written = w.written
      from (select n, array_agg(distinct c) as written from (${laterWritesOn(own)}) w, unnest(columns) c group by n) w
      where w.n = s.n and conflict is null`);
    await session.query(mark(staged, CHANGED, "(undo <> 'update' or tangle is not null) and written is not null"));
  }
  // A change that was not read from the WAL may have written any column. A rewrite stamps every row with its own id.
  const rewrites = own?.isOpaque ? [] : (history.rewrites.get(table.oid) ?? []);
  const unexplained = `undo <> 'insert' and written is null and exists (select from ${table.own} t where ${holdsKey(staged, "bad")}
    and (t.xmin::text::int8 not in (select unnest($1::int8[])) or ${differsFrom(staged, "bad")}))`;
  await session.query(mark(staged, CHANGED, unexplained), [
    [...history.culprits, ...rewrites.flatMap(({ xids }) => xids)],
  ]);
  for (const watch of watched.filter((each) => each !== own)) {
    const reused = `n in (select n from (${laterWritesOn(watch)}) w where arrived)`;
    const reason = watch.isOldKey
      ? "later work gave its old key to another row"
      : `later work gave its parent's key to another row (${watch.reference})`;
    // The patch leaves a reference that later work wrote.
    const isRestored = watch.referring?.length ? `(written @> '{${watch.referring}}') is not true` : "true";
    await session.query(mark(staged, reason, `${reused} and ${isRestored}`));
    // Someone saved it before a later step changed its key. If that changed no value, the steps do not show it.
    if (watch.isOldKey)
      await session.query(mark(staged, INTERLEAVED, `n in (select n from (${laterWritesOn(watch)}) w)`));
  }
  if (own) for (const statement of leaveWrittenColumns(staged)) await session.query(statement);
}

/** Rows do not come back into a table that later work truncated, or from a partition that it dropped or detached. */
async function screenEmptied(
  session: SqlSession,
  staged: StagedTable,
  { emptied }: TableHistory,
  { capture: { dropped }, live }: LaterWork,
): Promise<void> {
  const truncated =
    "exists (select from unnest($1::oid[], $2::int[]) e(oid, steps) where e.oid = place and step < steps)";
  const { oid, parts } = staged.table;
  const places = [...new Set([...parts, ...staged.saved.parts])].filter((place) => emptied.has(place));
  if (places.length > 0)
    await session.query(mark(staged, "later work truncated its table", `undo = 'insert' and ${truncated}`), [
      places,
      places.map((place) => emptied.get(place)),
    ]);
  const hasParts = [staged.table, staged.saved].some(({ own, sql }) => own === sql);
  if (oid !== staged.saved.oid || !hasParts) return;
  const gone = "place not in (select unnest($1::oid[]))";
  await session.query(mark(staged, "later work dropped or detached its partition", `undo = 'insert' and ${gone}`), [
    [...parts, ...dropped.keys()],
  ]);
  // In a default partition they would keep their own from being attached again.
  const hasDefault = `exists (select from pg_catalog.pg_partitioned_table
    where partdefid <> 0 and partrelid in (select relid from pg_catalog.pg_partition_tree(${oid})))`;
  await session.query(
    mark(
      staged,
      "its partition was dropped, and is in dropped.sql",
      `undo = 'insert' and place = any($1::oid[]) and ${hasDefault}`,
    ),
    [[...dropped].flatMap(([partition, { name }]) => (live.has(name) ? [] : partition))],
  );
}

/** A damaged column that later work wrote counts as damaged no longer. It is contested, unless it is right again. */
function leaveWrittenColumns(staged: StagedTable): string[] {
  const { rows, table } = staged;
  const fields = writableFields(staged);
  if (fields.length === 0) return [];
  const contested = fields.map(
    (field) =>
      `case when ${field.number} = any(s.written) and ${isDamaged(field)} and ${differs("t", "g", [field])} then ${pg.escapeLiteral(field.name)} end`,
  );
  const good = versionOf(
    staged,
    "g",
    ({ sql, number }) => `case when ${number} = any(s.written) then b.${sql} else g.${sql} end`,
  );
  return [
    `update ${rows} s set first_good = s.good, first_bad = s.bad,
      (good, contested) = (select ${good}, nullif(array_to_string(array[${contested.join(", ")}], ', '), '') from ${BOTH_VERSIONS})
      from ${table.own} t where s.conflict is null and s.written is not null and ${holdsKey(staged, "bad")}`,
    `update ${rows} s set contested = null, conflict = case when contested is null then '${REPAIRED}' else '${CHANGED}' end
      where conflict is null and written is not null and not ${differs("(good)", "(bad)", fields)}`,
  ];
}
