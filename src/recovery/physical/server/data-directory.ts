import { existsSync } from "node:fs";
import { chmod, mkdir, readFile, rename, rm, symlink } from "node:fs/promises";
import { join } from "node:path";
import { EMPTY_FOLDERS } from "../../../backup/base-writer.ts";
import { backupDamaged, ifAbsent } from "../../../core/errors.ts";

/** PostgreSQL reads postgresql.auto.conf whatever configuration it is given, so the backup's waits under this name. */
export const SHELVED_AUTO_CONF = "postgresql.auto.conf.from-backup";

/** They would make the copy a standby of production, link production's paths, or bring back its slots. */
const UNWANTED = [
  "standby.signal",
  "recovery.signal",
  "recovery.conf",
  "promote",
  "tablespace_map",
  "postmaster.pid",
  "postmaster.opts",
  "pg_replslot",
];

export async function readMajor(dataDir: string): Promise<number> {
  const major = Number.parseInt(await readFile(join(dataDir, "PG_VERSION"), "utf8").catch(ifAbsent("")), 10);
  if (Number.isNaN(major)) throw backupDamaged("The backup's PG_VERSION is missing or damaged.");
  return major;
}

/** Where a tablespace's files were written, and whether they stay there or move into the data directory. */
export interface TablespaceFolder {
  oid: string;
  path: string;
  outside: boolean;
}

/** Makes a freshly written base safe to start. Returns whether it was set up as a standby. */
export async function prepareDataDirectory(
  dataDir: string,
  tablespaces: readonly TablespaceFolder[],
): Promise<{ standby: boolean }> {
  // Without its label, PostgreSQL would start from the wrong checkpoint and call a torn copy consistent.
  for (const name of ["backup_label", "global/pg_control"]) {
    if (!existsSync(join(dataDir, name))) throw backupDamaged(`The backup has no ${name}.`);
  }
  const standby = existsSync(join(dataDir, "standby.signal"));
  await chmod(dataDir, 0o700);
  await Promise.all(UNWANTED.map((name) => rm(join(dataDir, name), { recursive: true, force: true })));
  await Promise.all(EMPTY_FOLDERS.map((name) => mkdir(join(dataDir, name), { recursive: true })));
  const autoConf = join(dataDir, "postgresql.auto.conf");
  if (existsSync(autoConf)) await rename(autoConf, join(dataDir, SHELVED_AUTO_CONF));
  for (const { oid, path, outside } of tablespaces) {
    const link = join(dataDir, "pg_tblspc", oid);
    await rm(link, { recursive: true, force: true });
    await (outside ? symlink(path, link) : rename(path, link));
  }
  return { standby };
}
