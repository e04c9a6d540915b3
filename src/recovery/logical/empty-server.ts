import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { sandboxUnavailable } from "../../core/errors.ts";
import { formatSettings, type Settings } from "../../postgres/configuration.ts";
import type { Server } from "../../postgres/server.ts";
import { script } from "../../sandbox/capture.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { LogListener } from "../server/log.ts";
import { ServerProcess } from "../server/process.ts";
import { HBA, portFor, type ServerProfile, settingsFor } from "../server/settings.ts";

/** A name that no dump has, so that a dump may create or restrict any other, `postgres` too. */
const LOADER = "pgrehearse_loader";
const NAME = "data";

/**
 * A dump that does not say how its database sorts was most likely made in a UTF-8 locale. Without TZ, initdb reads every
 * zone's file to name this machine's, for a postgresql.conf that is never used.
 */
const INITDB = `
init() { TZ=GMT initdb --no-sync --data-checksums -A trust -U "$2" -D "$1" -E UTF8 --locale="$3" >/dev/null; }
init "$@" C.UTF-8 2>/dev/null || init "$@" C`;

export async function createCluster(sandbox: Sandbox): Promise<void> {
  await script(sandbox, INITDB, `${sandbox.paths.work}/${NAME}`, LOADER);
}

/** Nothing is archived or replicated, so tables and indexes that are built in one transaction need no WAL. */
export async function startEmptyServer(
  sandbox: Sandbox,
  profile: ServerProfile,
  { folder, extra, listener }: { folder: string; extra: Settings; listener: LogListener },
): Promise<{ server: Server; process: ServerProcess }> {
  const port = portFor(profile);
  const limits = { max_connections: 100, max_worker_processes: 8, max_wal_senders: 0, max_prepared_transactions: 0 };
  const settings = {
    ...settingsFor(profile, "promote", {
      ...limits,
      max_locks_per_transaction: 256,
      wal_level: "minimal",
      wal_log_hints: false,
      track_commit_timestamp: false,
    }),
    ...sandbox.serverSettings,
    port,
    hba_file: `${sandbox.paths.work}/hba.conf`,
    unix_socket_directories: sandbox.paths.sockets,
    wal_keep_size: 0,
    max_wal_size: "4GB",
    synchronous_commit: false,
    wal_skip_threshold: 0,
    log_error_verbosity: "terse",
    ...extra,
  };
  for (const [name, text] of Object.entries({ "hba.conf": HBA, [`${NAME}.conf`]: formatSettings(settings) })) {
    await writeFile(join(folder, name), text);
    await sandbox.put(join(folder, name), name);
  }
  const process = await ServerProcess.start(sandbox, NAME, null, listener);
  if ((await process.next()).kind !== "ready")
    throw sandboxUnavailable(
      `PostgreSQL did not start: ${process.logTail.findLast((line) => line.includes("FATAL")) ?? process.logTail.at(-1)}`,
    );
  const dataDir = `${sandbox.paths.work}/${NAME}`;
  return {
    process,
    server: { sandbox, port, user: LOADER, major: profile.major, dataDir, paused: false, exited: process.exited },
  };
}
