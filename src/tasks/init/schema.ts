import { ofColumn } from "../../postgres/catalog/look-ups.ts";
import { FIRST_USER_OID } from "../../postgres/catalog/on-disk.ts";
import { describeTables, type Table } from "../../postgres/catalog/tables.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";

export interface KnownTable extends Table {
  /** As a drill file names it. */
  written: string;
  pages: number;
}

/** A column that points at another table's primary key. */
export interface TableReference {
  table: KnownTable;
  column: string;
  parent: KnownTable;
  key: string;
  /** Whether a foreign key says so, rather than its name. */
  declared: boolean;
}

export interface ApplicationSchema {
  /** The application's own, largest first. */
  tables: KnownTable[];
  links: TableReference[];
}

/**
 * Partitions and heirs, such as a hypertable's chunks, come and go, and a check of their parent covers them. What an
 * extension makes as it runs is no member of it, but lies in a schema that the extension created or insists on.
 */
const OWN_TABLES = `c.relkind in ('r', 'p') and c.oid >= ${FIRST_USER_OID} and c.relpersistence = 'p'
  and not exists (select from pg_inherits where inhrelid = c.oid)
  and not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e')
  and not exists (select from pg_depend where classid = 'pg_namespace'::regclass and objid = n.oid and deptype = 'e')
  and n.nspname <> all(array(select schema from pg_available_extension_versions where installed and schema <> 'public'))`;

export async function readSchema(session: SqlSession): Promise<ApplicationSchema> {
  const sizes = await session.wholeCatalog<{ oid: number; pages: number }>(`
    with recursive family(root, member) as (
      select oid, oid from pg_class where relkind in ('r', 'p') and oid >= ${FIRST_USER_OID}
      union select root, inhrelid from family join pg_inherits on inhparent = member)
    select root as oid, (sum((pg_stat_file(pg_relation_filepath(member), true)).size) / 8192)::float8 as pages
    from family group by 1`);
  const pages = new Map(sizes.map(({ oid, pages }) => [oid, pages]));
  // Production's search_path may be in a configuration that this copy did not have.
  const repeated = await session.catalog<{ name: string }>(
    "select relname as name from pg_class group by 1 having count(*) > 1",
  );
  const ambiguous = new Set(repeated.map(({ name }) => name));
  const tables = (await describeTables(session, OWN_TABLES))
    .map((table) => {
      const isPlain = table.schema === "public" && session.schemas[1] === "public" && !ambiguous.has(table.name);
      return {
        ...table,
        written: isPlain ? table.name : `${table.schema}.${table.name}`,
        pages: pages.get(table.oid) ?? 0,
      };
    })
    .sort((a, b) => b.pages - a.pages || a.written.localeCompare(b.written));
  const keys = await session.catalog<{ own: number; column: string; other: number; key: string; single: boolean }>(`
    select conrelid as own, ${ofColumn("attname", "conrelid", "number")} as column, confrelid as other,
      ${ofColumn("attname", "confrelid", "target")} as key, cardinality(conkey) = 1 as single
    from pg_constraint, unnest(conkey, confkey) pair(number, target) where contype = 'f'`);
  const byOid = new Map(tables.map((table) => [table.oid, table]));
  const declared = keys.flatMap(({ own, column, other, key, single }) => {
    const [table, parent] = [byOid.get(own), byOid.get(other)];
    return table && parent && single ? { table, column, parent, key, declared: true } : [];
  });
  const guarded = new Set(keys.map(({ own, column }) => `${own} ${column}`));
  return { tables, links: [...declared, ...guessLinks(tables, guarded)] };
}

/** `authorUserId` and `author_user_id` both give `author_user_id`. */
export function snakeCase(name: string): string {
  return name.replace(/(?<=[a-z\d])(?=[A-Z])/g, "_").toLowerCase();
}

function guessLinks(tables: KnownTable[], guarded: Set<string>): TableReference[] {
  const byName = new Map<string, KnownTable>();
  for (const table of tables.filter(({ primaryKey }) => primaryKey.length === 1)) {
    for (const schema of [table.schema, ""]) byName.set(`${schema}.${snakeCase(table.name)}`, table);
  }
  return tables.flatMap((table) =>
    table.columns.flatMap(({ name, type }) => {
      if (guarded.has(`${table.oid} ${name}`)) return [];
      const names = parentNames(name).flatMap((each) => [`${table.schema}.${each}`, `.${each}`]);
      const parent = names.map((each) => byName.get(each)).find(Boolean);
      const key = parent?.columns.find((column) => column.name === parent.primaryKey[0]);
      if (!parent || !key || (parent === table && key.name === name) || familyOf(key.type) !== familyOf(type))
        return [];
      return { table, column: name, parent, key: key.name, declared: false };
    }),
  );
}

/** For `author_user_id`: author_user, then user, each also in the plural. */
function parentNames(column: string): string[] {
  const words = /^(.+)_(?:id|uuid)$/.exec(snakeCase(column))?.[1]?.split("_") ?? [];
  return words
    .map((_, index) => words.slice(index).join("_"))
    .flatMap((stem) => [stem, `${stem}s`, `${stem}es`, stem.replace(/y$/, "ies")]);
}

export function familyOf(type: string): string {
  if (/^(int[248]|numeric)$/.test(type)) return "number";
  if (/^(timestamptz|timestamp|date)$/.test(type)) return "time";
  return /^(text|varchar|bpchar|citext)$/.test(type) ? "text" : type;
}
