import pg from "pg";
import { ifThrown } from "../../core/errors.ts";
import { groupBy } from "../../core/group-by.ts";
import { ofColumns } from "../../postgres/catalog/look-ups.ts";
import {
  findColumn,
  findKey,
  findTable,
  LookupError,
  type Table,
  type TableColumn,
} from "../../postgres/catalog/tables.ts";
import { machineFault } from "../../postgres/query-errors.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import type { CheckSpec } from "../../spec/checks.ts";
import { chunksOf, readHypertables } from "../hypertables.ts";
import type { Derivation } from "./derived/derivations.ts";
import { readShapes, type TableDefinition } from "./shape.ts";
import type { StagedTable } from "./stage.ts";

/** Some columns of a table, quoted, and which of its rows count. */
export interface RuleColumns {
  table: TableDefinition;
  columns: string[];
  where?: string;
}

/** A foreign key, or a `reference` check. */
export interface ReferenceRule {
  /** Such as `foreign key booking_lesson_id_fkey`. */
  label: string;
  child: RuleColumns;
  parent: RuleColumns;
  /** What PostgreSQL does to the children when a parent goes, and when it changes its key. */
  onDelete?: KeyAction;
  onUpdate?: KeyAction;
}

type KeyAction = "cascade" | "unlink" | null;

/** A `capacity` check, or a unique index or check, whose limit is 1. */
export interface LimitRule {
  label: string;
  rows: RuleColumns;
  weight: string;
  /** A number, or a column of the parent. */
  room: string;
  parent?: RuleColumns;
}

/** What the patch must not break. Whatever else PostgreSQL refuses is found by trying. */
export interface PatchRules {
  references: ReferenceRule[];
  limits: LimitRule[];
  derivations: Derivation[];
}

export async function readRules(
  session: SqlSession,
  staged: readonly StagedTable[],
  checks: readonly CheckSpec[],
  derivations: Derivation[],
): Promise<PatchRules> {
  const rules: PatchRules = {
    derivations,
    references: await readForeignKeys(session, staged),
    limits: await uniqueIndexes(session, staged),
  };
  for (const check of checks) {
    // A check that names what is not there cannot guard anything; it is reported when the checks run.
    await addCheck(session, rules, check).catch(ifThrown(LookupError, null));
  }
  return rules;
}

/** To or from these tables. One that is NOT ENFORCED promises nothing, and a chunk only repeats its hypertable's. */
export async function readForeignKeys(session: SqlSession, staged: readonly StagedTable[]): Promise<ReferenceRule[]> {
  const columns = (table: string, numbers: string): string => ofColumns("quote_ident(attname)", table, numbers);
  const oids = `any('{${staged.map(({ table }) => table.oid)}}')`;
  const chunks = chunksOf(await readHypertables(session));
  const action = (type: string): string =>
    `case when ${type} = 'c' then 'cascade' when ${type} in ('n', 'd') then 'unlink' end`;
  type ForeignKey = { name: string; child: number; parent: number; from: string[]; to: string[] };
  const keys = await session.catalog<ForeignKey & Record<"onDelete" | "onUpdate", KeyAction>>(`
    select * from (
      select conname as name, conrelid as child, coalesce(pg_partition_root(confrelid), confrelid)::oid as parent,
        ${columns("conrelid", "conkey")} as "from", ${columns("confrelid", "confkey")} as "to",
        ${action("confdeltype")} as "onDelete", ${action("confupdtype")} as "onUpdate"
      from pg_constraint c where contype = 'f' and conparentid = 0 and not to_jsonb(c) @> '{"conenforced": false}'
        and conrelid not in (${chunks}) and confrelid not in (${chunks})) k
    where child = ${oids} or parent = ${oids} order by name`);
  const shapes = await readShapes(session, `c.oid = any('{${keys.flatMap(({ child, parent }) => [child, parent])}}')`);
  const byOid = new Map(shapes.map((shape) => [shape.oid, shape]));
  const shapeOf = (oid: number): TableDefinition => byOid.get(oid) as TableDefinition;
  return keys.map(({ name, child, parent, from, to, onDelete, onUpdate }) => ({
    label: `foreign key ${name}`,
    onDelete,
    onUpdate,
    child: { table: shapeOf(child), columns: from },
    parent: { table: shapeOf(parent), columns: to },
  }));
}

/** PostgreSQL would refuse these rows itself, but one at a time. */
async function uniqueIndexes(session: SqlSession, staged: readonly StagedTable[]): Promise<LimitRule[]> {
  const indexes = await session.catalog<{ name: string; oid: number; columns: string[]; where: string | null }>(`
    select (select relname from pg_class where oid = indexrelid) as name, indrelid as oid, pg_get_expr(indpred, indrelid) as where,
      array(select pg_get_indexdef(indexrelid, n, false) from generate_series(1, indnkeyatts) n) as columns
    from pg_index where indisunique and indisvalid and not indisprimary and not indisexclusion
      and indrelid = any('{${staged.map(({ table }) => table.oid)}}') order by 1`);
  const byOid = new Map(staged.map(({ table }) => [table.oid, table]));
  return indexes.map(({ name, oid, columns, where }) => {
    const table = byOid.get(oid) as TableDefinition;
    return { label: `constraint ${name}`, rows: { table, columns, where: where ?? undefined }, weight: "1", room: "1" };
  });
}

async function addCheck(session: SqlSession, { references, limits }: PatchRules, check: CheckSpec): Promise<void> {
  if (check.type !== "unique" && check.type !== "capacity" && check.type !== "reference") return;
  const label = `check "${check.name}"`;
  const sideOf = async ({ oid }: Table, columns: TableColumn[], where?: string): Promise<RuleColumns> => ({
    table: (await readShapes(session, `c.oid = ${oid}`))[0] as TableDefinition,
    columns: columns.map(({ sql }) => sql),
    where,
  });
  const parentOf = async (written: string[], width: number): Promise<[Table, RuleColumns]> => {
    const { table, columns } = await findKey(session, written, width);
    return [table, await sideOf(table, columns)];
  };
  const table = await findTable(session, check.table);
  const columns = (check.type === "capacity" ? check.by : check.columns).map((name) => findColumn(table, name));
  const rows = await sideOf(table, columns, check.where);
  // A faulty condition must not take the whole patch down with it.
  await session.client.query("savepoint rule");
  try {
    await session.query(`select from ${rows.table.sql} where (${check.where ?? "true"}\n) limit 0`);
  } catch (error) {
    if (!(error instanceof pg.DatabaseError) || machineFault(error, "")) throw error;
    return void (await session.client.query("rollback to rule"));
  }
  if (check.type === "unique") limits.push({ label, rows, weight: "1", room: "1" });
  else if (check.type === "reference") {
    references.push({ label, child: rows, parent: (await parentOf(check.to, rows.columns.length))[1] });
  } else {
    const [owner, parent] = check.within ? await parentOf(check.within, rows.columns.length) : [];
    const weight = check.sum ? findColumn(table, check.sum).sql : "1";
    const named = owner && typeof check.limit === "string";
    const room = named ? findColumn(owner, String(check.limit)).sql : String(check.limit);
    limits.push({ label, rows, weight, room, parent: named ? parent : undefined });
  }
}

/** Parents first. Tables in a cycle keep their order; one statement writes them all, so that does no harm. */
export function inKeyOrder(staged: readonly StagedTable[], { references }: PatchRules): StagedTable[] {
  const ordered: StagedTable[] = [];
  const seen = new Set<StagedTable>();
  const byOid = groupBy(staged, ({ table }) => [table.oid]);
  const byChild = groupBy(references, ({ child }) => [child.table.oid]);
  function visit(each: StagedTable): void {
    if (seen.has(each)) return;
    seen.add(each);
    const parents = (byChild.get(each.table.oid) ?? []).flatMap(({ parent }) => byOid.get(parent.table.oid) ?? []);
    parents.sort((a, b) => a.index - b.index).forEach(visit);
    ordered.push(each);
  }
  staged.forEach(visit);
  return ordered;
}
