import type { SqlSession } from "../../postgres/sql-session.ts";
import type { Salvage, SalvagedTable } from "../../result/incident.ts";
import { effectsOf } from "../incident/changes.ts";
import type { RelationNames } from "../incident/names.ts";
import { CHANGED, holdsKey, mark, REPAIRED } from "./screen.ts";
import { rowText } from "./shape.ts";
import type { StagedTable } from "./stage.ts";
import type { DamageTrace } from "./trace.ts";

/** Sets aside what only the WAL shows: rows that were saved again with the same values, and tables emptied since. */
export async function screenHistory(
  session: SqlSession,
  staged: StagedTable,
  { steps, later }: DamageTrace,
  names: RelationNames,
): Promise<void> {
  // A table rewrite stamps every row with its own id, and then only values can tell.
  const writers = [...steps.flat(), ...later.structural].flatMap(({ work }) => work.xids);
  await session.query(
    mark(
      staged,
      CHANGED,
      `undo <> 'insert' and exists (select from ${staged.table.own} t where ${holdsKey(staged, "bad")}
      and t.xmin::text::int8 not in (select unnest($1::int8[])) and ${rowText("t", staged.fields)} = ${rowText("(s.bad)", staged.fields)})`,
    ),
    [writers],
  );
  const emptied = new Map<number, number>();
  for (const { work, afterSteps } of later.structural) {
    for (const [{ oid }, effect] of effectsOf(work, names)) if (effect === "truncated") emptied.set(oid, afterSteps);
  }
  await session.query(
    mark(
      staged,
      "later work truncated its table",
      `undo = 'insert'
      and exists (select from unnest($1::oid[], $2::int[]) e(oid, steps) where e.oid = place and step < steps)`,
    ),
    [[...emptied.keys()], [...emptied.values()]],
  );
}

export interface TableOutcome extends SalvagedTable {
  /** The kinds of statement that the patch runs on it. */
  undoes: string[];
}

export async function countOutcome(session: SqlSession, { rows, table, refused }: StagedTable): Promise<TableOutcome> {
  const { rows: groups } = await session.query<{ undo: string; conflict: string | null; n: number }>(
    `select undo, conflict, count(*)::float8 as n from ${rows} group by 1, 2 order by 3 desc, 2`,
  );
  const total = (counts: (group: (typeof groups)[number]) => boolean): number =>
    groups.filter(counts).reduce((sum, { n }) => sum + n, 0);
  const reasons = new Set(groups.flatMap(({ conflict }) => (conflict && conflict !== REPAIRED ? conflict : [])));
  return {
    table: table.name,
    deleted: total(({ undo }) => undo === "insert"),
    changed: total(({ undo }) => undo === "update"),
    inserted: total(({ undo }) => undo === "delete"),
    restorable: total(({ conflict }) => conflict === null),
    conflicts: total(({ conflict }) => reasons.has(conflict ?? "")),
    repaired: total(({ conflict }) => conflict === REPAIRED),
    reasons: [...reasons]
      .filter((reason) => reason !== refused)
      .map((reason) => ({ reason, rows: total(({ conflict }) => conflict === reason) })),
    refused,
    undoes: groups.flatMap(({ undo, conflict }) => (conflict === null ? undo : [])),
  };
}

/** The users' triggers, on the table or its partitions, that such statements fire. */
export function triggersOn(
  session: SqlSession,
  { table }: StagedTable,
  undoes: readonly string[],
): Promise<Salvage["triggers"]> {
  const events = Object.entries({ insert: 4, delete: 8, update: 16 }).filter(([undo]) => undoes.includes(undo));
  return session.catalog(`
    select distinct on (tgname) tgname as name, nspname || '.' || relname as table
    from pg_trigger join pg_class c on c.oid = tgrelid join pg_namespace n on n.oid = relnamespace
    where not tgisinternal and tgenabled in ('O', 'A') and tgtype & ${events.reduce((mask, [, bit]) => mask | bit, 0)} <> 0
      and ${table.oid} in (tgrelid, pg_partition_root(tgrelid)::oid) order by tgname, tgrelid <> ${table.oid}`);
}

/** The patch makes temporary tables, which event triggers see. */
export function eventTriggers(session: SqlSession): Promise<Salvage["triggers"]> {
  return session.catalog(`
    select evtname as name, 'CREATE TABLE' as table from pg_event_trigger
    where evtenabled in ('O', 'A') and evtevent like 'ddl%' and coalesce('CREATE TABLE' = any(evttags), true) order by 1`);
}
