import { chmod, mkdir, readdir, rename, rm, symlink } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import type { Restoration } from "../../recovery/physical/restoration.ts";
import type { RestoreDestination } from "./destination.ts";

export interface Tablespace {
  oid: string;
  /** Whatever the user may have called it: its oid, name and path in production. */
  aliases: string[];
}

/** Moves the stopped copy out of the sandbox, to the top of the destination. */
export async function moveOut({ site, copy }: Restoration, { dataDir }: RestoreDestination): Promise<void> {
  const taken = join(site.workspace.root, "taken");
  await site.sandbox.take(copy.place.name, taken);
  // These name paths inside the sandbox, or describe the backup rather than this directory.
  for (const name of ["postmaster.opts", "postmaster.pid", "backup_manifest"])
    await rm(join(taken, name), { force: true });
  for (const name of await readdir(taken)) await rename(join(taken, name), join(dataDir, name));
  await chmod(dataDir, 0o700);
}

/** Production cannot keep tablespaces inside pg_tblspc, so each moves to its folder and is linked. Returns the folders by oid. */
export async function placeTablespaces(
  { dataDir, tablespaces: wanted }: RestoreDestination,
  known: readonly Tablespace[],
): Promise<Map<string, string>> {
  const placed = new Map<string, string>();
  for (const entry of await readdir(join(dataDir, "pg_tblspc"), { withFileTypes: true })) {
    const link = join(dataDir, "pg_tblspc", entry.name);
    const aliases = known.find(({ oid }) => oid === entry.name)?.aliases ?? [entry.name];
    const folder = aliases.map((alias) => wanted.get(alias)).find(Boolean) ?? join(dataDir, "tablespaces", entry.name);
    placed.set(entry.name, folder);
    if (!entry.isDirectory()) continue;
    await mkdir(folder, { recursive: true });
    // mv also crosses from one disk to another.
    for (const name of await readdir(link)) await execa("mv", ["--", join(link, name), folder]);
    await rm(link, { recursive: true });
    await symlink(folder, link);
  }
  return placed;
}

export async function makeDurable({ dataDir, tablespaces, owner }: RestoreDestination): Promise<void> {
  const folders = [dataDir, ...tablespaces.values()];
  if (owner) await execa("chown", ["-hR", owner, ...folders]);
  await execa("sync", ["-f", ...folders]);
}
