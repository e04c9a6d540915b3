import { mkdir, readdir, rm, symlink } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { withClient } from "../../postgres/server.ts";
import type { LoadedBase } from "../../recovery/physical/load.ts";
import type { RecoveredServer } from "../../recovery/recovery.ts";
import type { RestoreDestination } from "./destination.ts";

interface Tablespace {
  oid: string;
  /** Whatever the user may have called it: its oid, name and path in production. */
  aliases: string[];
}

export async function listTablespaces({ base, context }: LoadedBase, copy: RecoveredServer): Promise<Tablespace[]> {
  const sql = "select oid::text, spcname::text as name from pg_catalog.pg_tablespace";
  const { rows } = await withClient(copy.server, copy.database, (client) =>
    client.query<{ oid: string; name: string }>(sql),
  );
  const located = [...base.tablespaces, ...context.prefetcher.requirements.tablespaces];
  return rows.map(({ oid, name }) => ({
    oid,
    aliases: [oid, name, located.find((each) => each.oid === oid)?.location ?? oid],
  }));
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
