import { ifThrown } from "../../core/errors.ts";
import { ofColumn } from "../../postgres/catalog/look-ups.ts";
import { FIRST_USER_OID } from "../../postgres/catalog/on-disk.ts";
import { describeTables, findTable, LookupError, type Table } from "../../postgres/catalog/tables.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import type { SpecOf } from "../../spec/checks.ts";
import { isAbout } from "../ledgers.ts";
import type { RelationName } from "../names.ts";
import { namesIn } from "../partial/selection.ts";
import { readFamily } from "./family.ts";

type ErasedSpec = SpecOf<"erased">;

/** What names mean at the archive's end, for which the drill is written. */
export interface LatestNames {
  /** OIDs mean nothing in a database that was made again. */
  database: number;
  /** By OID: the schema.name of each table and view. */
  relations: Map<number, string>;
  /** By a check's name: its table's OID and its column's number, if it has such a table. */
  places: Map<string, { oid: number; column: number | null }>;
}

/** A table that a ledger may have been about at an earlier point. */
export interface LedgerTable {
  table: Table;
  /** The name that the check's column had. */
  column: string;
  /** Why the check's names do not settle whom to leave out of it. */
  doubt?: string;
}

export async function readLatestNames(session: SqlSession, ledgers: readonly ErasedSpec[]): Promise<LatestNames> {
  const places: LatestNames["places"] = new Map();
  for (const spec of ledgers) {
    const table = await findTable(session, spec.table).catch(ifThrown(LookupError, null));
    if (!table) continue;
    const { rows } = await session.query<{ attnum: number }>(
      "select attnum from pg_catalog.pg_attribute where attrelid = $1 and attname = $2",
      [table.oid, spec.column],
    );
    places.set(spec.name, { oid: table.oid, column: rows[0]?.attnum ?? null });
  }
  const relations = new Map((await readNames(session)).map(({ oid, name }) => [oid, name]));
  return { database: await databaseOf(session), relations, places };
}

/** The check's own table, under the name that it had, and any other that had the check's name. Empty if there was neither. */
export async function tablesThen(session: SqlSession, spec: ErasedSpec, latest?: LatestNames): Promise<LedgerTable[]> {
  const namesake = await findTable(session, spec.table).catch(ifThrown(LookupError, null));
  const place = latest?.places.get(spec.name);
  if (!latest || !place || latest.database !== (await databaseOf(session)))
    return namesake ? [{ table: namesake, column: spec.column }] : [];

  const tables: LedgerTable[] = [];
  if (namesake && namesake.oid !== place.oid) {
    // One that has gone was replaced by the check's. One that lives on may hold the same people, or something else.
    const today = latest.relations.get(namesake.oid);
    const doubt = today && `the name ${spec.table} then belonged to the table that is now ${today}`;
    tables.push({ table: namesake, column: spec.column, doubt });
  }
  const [own] = await describeTables(session, `c.oid = ${place.oid}`);
  if (own) {
    const [{ name } = { name: null }] = await session.catalog<{ name: string | null }>(
      `select ${ofColumn("case when not attisdropped then attname end", `${own.oid}`, `${place.column}`)} as name`,
    );
    const column = name ?? spec.column;
    const wasAnothers = column !== spec.column && own.columns.some((each) => each.name === spec.column);
    const doubt = wasAnothers ? `the name ${spec.column} then belonged to another column of ${spec.table}` : undefined;
    tables.push({ table: own, column, doubt });
  }
  return tables;
}

/**
 * Where the check's table is gone, why its namesake on the copy need not be it: that one lives on, or one of the
 * `bearing` tables, which has the check's column and is gone too, may have taken the name before it was dropped.
 */
export async function rivalForName(
  session: SqlSession,
  spec: ErasedSpec,
  bearing: readonly number[],
  latest: LatestNames,
): Promise<string | undefined> {
  if (latest.places.has(spec.name)) return undefined;
  const namesake = await findTable(session, spec.table);
  const today = latest.relations.get(namesake.oid);
  if (today) return `the table that had its name then is now ${today}`;
  const own = new Set((await readFamily(session, [namesake.oid])).map(({ oid }) => oid));
  const gone = bearing.filter((oid) => oid !== namesake.oid && !own.has(oid) && !latest.relations.has(oid));
  const others = await describeTables(session, `c.oid = any('{${gone}}') and not c.relispartition`);
  const rival = others.find(({ columns }) => columns.some(({ name }) => name === spec.column));
  return rival && `so is ${rival.schema}.${rival.name}, which may have had that name last`;
}

/**
 * A name by which the check's `reapply` would write another table than it does today, or miss one of the `others`
 * whose rows nothing else would leave out.
 */
export async function misleadingName(
  session: SqlSession,
  spec: ErasedSpec,
  others: readonly RelationName[],
  latest?: LatestNames,
): Promise<string | undefined> {
  if (!spec.reapply || !latest || latest.database !== (await databaseOf(session))) return undefined;
  const today = ({ oid, name }: RelationName): string => latest.relations.get(oid) ?? name;
  const isRenamed = (relation: RelationName): boolean => today(relation) !== relation.name;
  const renamed = (await readNames(session)).filter(isRenamed);
  const given = new Set(renamed.map(today));
  const swapped = renamed.map(({ name }) => name).filter((name) => given.has(name));
  const misleading = [...swapped, ...others.filter(isRenamed).map(today)];
  return namesIn(spec.reapply).find((table) => isAbout({ ...spec, table }, misleading));
}

function readNames(session: SqlSession): Promise<RelationName[]> {
  return session.wholeCatalog<RelationName>(`
    select c.oid, nspname || '.' || relname as name from pg_class c join pg_namespace n on n.oid = relnamespace
    where relkind in ('r', 'p', 'v', 'm', 'f') and c.oid >= ${FIRST_USER_OID}`);
}

async function databaseOf(session: SqlSession): Promise<number> {
  const query = "select oid from pg_catalog.pg_database where datname = pg_catalog.current_database()";
  return (await session.one<{ oid: number }>(query)).oid;
}
