import { FIRST_USER_OID } from "../../postgres/catalog/on-disk.ts";
import { batch, OWN_PATH, type SqlSession } from "../../postgres/sql-session.ts";
import type { CountedTable } from "../../result/census.ts";

/** A table of up to this many pages is counted. Of a larger one a fiftieth is read, within these bounds. */
const [WHOLE_PAGES, LEAST_SAMPLE, MOST_SAMPLE] = [200, 100, 2000];
/** A sample with fewer rows says too little, as of a table that is mostly dead space. */
const LEAST_SAMPLED_ROWS = 100;
/** Their locks are given back after each batch, since a server has room for only a few thousand. */
const TABLES_AT_ONCE = 250;
/** TimescaleDB's schemas. A hypertable's chunks lie there, and come and go as partitions do. */
const OF_TIMESCALE = /^_timescaledb_/;

/** A table, with each relation that stores some of its rows. */
export interface ListedTable {
  name: string;
  oid: number;
  columns: string[];
  notNull: string[];
  /** Null if it is unlogged, and so empty after any recovery. */
  parts: { oid: number; sql: string }[] | null;
}

export function listTables(session: SqlSession): Promise<ListedTable[]> {
  return session.wholeCatalog<ListedTable>(`
    with parts as (
      select coalesce(pg_partition_root(c.oid)::oid, inhparent, c.oid) as root,
        json_agg(json_build_object('oid', c.oid::int8, 'sql', c.oid::regclass::text)) as parts
      from pg_class c join pg_namespace n on n.oid = relnamespace
        left join pg_inherits on inhrelid = c.oid and nspname ~ '${OF_TIMESCALE.source}'
      where relkind = 'r' and relpersistence = 'p' and c.oid >= ${FIRST_USER_OID} group by 1)
    select c.oid, nspname || '.' || relname as name, case relpersistence when 'p' then coalesce(parts, '[]') end as parts,
      array(select attname::text from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped order by attnum) as columns,
      array(select attname::text from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped and attnotnull order by attnum) as "notNull"
    from pg_class c join pg_namespace n on n.oid = relnamespace left join parts on root = c.oid
    where relkind in ('r', 'p') and not relispartition and relpersistence <> 't' and c.oid >= ${FIRST_USER_OID}
      and nspname !~ '${OF_TIMESCALE.source}' order by name`);
}

type RowCount = Pick<CountedTable, "rows" | "isSampled">;

/** Without asking the server, if `rowsOf` knows each part. A chunk's files do not show its compressed rows. */
export function knownCount({ parts }: ListedTable, rowsOf: (oid: number) => number | undefined): RowCount | undefined {
  let rows = 0;
  for (const { oid, sql } of parts ?? []) {
    const own = OF_TIMESCALE.test(sql) ? undefined : rowsOf(oid);
    if (own === undefined) return undefined;
    rows += own;
  }
  return { rows: parts && rows, isSampled: false };
}

/** In the order of `tables`. */
export async function countRows(
  session: SqlSession,
  tables: readonly ListedTable[],
  isExact = false,
): Promise<RowCount[]> {
  const parts = tables.flatMap((table) => table.parts ?? []).map(({ sql }) => sql);
  const counts = new Map<string, RowCount>();
  for (let at = 0; at < parts.length; at += TABLES_AT_ONCE) {
    const some = parts.slice(at, at + TABLES_AT_ONCE);
    await session.client.query("savepoint census");
    const sizes = isExact ? [] : await pagesOf(session, some);
    const shares = some.map((_, n) => shareToRead(sizes[n] ?? 0));
    const found = await countEach(
      session,
      some.map((part, n) => sourceOf(part, shares[n] as number)),
    );
    for (const [n, part] of some.entries()) {
      const [rows, share] = [found[n] as number, shares[n] as number];
      const isSampled = share < 1 && rows >= LEAST_SAMPLED_ROWS;
      const whole =
        share === 1 || isSampled ? Math.round(rows / share) : (await countEach(session, [sourceOf(part, 1)]))[0];
      counts.set(part, { rows: whole as number, isSampled });
    }
    await session.client.query("rollback to census; release census");
  }
  return tables.map(({ parts: own }) => ({
    rows: own?.reduce((sum, { sql }) => sum + (counts.get(sql)?.rows ?? 0), 0) ?? null,
    isSampled: own?.some(({ sql }) => counts.get(sql)?.isSampled) ?? false,
  }));
}

async function pagesOf(session: SqlSession, parts: string[]): Promise<number[]> {
  const pages = "pg_catalog.pg_relation_size(part)::pg_catalog.float8 / 8192";
  return (
    await session.one(`select array(select ${pages} from pg_catalog.unnest($1::pg_catalog.regclass[]) part) as pages`, [
      parts,
    ])
  ).pages;
}

function shareToRead(pages: number): number {
  return pages <= WHOLE_PAGES ? 1 : Math.min(MOST_SAMPLE, Math.max(LEAST_SAMPLE, pages / 50)) / pages;
}

/** The same seed reads much the same pages every night, so that chance moves the estimate less. */
function sourceOf(part: string, share: number): string {
  if (share < 1) return `only ${part} tablesample system (${100 * share}) repeatable (0)`;
  // With ONLY, a chunk shows none of its compressed rows.
  return OF_TIMESCALE.test(part) ? part : `only ${part}`;
}

async function countEach(session: SqlSession, sources: readonly string[]): Promise<number[]> {
  const counts = sources.map((source) => `(select count(*) from ${source})`);
  // An index may be out of step with its table.
  const query = `${OWN_PATH}; set local enable_indexscan = off; set local enable_bitmapscan = off; select array[${counts.join(", ")}]::float8[] as rows`;
  return (await batch(session.client, query)).at(-1)?.rows[0].rows;
}
