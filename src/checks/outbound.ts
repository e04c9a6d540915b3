import { availableParallelism } from "node:os";
import type pg from "pg";
import { messageOf } from "../core/errors.ts";
import { inParallel } from "../core/parallel.ts";
import { count, nameSome } from "../core/units.ts";
import { absentLibraries, libraryName } from "../postgres/libraries.ts";
import { queryOnce, type Server, withClient } from "../postgres/server.ts";
import { applicable } from "../result/assumptions.ts";
import type { Assumption, Outbound } from "../result/report.ts";

const NO_NETWORK = "The sandbox has no network";

const STOPPED: Record<string, string> = {
  subscription: "max_logical_replication_workers = 0; it is never dropped, since that would drop production's slot",
  "foreign-server": NO_NETWORK,
  extension: NO_NETWORK,
  "event-trigger": "The drill's own sessions fire none",
  "scheduled-job": "Its scheduler's background worker is not started",
};

/** Names only: options, connection strings and job commands may hold secrets. */
const IN_DATABASE = `
  select 'subscription' as kind, subname::text as name from pg_subscription
    where subdbid = (select oid from pg_database where datname = current_database())
  union all select 'foreign-server', srvname from pg_foreign_server
  union all select 'event-trigger', evtname from pg_event_trigger where evtenabled <> 'D'
  union all select 'extension', extname from pg_extension
    where extname in ('dblink', 'http', 'pg_net', 'pg_curl', 'pglogical', 'aws_lambda', 'aws_s3', 'plpython3u', 'plperlu', 'plsh')
  union all select 'scheduler', extname from pg_extension where extname in ('pg_cron', 'timescaledb')`;

type ExtensionLibrary = { name: string; library: string };

const LIBRARIES = `select distinct extname::text as name, probin as library from pg_extension e
  join pg_depend on refclassid = e.tableoid and refobjid = e.oid and deptype = 'e'
  join pg_proc p on classid = p.tableoid and objid = p.oid where probin is not null and extname <> 'plpgsql' order by 1`;

const JOBS: Record<string, string> = {
  pg_cron:
    "select 'pg_cron job ' || jobid || coalesce(' ' || (to_jsonb(job) ->> 'jobname'), '') as name from cron.job where active order by jobid",
  timescaledb:
    "select 'TimescaleDB job ' || id || ' ' || application_name as name from _timescaledb_config.bgw_job where scheduled order by id",
};

export interface OutboundInventory {
  outbound: Outbound[];
  assumptions: Assumption[];
}

/** What the databases themselves hold that could act, in every one that takes connections. */
export function outboundInCatalog(server: Server, database: string, signal: AbortSignal): Promise<OutboundInventory> {
  // A damaged catalog is for the checks to name.
  return inCluster(server, database, signal).catch((error: unknown) => ({
    outbound: [],
    assumptions: [unlisted("The cluster", error)],
  }));
}

function unlisted(what: string, error: unknown): Assumption {
  return {
    id: "outbound-unlisted",
    text: `${what} could not be searched for outbound workers (${messageOf(error)}); isolation stopped any it has.`,
  };
}

async function inCluster(server: Server, database: string, signal: AbortSignal): Promise<OutboundInventory> {
  const overview =
    "select array(select datname::text from pg_catalog.pg_database where datallowconn and datname <> 'template0' and datconnlimit <> -2 order by 1) as names, (select count(*)::int from pg_catalog.pg_prepared_xacts) as prepared, pg_catalog.current_setting('dynamic_library_path') as path";
  const { names, prepared, path } = (await queryOnce(server, database, overview)).rows[0];
  const assumptions: Assumption[] = [];
  if (prepared > 0) {
    const text = `The copy holds ${count(prepared, "prepared transaction")}, with locks, that someone must commit or roll back.`;
    assumptions.push({ id: "prepared-transactions", text });
  }
  const libraries: ExtensionLibrary[] = [];
  const found = await inParallel(names as string[], availableParallelism(), signal, (name) =>
    withClient(server, name, async (client) => {
      const outbound = await inDatabase(client, name);
      libraries.push(...(await client.query<ExtensionLibrary>(LIBRARIES)).rows);
      return outbound;
    }).catch((error: unknown) => {
      assumptions.push(unlisted(`The database ${name}`, error));
      return [];
    }),
  );
  return { outbound: found.flat(), assumptions: [...assumptions, ...(await aboutLacking(server, path, libraries))] };
}

async function aboutLacking(
  { sandbox }: Server,
  path: string,
  used: readonly ExtensionLibrary[],
): Promise<Assumption[]> {
  const absent = await absentLibraries(sandbox, path, [...new Set(used.map(({ library }) => libraryName(library)))]);
  const lacking = new Set(used.filter(({ library }) => absent.includes(libraryName(library))).map(({ name }) => name));
  return applicable({
    "extensions-absent":
      lacking.size > 0 &&
      `The sandbox lacks the library of ${nameSome([...lacking], 20)}, so nothing that uses it was tested. Install it here, and on any server that you recover to.`,
  });
}

async function inDatabase(client: pg.Client, database: string): Promise<Outbound[]> {
  await client.query("set search_path = pg_catalog; set lock_timeout = '5s'");
  const outbound: Outbound[] = [];
  const add = (kind: string, name: string): number =>
    outbound.push({ kind, name, database, stopped: STOPPED[kind] ?? NO_NETWORK });
  for (const { kind, name } of (await client.query<{ kind: string; name: string }>(IN_DATABASE)).rows) {
    const jobs = kind === "scheduler" ? JOBS[name] : undefined;
    if (!jobs) add(kind, name);
    else {
      // The layout of a scheduler's tables differs between its versions.
      const unread = (error: unknown): { rows: { name: string }[] } => ({
        rows: [{ name: `${name} jobs (not listed: ${messageOf(error)})` }],
      });
      for (const job of (await client.query(jobs).catch(unread)).rows) add("scheduled-job", job.name);
    }
  }
  return outbound;
}
