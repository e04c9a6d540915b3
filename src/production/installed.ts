/** Versions by name. Undefined if the server did not say. */
export type Versions = ReadonlyMap<string, string> | undefined;

/** The software that a server has, as seen from one of its databases. */
export interface Installed {
  /** Those created in that database. */
  extensions: Versions;
  /** Those whose files the machine has, at the version that CREATE EXTENSION would give. */
  packages: Versions;
  /** As the operating system's libraries have them now: each database's own, and those that this one's indexes use. */
  collations: Versions;
}

export interface VersionRow {
  name: string;
  version: string | null;
}

/** Runs catalog SQL, and gives undefined if it cannot. `what` names the question for people. */
export type AskVersions = (what: string, sql: string) => Promise<VersionRow[] | undefined>;

export const EXTENSIONS = "select extname as name, extversion as version from pg_extension";

/** Production and the copy are put the same questions, so that their answers compare. */
export async function readInstalled(ask: AskVersions, major: number): Promise<Installed> {
  const versions = async (what: string, sql: string): Promise<Versions> => {
    const rows = await ask(what, sql);
    return rows && new Map(rows.flatMap(({ name, version }) => (version === null ? [] : [[name, version]])));
  };
  // Before 15 a database has no version of its own, but the collation of the same locale does.
  const ofDatabases =
    major >= 15
      ? "select datname, pg_database_collation_actual_version(oid) from pg_database where datallowconn and not datistemplate"
      : `select datname, (select pg_collation_actual_version(c.oid) from pg_collation c where collprovider = 'c'
            and lower(replace(collcollate, '-', '')) = lower(replace(datcollate, '-', '')) limit 1)
          from pg_database where datallowconn and not datistemplate`;
  return {
    extensions: await versions("its extensions", EXTENSIONS),
    packages: await versions(
      "its extensions' files",
      "select name, default_version as version from pg_available_extensions()",
    ),
    collations: await versions(
      "its collations' versions",
      `select 'the database ' || datname as name, version from (${ofDatabases}) d(datname, version)
        union all
        select 'the collation ' || collname, pg_collation_actual_version(oid) from pg_collation
        where collversion is not null and oid = any(array(select distinct unnest(indcollation::oid[]) from pg_index))`,
    ),
  };
}
