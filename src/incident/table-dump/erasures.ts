import pg from "pg";
import { CheckError } from "../../checks/check.ts";
import { erasedIds, type LedgerContext, listedIn, runErasures } from "../../checks/kinds/erased.ts";
import { rowsOf } from "../../checks/queries/fragments.ts";
import { withScope } from "../../core/scope.ts";
import { count } from "../../core/units.ts";
import { nameOfRelation } from "../../postgres/catalog/look-ups.ts";
import type { Table, TableColumn } from "../../postgres/catalog/tables.ts";
import { describeError } from "../../postgres/query-errors.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import type { SpecOf } from "../../spec/checks.ts";
import { chunksOf, readHypertables } from "../hypertables.ts";
import { reappliesTo } from "../ledgers.ts";
import { diesWithParent, type Reference, readReferences } from "../references.ts";
import { type Member, oidsOf, readFamily } from "./family.ts";
import { type LatestNames, type LedgerTable, misleadingName, rivalForName, tablesThen } from "./ledger-tables.ts";

type ErasedSpec = SpecOf<"erased">;

export interface Erasures {
  ledgers: readonly ErasedSpec[];
  /** Absent where the copy is the latest, or the user vouches for the names. They are then taken as they stand. */
  latest?: LatestNames;
  /** The copy is from just before the tables were dropped, so they have their last names. */
  isBeforeDrop?: boolean;
  scratchDir: string;
}

export interface RepeatedErasures {
  /** The names of the checks whose erasures were repeated. */
  repeated: string[];
  /** Sentences on what could not be done as production did it, although no row that a ledger lists was kept. */
  gaps: string[];
}

/** A ledger may be about one of the tables, and its rows cannot be told from the others. None may then be handed out. */
export class UnmatchedLedger extends Error {
  constructor(
    readonly check: string,
    because: string,
  ) {
    super(because);
  }
}

/** The check's table is gone, so nothing shows which table had its name last. */
export class LostName extends UnmatchedLedger {}

/**
 * Erases again, on the throw-away copy, everyone whose rows could be in these tables: by the check's `reapply`, then by
 * deleting what the check would still find. Foreign keys act as they did in production; the users' triggers do not fire.
 */
export function repeatErasures(
  session: SqlSession,
  family: readonly Member[],
  { ledgers, latest, isBeforeDrop, scratchDir }: Erasures,
  { signal, requireKept }: { signal: AbortSignal; requireKept(session: SqlSession, oids: number[]): Promise<void> },
): Promise<RepeatedErasures> {
  return withScope(async (scope) => {
    const outcome: RepeatedErasures = { repeated: [], gaps: [] };
    if (ledgers.length === 0) return outcome;
    const context = { scope, scratchDir, signal };
    const upstream = await readUpstream(session, family);
    // The statements in reapply have today's names.
    const names = upstream.flatMap(({ oid, name }) => [name, latest?.relations.get(oid) ?? name]);
    const references = await readReferences(
      session,
      upstream.map(({ oid }) => oid),
    );
    const candidates: (LedgerTable & { spec: ErasedSpec })[] = [];
    for (const spec of ledgers) {
      const tables = await tablesThen(session, spec, latest);
      // Its table may have been filled from any of these.
      if (tables.length === 0) throw new UnmatchedLedger(spec.name, `no single table had the name ${spec.table} then`);
      const bearing = [...upstream.map(({ oid }) => oid), ...references.map(({ parent }) => parent)];
      const rival = latest && !isBeforeDrop && (await rivalForName(session, spec, bearing, latest));
      if (rival) throw new LostName(spec.name, `the erased check's table ${spec.table} is gone, and ${rival}`);
      candidates.push(...tables.map((each) => ({ ...each, spec })));
    }
    for (const { spec, table, column: columnName, doubt } of candidates) {
      const parts = new Set((await readFamily(session, [table.oid])).map(({ oid }) => oid));
      const referrers = references.filter(
        ({ parent, onDelete }) => !spec.where && onDelete === "refuse" && parts.has(parent),
      );
      const isUpstream = referrers.length > 0 || upstream.some(({ oid }) => oid === table.oid);
      if (!isUpstream && !reappliesTo(spec, names)) continue;
      if (doubt) throw new UnmatchedLedger(spec.name, doubt);
      const others = upstream.filter(({ oid }) => oid !== table.oid && !parts.has(oid));
      const moved = await misleadingName(session, spec, others, latest);
      if (moved)
        throw new UnmatchedLedger(spec.name, `the table that its reapply calls ${moved} had another name then`);
      const column = table.columns.find(({ name }) => name === columnName);
      if (!column) throw new UnmatchedLedger(spec.name, `${spec.table} had no column ${spec.column} then`);
      await requireKept(session, [table.oid, ...parts, ...upstream.map(({ oid }) => oid)]);
      await followForeignKeys(session, upstream, "enable always");
      // One statement that needs a newer table must not keep the others from erasing.
      for (const [at, statement] of (spec.reapply ?? []).entries()) {
        const single = { ...spec, reapply: [statement] };
        const fault = await unlessOutdated(session, () => runErasures(session, single, column.type, context));
        if (fault)
          outcome.gaps.push(
            `Statement ${at + 1} in the reapply of "${spec.name}" does not fit the tables as they were (${fault}). Run it after loading.`,
          );
      }
      // With a condition, erasure leaves the row and only blanks it, so nothing that refers to it was deleted.
      if (spec.where) await followForeignKeys(session, upstream, "enable");
      for (const reference of referrers)
        outcome.gaps.push(...(await releaseReferrers(session, spec, { reference, column }, context)));
      if (isUpstream) await deleteListed(session, spec, { table, column }, context);
      if (!outcome.repeated.includes(spec.name)) outcome.repeated.push(spec.name);
    }
    return outcome;
  });
}

/**
 * Production had to delete or unlink the rows that refer to someone before it could delete them. Where `reapply` has
 * not said how, a row that can stand alone is unlinked and any other is left out. Returns a sentence if there were any.
 */
async function releaseReferrers(
  session: SqlSession,
  spec: ErasedSpec,
  { reference, column }: { reference: Reference; column: TableColumn },
  context: LedgerContext,
): Promise<string[]> {
  const { child, childName, childSql, parent, parentSql, from, to, nullable } = reference;
  const isDeleted = diesWithParent(reference);
  // Those rows are other people.
  if (isDeleted && child === parent) return [];
  const quoted = (names: string[]): string[] => names.map(pg.escapeIdentifier);
  const write = isDeleted
    ? `delete from ${childSql}`
    : `update ${childSql} set ${quoted(nullable).map((name) => `${name} = null`)}`;
  const refers = `(${quoted(from)}) in (select ${quoted(to)} from ${parentSql} where ${column.sql} in ${listedIn(column)})`;
  let written = 0;
  const fault = await unlessOutdated(session, async () => {
    for await (const ids of erasedIds(spec, column.type, context))
      written += (await session.query(`${write} where ${refers}`, [ids])).rowCount ?? 0;
  });
  if (fault) throw new UnmatchedLedger(spec.name, `rows of ${childName} refer to them (${fault})`);
  if (written === 0) return [];
  const treatment = isDeleted ? "Left out" : `Given a null ${nullable.join(" and ")}`;
  return [
    `${treatment}: ${count(written, "row")} of ${childName} that referred to people who were erased. If your erasure treats such rows otherwise, say how in the reapply of "${spec.name}".`,
  ];
}

async function deleteListed(
  session: SqlSession,
  spec: ErasedSpec,
  { table, column }: { table: Table; column: TableColumn },
  context: LedgerContext,
): Promise<void> {
  const fault = await unlessOutdated(session, async () => {
    for await (const ids of erasedIds(spec, column.type, context))
      await session.query(`delete from ${rowsOf(table, spec.where)} and ${column.sql} in ${listedIn(column)}`, [ids]);
  });
  if (fault) throw new UnmatchedLedger(spec.name, `the check does not fit ${spec.table} as it was (${fault})`);
}

/** The drill is written for today's schema. Returns the error, and undoes the work, if that does not fit the copy's. */
async function unlessOutdated(session: SqlSession, work: () => Promise<unknown>): Promise<string | null> {
  await session.client.query("savepoint attempt");
  try {
    await work();
    return null;
  } catch (error) {
    const isOutdated = error instanceof pg.DatabaseError && /^(42|3F|22|23|0A|55000)/.test(error.code ?? "");
    if (!isOutdated && !(error instanceof CheckError)) throw error;
    await session.client.query("rollback to attempt");
    return describeError(error);
  }
}

/** The members, and the tables in which a delete could reach their rows: through a parent, a view or a foreign key's action. */
function readUpstream(session: SqlSession, family: readonly Member[]): Promise<{ oid: number; name: string }[]> {
  return session.catalog(`
    with recursive upstream(id) as (
      select oid from pg_class where oid = ${oidsOf(family)}
      union select next from upstream, lateral (
        select inhparent from pg_inherits where inhrelid = id
        union all select ev_class from pg_depend join pg_rewrite r on r.oid = objid join pg_class v on v.oid = ev_class
          where classid = 'pg_rewrite'::regclass and refclassid = 'pg_class'::regclass and refobjid = id and relkind = 'v'
        union all select confrelid from pg_constraint where conrelid = id and confdeltype in ('c', 'n', 'd') offset 0) edges(next))
    select id as oid, ${nameOfRelation("id")} as name from upstream`);
}

/** The session fires only triggers that are enabled always. These are the ones that carry out ON DELETE in the tables. */
async function followForeignKeys(
  session: SqlSession,
  tables: readonly { oid: number }[],
  mode: "enable always" | "enable",
): Promise<void> {
  // A hypertable's foreign keys act through its chunks' own, and its triggers can be altered only through it.
  const hypertables = await readHypertables(session);
  const among = hypertables.filter(({ oid }) => tables.some((table) => table.oid === oid));
  const switches = await session.wholeCatalog<{ statement: string }>(`
    select format('alter table %s ${mode} trigger %I', tgrelid::regclass, tgname) as statement from pg_trigger join pg_class c on c.oid = tgrelid
    where (tgconstrrelid = ${oidsOf(tables)} or tgconstrrelid in (${chunksOf(among)}))
      and relkind = 'r' and tgrelid not in (${chunksOf(hypertables)})
      and tgfoid in ('"RI_FKey_cascade_del"'::regproc, '"RI_FKey_setnull_del"'::regproc, '"RI_FKey_setdefault_del"'::regproc)`);
  for (const { statement } of switches) await session.query(statement);
}
