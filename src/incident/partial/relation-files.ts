import type { SqlSession } from "../../postgres/sql-session.ts";
import type { FileAddress } from "./kept-files.ts";

export interface RelationFile extends FileAddress {
  oid: number;
  name: string;
}

/** The files of these relations, their children, TOAST and indexes, and of those that meet a condition on `c` (pg_class). */
export function filesBehind(session: SqlSession, oids: readonly number[], orElse = "false"): Promise<RelationFile[]> {
  return session.wholeCatalog<RelationFile>(`
    with recursive part(oid, whole) as not materialized (
      select inhrelid, inhparent from pg_inherits
      union all select indexrelid, indrelid from pg_index
      union all select reltoastrelid, oid from pg_class),
    needed(oid) as (select unnest('{${oids}}'::oid[]) union select part.oid from part join needed on whole = needed.oid)
    select c.oid, relname as name, pg_relation_filenode(c.oid) as file,
      case when relisshared then 0 else d.oid end as database,
      coalesce(nullif(reltablespace, 0), dattablespace) as tablespace
    from pg_class c join pg_database d on datname = current_database() left join needed on needed.oid = c.oid
    where relpersistence <> 't' and pg_relation_filenode(c.oid) is not null
      and (${orElse} or needed.oid is not null)
    order by c.oid`);
}
