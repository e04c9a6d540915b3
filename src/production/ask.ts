import pg from "pg";
import { DrillError } from "../core/errors.ts";
import { type Lsn, parseLsn } from "../core/lsn.ts";
import type { Micros } from "../core/time.ts";
import type { ProductionSettings } from "../spec/drill.ts";
import { timelineOf } from "../wal/names.ts";
import type { Archiver, Primary, Production, ProductionDatabase, Transactions } from "./answer.ts";
import { onPrimary, type ProductionAddress } from "./connection/primary.ts";
import type { ProductionSession } from "./connection/session.ts";
import { readInstalled, type VersionRow } from "./installed.ts";

/** How far back rollbacks are told from commits. That is one or two pages of the commit log. */
const RECENT_TRANSACTIONS = 10_000;
const RECENT_SEGMENTS = 10_000;

const micros = (time: string): string => `floor(extract(epoch from ${time}) * 1e6)::float8`;
const lsnOf = (text: string): Lsn => parseLsn(text) as Lsn;

/** Which primary answers at that address. Any role may ask. */
export function askPrimary(address: ProductionAddress, signal: AbortSignal): Promise<Primary> {
  return onPrimary(address, signal, readPrimary);
}

/** One session and one read-only transaction, on catalogs and statistics alone. It throws `production-unavailable`. */
export function askProduction(address: ProductionAddress, signal: AbortSignal): Promise<Production> {
  return onPrimary(address, signal, async (session) => {
    const database = await requireMonitor(session);
    // In this order, the position covers every transaction that is counted, and the archiver has seen that position.
    const transactions = await readTransactions(session);
    const checkpoint = await readCheckpoint(session);
    const primary = await readPrimary(session);
    const archiver = await readArchiver(session);
    const settings = await session.optional("its settings", () => readSettings(session, primary.major));
    const ask = (what: string, sql: string): Promise<VersionRow[] | undefined> =>
      session.optional(what, () => session.rows<VersionRow>(sql));
    const installed = await readInstalled(ask, primary.major);
    const databases = await session.optional("its databases", () => readDatabases(session));
    const { unanswered } = session;
    return { ...primary, database, checkpoint, archiver, transactions, settings, databases, installed, unanswered };
  });
}

/** What makes a role that may ask, and do nothing else. */
export function createRoleSql(role: string): string {
  return `CREATE ROLE ${pg.escapeIdentifier(role)} LOGIN IN ROLE pg_monitor;`;
}

/** Without it, settings such as shared_preload_libraries would look unset. Returns the session's database. */
async function requireMonitor(session: ProductionSession): Promise<string> {
  const { role, database, mayMonitor } = await session.one<{ role: string; database: string; mayMonitor: boolean }>(
    `select current_user as role, current_database() as database, pg_has_role('pg_monitor', 'usage') as "mayMonitor"`,
  );
  if (mayMonitor) return database;
  throw new DrillError(
    "production-unavailable",
    `Production could not be asked. ${session.address}: the role ${role} does not have pg_monitor.`,
    `In production, run: GRANT pg_monitor TO ${pg.escapeIdentifier(role)}; The role must also have INHERIT.`,
  );
}

async function readPrimary(session: ProductionSession): Promise<Primary> {
  type Row = Record<"systemId" | "segment" | "flushed" | "inserted", string> &
    Pick<Primary, "askedAt" | "isReadOnlyByDefault"> & { number: number };
  // The control file's timeline lags a promotion, and the current segment's name does not.
  const { systemId, segment, flushed, inserted, number, ...rest } = await session.one<Row>(`
    select system_identifier::text as "systemId", pg_walfile_name(pg_current_wal_insert_lsn()) as segment,
      pg_current_wal_flush_lsn()::text as flushed, pg_current_wal_insert_lsn()::text as inserted,
      current_setting('server_version_num')::int as number, ${micros("now()")} as "askedAt",
      exists(select from pg_settings where name = 'default_transaction_read_only' and setting = 'on'
        and source in ('configuration file', 'command line')) as "isReadOnlyByDefault"
    from pg_control_system()`);
  const major = Math.floor(number / 10_000);
  return {
    ...rest,
    address: session.address,
    systemId: BigInt.asUintN(64, BigInt(systemId)),
    timeline: timelineOf(segment),
    version: `${major}.${number % 10_000}`,
    major,
    flushedLsn: lsnOf(flushed),
    insertLsn: lsnOf(inserted),
  };
}

async function readCheckpoint(session: ProductionSession): Promise<Production["checkpoint"]> {
  const { lsn, redo, at } = await session.one<{ lsn: string; redo: string; at: Micros }>(
    `select checkpoint_lsn::text as lsn, redo_lsn::text as redo, ${micros("checkpoint_time")} as at from pg_control_checkpoint()`,
  );
  return { lsn: lsnOf(lsn), redo: lsnOf(redo), at };
}

async function readTransactions(session: ProductionSession): Promise<Transactions> {
  const snapshot = await session.one<{ xmax: string; open: string[] }>(
    "select pg_snapshot_xmax(s)::text as xmax, array(select pg_snapshot_xip(s)::text) as open from pg_current_snapshot() s",
  );
  const xmax = BigInt(snapshot.xmax);
  // The first three ids of each epoch are no transactions.
  const others = await session.optional("which transactions were rolled back", () =>
    session.rows<{ id: string }>(`
      select id::text from generate_series(greatest(${xmax} - ${RECENT_TRANSACTIONS}, 0)::int8, ${xmax} - 1) id
      where case when id % 4294967296 >= 3 then pg_xact_status(id::text::xid8) <> 'committed' end`),
  );
  return { xmax, uncommitted: new Set([...snapshot.open, ...(others ?? []).map(({ id }) => id)].map(BigInt)) };
}

async function readArchiver(session: ProductionSession): Promise<Archiver> {
  const waiting = await session.optional("which WAL waits to be archived", () => readWaiting(session));
  // What only stores WAL never reports having replayed any. A logical receiver has a database.
  // The checkpointer keeps archive_timeout, counting from its own start, and looks at it before each of these waits.
  const mode = await session.one<Pick<Archiver, "isOn" | "isStreamed" | "configuredAt" | "switchesEvery">>(`
    select current_setting('archive_mode') <> 'off' as "isOn", ${micros("pg_conf_load_time()")} as "configuredAt",
      exists(select from pg_stat_get_wal_senders() sender join pg_stat_get_activity(null) activity using (pid)
        where sender.state in ('catchup', 'streaming') and replay_lsn is null and datid is null
          and application_name <> 'pg_basebackup') as "isStreamed",
      (select setting::float8 * 1e6 from pg_settings, pg_stat_get_activity(null)
        where name = 'archive_timeout' and setting <> '0' and backend_type = 'checkpointer'
          and wait_event in ('CheckpointerMain', 'CheckpointWriteDelay')
          and greatest(backend_start, pg_conf_load_time()) < now() - (setting || ' s')::interval - interval '1 s'
        limit 1) as "switchesEvery"`);
  // Before 15 this waits for the statistics collector, which may be slow or absent.
  const figures = await session.optional("its archiver's figures", () => readFigures(session));
  const written = await session.optional("when its WAL was written", () =>
    session.rows<{ name: string; at: Micros }>(`
      select name, ${micros("modification")} as at from pg_ls_waldir()
      where length(name) = 24 and name collate "C" <= (select pg_walfile_name(pg_current_wal_insert_lsn()))
      order by name collate "C" desc limit ${RECENT_SEGMENTS}`),
  );
  const writtenAt = new Map(written?.map(({ name, at }) => [name, at]));
  return { ...mode, lastArchived: null, lastFailed: null, resetAt: null, ...figures, waiting, writtenAt };
}

async function readFigures(
  session: ProductionSession,
): Promise<Pick<Archiver, "lastArchived" | "lastFailed" | "resetAt">> {
  type Row = Record<"archived" | "failed", string | null> &
    Record<"archivedAt" | "failedAt", Micros> &
    Pick<Archiver, "resetAt">;
  const { archived, archivedAt, failed, failedAt, resetAt } = await session.one<Row>(`
    select last_archived_wal as archived, ${micros("last_archived_time")} as "archivedAt",
      last_failed_wal as failed, ${micros("last_failed_time")} as "failedAt", ${micros("stats_reset")} as "resetAt"
    from pg_stat_archiver`);
  return {
    lastArchived: archived === null ? null : { name: archived, at: archivedAt },
    lastFailed: failed === null ? null : { name: failed, at: failedAt },
    resetAt,
  };
}

async function readWaiting(session: ProductionSession): Promise<Archiver["waiting"]> {
  const [oldest] = await session.rows<{ name: string; since: Micros; count: number }>(`
    select left(name, 24) as name, ${micros("modification")} as since, count(*) over ()::int as count
    from pg_ls_archive_statusdir() where length(name) = 30 and right(name, 6) = '.ready'
    order by substr(name, 9) collate "C" limit 1`);
  return { count: oldest?.count ?? 0, oldest: oldest ? { name: oldest.name, since: oldest.since } : null };
}

/** Commands and connection strings hold secrets, and no copy runs them, so they stay where they are. */
async function readSettings(session: ProductionSession, major: number): Promise<ProductionSettings> {
  const rows = await session.rows<{ name: string; value: string; source: string }>(
    `select pg_catalog.lower(name) as name, pg_catalog.current_setting(name) as value, source from pg_catalog.pg_settings
      where source operator(pg_catalog.~) '^(configuration file|command line)$'
        and name operator(pg_catalog.!~) '_command$|conninfo'`,
    { keepsSearchPath: true },
  );
  const from = (wanted: string): Map<string, string> =>
    new Map(rows.filter(({ source }) => source === wanted).map(({ name, value }) => [name, value]));
  return { major, inFiles: from("configuration file"), onCommandLine: from("command line") };
}

/** A size is read from the files' lengths, with no lock on any table. */
async function readDatabases(session: ProductionSession): Promise<ProductionDatabase[]> {
  const valid = "from pg_database where datconnlimit <> -2";
  const listed = await session.rows<ProductionDatabase>(`select datname as name ${valid} order by datname`);
  const sized = await session.optional("its size", () =>
    session.rows<{ name: string; bytes: number | null }>(
      `select datname as name, pg_database_size(oid)::float8 as bytes ${valid}`,
    ),
  );
  const sizes = new Map(sized?.map(({ name, bytes }) => [name, bytes ?? undefined]));
  return listed.map((database) => ({ ...database, bytes: sizes.get(database.name) }));
}
