import { FIRST_USER_OID } from "../../postgres/catalog/on-disk.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import { COUNT } from "./fragments.ts";

const COUNTED_BYTES = 16 * 1024 * 1024;

/**
 * How many rows the tables that this transaction has read hold. Its locks name them, through views and functions too.
 * Partitions that the planner ruled out count as well.
 * Null if it read no table, or if they hold rows but are too large to count on the side.
 */
export async function rowsHeld(session: SqlSession): Promise<number | null> {
  const tables = await session.catalog<{ name: string; bytes: number }>(`
    with recursive read(oid) as (
      select relation from pg_locks where pid = pg_backend_pid() and relation >= ${FIRST_USER_OID}
      union select inhrelid from pg_inherits join read on inhparent = read.oid)
    select c.oid::regclass::text as name, pg_relation_size(c.oid)::float8 as bytes from pg_class c
    where c.oid = any(array(select oid from read)) and c.relkind in ('r', 'm', 'p')`);
  if (tables.length === 0) return null;
  const small = tables.reduce((sum, { bytes }) => sum + bytes, 0) <= COUNTED_BYTES;
  let held = 0;
  for (const { name } of tables.filter(({ bytes }) => bytes > 0)) {
    const rows = `select from only ${name} ${small ? "" : "limit 1"}`;
    held += Number((await session.one(`select ${COUNT} as n from (${rows}) t`)).n);
    if (held > 0 && !small) return null;
  }
  return held;
}
