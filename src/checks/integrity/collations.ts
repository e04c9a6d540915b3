import type { SqlSession } from "../../postgres/sql-session.ts";

const DEFAULT_COLLATION = 100;

export interface CollationDrift {
  oid: number;
  remark: "collation-drift";
  name: string;
}

/** The collations in use whose version here differs from the one that production recorded. */
export function findDrift(session: SqlSession, major: number): Promise<CollationDrift[]> {
  // Before 15 a database records no version, but initdb recorded one for the locale of the same name.
  const ofDatabase =
    major >= 15
      ? "select datcollversion, pg_database_collation_actual_version(oid) from pg_database where datname = current_database()"
      : `select collversion, pg_collation_actual_version(c.oid) from pg_collation c, pg_database
          where datname = current_database() and collprovider = 'c'
            and lower(replace(collcollate, '-', '')) = lower(replace(datcollate, '-', '')) limit 1`;
  return session.catalog<CollationDrift>(`
    select oid, 'collation-drift' as remark, format('%s (%s, here %s)', name, recorded, coalesce(actual, 'unknown')) as name from (
      select ${DEFAULT_COLLATION}::oid as oid, 'default' as name, * from (${ofDatabase}) d(recorded, actual)
      union all
      select oid, collname, collversion, pg_collation_actual_version(oid) from pg_collation
      where collversion is not null and oid = any(array(select distinct unnest(indcollation::oid[]) from pg_index))
    ) versions where recorded is not null and recorded is distinct from actual`);
}
