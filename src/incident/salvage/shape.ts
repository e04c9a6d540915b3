import { nameOfRelation } from "../../postgres/catalog/look-ups.ts";
import { describeTables } from "../../postgres/catalog/tables.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import { readHypertables } from "../hypertables.ts";
import { findUnsupported } from "./understood.ts";

export interface ColumnDefinition {
  number: number;
  name: string;
  /** Quoted. */
  sql: string;
  /** With its modifiers, qualified. */
  type: string;
  /** Without modifiers or a domain's constraints. */
  baseType: string;
  notNull: boolean;
  /** Quoted, if it is not the type's own. */
  collation: string | null;
  /** Its own or its domain's, if that is nondeterministic. */
  looseCollation: string | null;
  /** Equal values may differ in their bytes, as `1.0` and `1.00` do. */
  hasVariants: boolean;
  /** It has variants, and a hash function that gives them all one result. */
  isHashable: boolean;
  /** A generated column's expression. */
  generated: string | null;
  isVirtual: boolean;
  /** GENERATED ALWAYS AS IDENTITY, which no update can set. */
  fixed: boolean;
  default: string | null;
  sequence: string | null;
}

/** A table as it was at some moment. */
export interface TableDefinition {
  oid: number;
  schema: string;
  /** schema.name */
  name: string;
  /** Quoted and qualified, and the quoted name alone, by which a check's condition may call it. */
  sql: string;
  alias: string;
  /** What to write after FROM to get its own rows: a partitioned table's or a hypertable's, but not an heir's. */
  own: string;
  isView: boolean;
  isHypertable: boolean;
  /** The OIDs of the table and of its partitions or chunks. */
  parts: number[];
  /** Those of the tables that it inherits from. */
  ancestors: number[];
  /** `schema.name` of its partitions, and of the tables that it inherits from. */
  partitionNames: string[];
  ancestorNames: string[];
  /** Why salvage cannot patch a table like this one. */
  unsupported: string | null;
  fields: ColumnDefinition[];
  /** Names of the primary key, or else of a unique key that is never null. Empty if there is neither. */
  key: string[];
}

const ofType = (column: string): string => `(select ${column} from pg_type where oid = atttypid)`;
const EXPRESSION = "(select pg_get_expr(adbin, adrelid) from pg_attrdef where adrelid = attrelid and adnum = attnum)";
const BASE_TYPE = `coalesce(nullif(${ofType("typbasetype")}, 0), atttypid)`;
/** The types whose equal values are known to have equal bytes, unless a collation says otherwise. */
const BYTEWISE = "{int2,int4,int8,oid,bool,uuid,date,time,timetz,timestamp,timestamptz,bytea,text,varchar}";
const IS_NONDETERMINISTIC =
  "coalesce((select not collisdeterministic from pg_collation where oid = attcollation), false)";
const HAS_VARIANTS = `case when ${BASE_TYPE} = any('${BYTEWISE}'::regtype[]) then attcollation <> 0 and ${IS_NONDETERMINISTIC}
  else (select typtype <> 'e' from pg_type where oid = ${BASE_TYPE}) end`;
const HASHABLE_TYPES = `select amproclefttype from pg_amproc where amprocnum = 2 and amprocfamily in (
  select opcfamily from pg_opclass where opcdefault and opcmethod = (select oid from pg_am where amname = 'hash'))
  union all select 'varchar'::regtype`;

/** The tables that meet a condition on `c` (pg_class) and `n` (pg_namespace). */
export async function readShapes(session: SqlSession, condition: string): Promise<TableDefinition[]> {
  const tables = await describeTables(session, condition);
  const hypertables = await readHypertables(session);
  const isHypertable = `c.oid = any('{${hypertables.map(({ oid }) => oid)}}'::oid[])`;
  const namesOf = (oids: string): string =>
    `array(select ${nameOfRelation("relative")} from unnest(${oids}) relative where relative <> c.oid)`;
  type Details =
    "oid" | "alias" | "fields" | "isHypertable" | "parts" | "ancestors" | "partitionNames" | "ancestorNames";
  const details = await session.catalog<Pick<TableDefinition, Details>>(`
    select c.oid, quote_ident(relname) as alias, ${isHypertable} as "isHypertable", parts, array_remove(ancestors, c.oid) as ancestors,
      ${namesOf("parts")} as "partitionNames", ${namesOf("ancestors")} as "ancestorNames", (
      select coalesce(json_agg(json_build_object('number', attnum, 'name', attname, 'sql', quote_ident(attname),
        'type', format_type(atttypid, atttypmod),
        'baseType', format_type(${BASE_TYPE}, -1),
        'hasVariants', ${HAS_VARIANTS}, 'isHashable', ${HAS_VARIANTS} and ${BASE_TYPE} in (${HASHABLE_TYPES}),
        'notNull', attnotnull, 'isVirtual', attgenerated = 'v', 'generated', case when attgenerated <> '' then ${EXPRESSION} end,
        'collation', nullif(attcollation, ${ofType("typcollation")})::regcollation::text,
        'looseCollation', case when attcollation <> 0 and ${IS_NONDETERMINISTIC} then attcollation::regcollation::text end,
        'fixed', attidentity = 'a', 'default', case attgenerated when '' then ${EXPRESSION} end,
        'sequence', pg_get_serial_sequence(c.oid::regclass::text, attname)) order by attnum), '[]')
      from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped) as fields
    from pg_class c, lateral (select
      array(with recursive down(id) as (select c.oid
        union select unnest(array(select inhrelid from pg_inherits where inhparent = id)) from down
        where relkind = 'p' or ${isHypertable}) table down) as parts,
      array(with recursive up(id) as (select c.oid
        union select unnest(array(select inhparent from pg_inherits where inhrelid = id)) from up) table up) as ancestors
      offset 0) related
    where c.oid = any('{${tables.map(({ oid }) => oid)}}')`);
  const unsupported = await findUnsupported(session, details, hypertables);
  const byOid = new Map(details.map((detail) => [detail.oid, detail]));
  return tables.map(({ oid, schema, name, sql, kind, primaryKey, uniqueKeys }) => {
    const detail = byOid.get(oid) as Pick<TableDefinition, Details>;
    const neverNull = (key: string[]): boolean =>
      key.every((part) => detail.fields.find((field) => field.name === part)?.notNull);
    const key = primaryKey.length > 0 ? primaryKey : (uniqueKeys.find(neverNull) ?? []);
    const own = kind === "p" || detail.isHypertable ? sql : `only ${sql}`;
    return {
      ...detail,
      schema,
      name: `${schema}.${name}`,
      sql,
      own,
      isView: kind === "m",
      key,
      unsupported: unsupported.get(oid) ?? null,
    };
  });
}

/** Every name under which a query shows all the table's rows. */
export function namesOver({ name, ancestorNames }: TableDefinition): string[] {
  return [name, ...ancestorNames];
}

export function keyOf({ key, fields }: TableDefinition): ColumnDefinition[] {
  return key.flatMap((name) => fields.filter((field) => field.name === name));
}

/** A later shape's own form of a field. Numbers survive a rename; a table that was made again has only names. */
export function counterpart(
  field: ColumnDefinition,
  was: TableDefinition,
  now: TableDefinition,
): ColumnDefinition | undefined {
  return now.fields.find(({ number, name }) => (was.oid === now.oid ? number === field.number : name === field.name));
}

/** Why rows saved in one shape cannot be put back into a later one, if they cannot. */
export function mismatchOf(was: TableDefinition, now: TableDefinition): string | null {
  const retyped = was.fields.find((field) => (counterpart(field, was, now)?.type ?? field.type) !== field.type);
  if (retyped) return `its column ${retyped.name} has changed type`;
  const sameKey = keyOf(was).every((field, n) => counterpart(field, was, now)?.name === now.key[n]);
  return sameKey && was.key.length === now.key.length ? null : "its primary key has changed";
}

/** A value that compares as those of this column do. Staged rows do not keep their columns' collations. */
export function asKeyValue({ looseCollation }: ColumnDefinition, value: string): string {
  return looseCollation ? `${value} collate ${looseCollation}` : value;
}

/** A row as text, made by each type's own output function, so that reading it back is exact and equal rows are equal. */
export function rowText(prefix: string, fields: readonly (ColumnDefinition | undefined)[]): string {
  return `row(${fields.map((field) => (field ? `${prefix}.${field.sql}` : "null")).join(", ")})::text`;
}
