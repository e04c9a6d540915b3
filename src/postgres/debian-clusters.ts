import { existsSync } from "node:fs";
import { access, constants, open, readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { codeOf, ifUnreadable } from "../core/errors.ts";
import { MAIN_FILE, readConfiguration } from "./configuration.ts";

/** One that pg_lsclusters would list. */
export interface LocalCluster {
  name: string;
  /** Its configuration's. */
  folder: string;
  port: string;
  /** Unknown if its data directory is gone or cannot be read. */
  systemId?: string;
  /** Its data directory is there, and this user may not look inside. */
  isClosed: boolean;
  archiveCommand?: string;
}

/** Where Debian's tools keep the configuration of one major version's clusters. */
export function clustersFolder(major: number): string {
  return resolve(process.env.PG_CLUSTER_CONF_ROOT ?? "/etc/postgresql", String(major));
}

export async function localClusters(major: number): Promise<LocalCluster[]> {
  const clusters: LocalCluster[] = [];
  for (const name of await readdir(clustersFolder(major)).catch(ifUnreadable([]))) {
    const folder = join(clustersFolder(major), name);
    if (!existsSync(join(folder, MAIN_FILE))) continue;
    const { settings } = await readConfiguration(folder);
    const dataDir = settings.get("data_directory");
    const systemId = dataDir && (await systemIdOf(dataDir));
    clusters.push({
      name,
      folder,
      port: settings.get("port") ?? "5432",
      systemId,
      isClosed: !systemId && dataDir !== undefined && (await isForbidden(dataDir)),
      archiveCommand: settings.get("archive_command"),
    });
  }
  return clusters;
}

function isForbidden(folder: string): Promise<boolean> {
  return access(folder, constants.X_OK).then(
    () => false,
    (error) => codeOf(error) === "EACCES",
  );
}

/** It is the first thing in the control file. */
async function systemIdOf(dataDir: string): Promise<string | undefined> {
  const file = await open(join(dataDir, "global/pg_control")).catch(ifUnreadable(null));
  if (!file) return undefined;
  const { buffer } = await file.read(Buffer.alloc(8)).finally(() => file.close());
  return buffer.readBigUInt64LE().toString();
}
