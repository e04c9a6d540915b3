import { copyFile, mkdir, readdir, rename } from "node:fs/promises";
import { join } from "node:path";
import type { Backup } from "../../../backup/catalogue.ts";
import { ifAbsent } from "../../../core/errors.ts";
import type { WalArchive } from "../../../wal/archive.ts";
import { Route, WalIndex } from "../../../wal/route.ts";

/** Whether feeding must wait for the base: to learn where the backup ends, or for WAL that only the backup has. */
export function mustAwaitBase(route: Route, { startLsn, endLsn }: Backup): boolean {
  const { geometry } = route;
  return endLsn === null || route.firstAbsent(geometry.segmentAt(startLsn)) <= geometry.segmentAt(endLsn - 1n);
}

/** Empties pg_wal, where the server would look behind our back for what we called absent. Returns the segments it held. */
export async function setBundledWalAside(dataDir: string, folder: string): Promise<string[]> {
  await rename(join(dataDir, "pg_wal"), folder).catch(ifAbsent(undefined));
  await mkdir(join(dataDir, "pg_wal/archive_status"), { recursive: true });
  return (await readdir(folder)).filter((name) => /^[0-9A-F]{24}$/.test(name));
}

/** The archive and its route, with the backup's own segments standing in for those that the archive lacks. */
export function withBundledWal(
  archive: WalArchive,
  route: Route,
  folder: string,
  names: readonly string[],
): [WalArchive, Route] {
  const listed = route.index.names;
  const newest = names.toSorted().at(-1);
  // The backup's last segment stops where the backup did, so a .partial of it goes further.
  const bundled = new Set(
    names.filter((name) => !listed.has(name) && !(name === newest && listed.has(`${name}.partial`))),
  );
  const completed: WalArchive = {
    walPace: archive.walPace,
    storedBy: archive.storedBy,
    async fetchWal(wanted, into, signal) {
      for (const name of wanted.filter((each) => bundled.has(each)))
        await copyFile(join(folder, name), join(into, name));
      const rest = wanted.filter((name) => !bundled.has(name));
      if (rest.length > 0) await archive.fetchWal(rest, into, signal);
    },
  };
  return [
    completed,
    new Route(new WalIndex(new Set([...listed, ...bundled]), route.geometry), route.lineage, bundled, route.leftAt),
  ];
}
