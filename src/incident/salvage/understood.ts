import type { SqlSession } from "../../postgres/sql-session.ts";
import type { Hypertable } from "../hypertables.ts";

/** The flags of pg_constraint whose meaning salvage knows. A later version's new flag refuses the table where it is set. */
const KNOWN_FLAGS = [
  "condeferrable",
  "condeferred",
  "conenforced",
  "convalidated",
  "conislocal",
  "connoinherit",
  "conperiod",
];

/**
 * By OID: why a table must not be patched, whatever its rows are. Each test lists what salvage knows, so that a kind
 * which a later PostgreSQL adds is refused and not mistaken for another.
 */
export async function findUnsupported(
  session: SqlSession,
  tables: readonly { oid: number; parts: number[] }[],
  hypertables: readonly Hypertable[],
): Promise<Map<number, string>> {
  const pairs = tables.flatMap(({ oid, parts }) => parts.map((part) => [oid, part]));
  const compressed = hypertables.filter(({ hasCompressedChunks }) => hasCompressedChunks).map(({ oid }) => oid);
  // OFFSET keeps each a look-up by key, whatever the catalog's statistics say.
  const reasons = await session.catalog<{ whole: number; reason: string }>(`
    with part as (
      select * from unnest('{${pairs.map(([oid]) => oid)}}'::oid[], '{${pairs.map(([, part]) => part)}}'::oid[]) p(whole, id),
        lateral (select relnamespace, relam from pg_class where oid = id offset 0) c),
    constrained as materialized (
      select whole, conname, contype, to_jsonb(k) as flags from part, lateral (
        select * from pg_constraint where conrelid = id
        union all select * from pg_constraint where oid = any(array(select tgconstraint from pg_trigger where tgrelid = id)) offset 0) k)
    select distinct on (whole) whole, reason from (
      select whole, 1 as rank, 'it belongs to the extension ' || extname || ', and only that may write it' as reason
        from part, lateral (
          select refobjid from pg_depend where classid = 'pg_class'::regclass and objid = id and deptype = 'e'
          union all select refobjid from pg_depend where classid = 'pg_namespace'::regclass and objid = relnamespace and deptype = 'e'
          offset 0) owner, pg_extension e
        where id = whole and e.oid = refobjid
      union all select whole, 2, 'it has compressed chunks, whose rows the WAL does not show; use extract'
        from part where id = any('{${compressed}}'::oid[])
      union all select whole, 3, 'salvage does not know its access method ' || amname
        from part join pg_am a on a.oid = relam where amhandler <> 'heap_tableam_handler'::regproc
      union all select whole, 4, 'salvage does not know the kind of its column ' || attname
        from part, lateral (select attname from pg_attribute where attrelid = id and attnum > 0 and not attisdropped
          and not (attgenerated in ('', 's', 'v') and attidentity in ('', 'a', 'd')) offset 0) a
      union all select whole, 5, 'salvage cannot follow the temporal foreign key ' || conname
        from constrained where contype = 'f' and flags @> '{"conperiod": true}' and not flags @> '{"conenforced": false}'
      union all select whole, 6, 'salvage does not know the kind of its constraint ' || conname
        from constrained where contype not in ('c', 'f', 'n', 'p', 't', 'u', 'x')
          or jsonb_path_exists(flags - '{${KNOWN_FLAGS}}'::text[], '$.* ? (@ == true)')) found
    order by whole, rank, reason`);
  return new Map(reasons.map(({ whole, reason }) => [whole, reason]));
}
