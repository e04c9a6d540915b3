import { appendFile } from "node:fs/promises";
import { join } from "node:path";
import { Lab } from "../../support/lab-folder.ts";
import { runAsOwner } from "../../support/programs.ts";
import { FakeClock } from "./clock.ts";
import { Server } from "./server.ts";

/** Every segment is kept, so that a standby or a recovery needs only the template and its source's pg_wal. */
const SETTINGS = `
listen_addresses = ''
fsync = off
autovacuum = off
shared_buffers = 4MB
max_connections = 12
archive_mode = on
wal_keep_size = 1GB
wal_retrieve_retry_interval = 200ms
timezone = 'UTC'
log_timezone = 'UTC'
`;

export async function initdb(dataDir, env) {
  await runAsOwner(
    ["initdb", "-N", "-k", "--wal-segsize=1", "--no-locale", "-EUTF8", "-Atrust", "-Upostgres", dataDir],
    {
      env,
    },
  );
  await appendFile(join(dataDir, "postgresql.conf"), SETTINGS);
}

/** Loads a new cluster before it archives anything, and leaves it stopped. */
export async function createLedger(server, ids) {
  await server.configure({ archive_mode: "off", wal_keep_size: 0 });
  await server.start();
  await server.row(`create table ledger(id int primary key); insert into ledger select unnest(array[${ids}])`);
  // Without template0 there is a third less to copy for each backup, standby and drill.
  await server.row("alter database template0 is_template false");
  await server.row("drop database template0");
  await server.stop("SIGINT");
  await server.configure({ archive_mode: "on", wal_keep_size: "1GB" });
}

/** The stopped cluster that every history starts from, made earlier than any history's clock reads. */
export async function createTemplate() {
  const lab = await Lab.create();
  const dataDir = lab.path("template");
  const clock = await FakeClock.start(lab.path("clock"), -30 * 24);
  const { env } = clock;
  await initdb(dataDir, env);
  await createLedger(new Server(dataDir, lab.root, 5700, env), [0]);
  await clock.stop();
  return { dataDir, remove: () => lab.close() };
}
