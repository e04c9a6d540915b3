import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ifUnreadable } from "../../core/errors.ts";
import { type LocalCluster, localClusters } from "../../postgres/debian-clusters.ts";
import type { RecoveryFacts } from "../../result/report.ts";
import { parseBucketUrl } from "../../storage/location.ts";

const DEPTH = 4;
const MOST_FOLDERS = 500;

export interface FoundConfig {
  /** Undefined if there is not even a guess. */
  folder?: string;
  isSure: boolean;
}

export interface ConfigSearch extends Pick<RecoveryFacts, "systemId" | "postgresMajor"> {
  location: string;
  /** The drill file's `source`. */
  source: Record<string, string>;
  /** The backup's own, which ALTER SYSTEM set. It overrides postgresql.conf's. */
  archiveCommand?: string;
}

/**
 * Production's configuration: that of a cluster on this machine with the backup's identifier, or the one copy by the
 * backups. Debian closes a data directory even to the postgres group, so such a cluster is known by where it archives.
 */
export async function findConfig(search: ConfigSearch): Promise<FoundConfig> {
  const { location, source, systemId, postgresMajor, archiveCommand } = search;
  const clusters = await localClusters(Number(postgresMajor));
  const own = clusters.find((cluster) => systemId && cluster.systemId === systemId);
  if (own) return { folder: own.folder, isSure: true };
  const closed = clusters.filter(({ isClosed }) => isClosed);
  const archiving = closed.filter((cluster) => archivesTo(source, cluster.archiveCommand));
  // The backup's own command names no machine, so it counts only for a repository on this one's disk.
  const isFromHere = !parseBucketUrl(location) && archivesTo(source, archiveCommand);
  const folder = onlyFolder(archiving) ?? (await copyBeside(location)) ?? (isFromHere ? onlyFolder(closed) : undefined);
  return folder ? { folder, isSure: true } : { folder: onlyFolder(closed), isSure: false };
}

function onlyFolder(clusters: readonly LocalCluster[]): string | undefined {
  return clusters.length === 1 ? clusters[0]?.folder : undefined;
}

/** Whether an archive_command names the source's stanza, or a place in its WAL archive or repository. */
function archivesTo({ stanza, wal, path }: Record<string, string>, command = ""): boolean {
  if (stanza !== undefined) return /--stanza[= ]["']?([^\s"']+)/.exec(command)?.[1] === stanza;
  const archive = wal ?? path;
  return archive !== undefined && command.split(/[\s"'=<>;&|]+/).some((word) => `${word}/`.startsWith(`${archive}/`));
}

async function copyBeside(location: string): Promise<string | undefined> {
  if (parseBucketUrl(location)) return undefined;
  const found = await configFoldersIn(location);
  const beside = ["etc", "conf", "config"].map((name) => join(dirname(location), name));
  for (const folder of found.length > 0 || dirname(location) === "/" ? [] : beside)
    found.push(...(await configFoldersIn(folder)));
  return found.length === 1 ? found[0] : undefined;
}

/** Data directories are not entered: an older backup's own file is not production's. */
async function configFoldersIn(root: string): Promise<string[]> {
  const found: string[] = [];
  for (let [depth, level] = [0, [root]]; depth <= DEPTH && level.length > 0; depth++) {
    const folders = level.filter((folder) => !existsSync(join(folder, "PG_VERSION"))).slice(0, MOST_FOLDERS);
    found.push(...folders.filter((folder) => existsSync(join(folder, "postgresql.conf"))));
    level = [];
    for (const folder of folders)
      for (const entry of await readdir(folder, { withFileTypes: true }).catch(ifUnreadable([])))
        if (entry.isDirectory()) level.push(join(folder, entry.name));
  }
  return found;
}
