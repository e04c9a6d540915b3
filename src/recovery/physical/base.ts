import { existsSync, readdirSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { BaseWriter, ToolRunner, WrittenBase } from "../../backup/base-writer.ts";
import type { Backup } from "../../backup/catalogue.ts";
import type { RecoveryFacts } from "../../result/report.ts";
import { capture } from "../../sandbox/capture.ts";
import { removeTree } from "../../sandbox/workspace.ts";
import type { RestoreRequest } from "../recovery.ts";
import { runnerMemory } from "../server/profile.ts";
import { BUFFER_SHARE } from "../server/settings.ts";
import type { Watchdog } from "../watchdog.ts";
import { readMajor, type TablespaceFolder } from "./server/data-directory.ts";

export interface FetchedBase extends WrittenBase {
  dataDir: string;
  folders: TablespaceFolder[];
  pageCache: RecoveryFacts["pageCache"];
}

/** Has the source write the base backup into the workspace. */
export async function fetchBase(
  site: RestoreRequest & { source: BaseWriter; watchdog: Watchdog },
  backup: Backup,
  signal: AbortSignal,
  wants?: (path: string) => boolean,
): Promise<FetchedBase> {
  const { run, source, watchdog, workspace, tablespaces: mapped, resumable } = site;
  const [dataDir, scratchDir] = [workspace.folder("data"), workspace.folder("parts")];
  const folders = new Map<string, TablespaceFolder>();
  await resumable?.noteBackup(backup.label);
  if (source.writesWholeBecause) await resumable?.earlier?.discard();
  const readBefore = await bytesReadFromDisk();
  const written = await source.writeBase(backup, {
    dataDir,
    scratchDir,
    runTool: toolRunnerOf(site),
    signal,
    wants,
    cacheBytes: runnerMemory() * (1 - BUFFER_SHARE),
    earlier: resumable?.earlier,
    downloads: resumable?.downloads,
    tablespaceDir(oid) {
      const folder = folders.get(oid) ?? {
        oid,
        path: mapped.get(oid) ?? workspace.folder("tablespace"),
        outside: mapped.has(oid),
      };
      folders.set(oid, folder);
      return folder.path;
    },
    onProgress(done, total) {
      watchdog.touch();
      run.emit({ type: "progress", phase: "fetch", unit: "bytes", done, total });
    },
  });
  const share = ((await bytesReadFromDisk()) - readBefore) / (written.storedBytes ?? Number.NaN);
  const pageCache = Number.isFinite(share) ? (share < 0.1 ? "warm" : share > 0.8 ? "cold" : "mixed") : null;
  await resumable?.earlier?.discard();
  if (backup.kind !== "full") await removeTree(scratchDir);
  return { ...written, dataDir, folders: [...folders.values()], pageCache };
}

/** Not the settings, into which a tool may write the time of its restore. */
export function unverifiedIn({ verified, dataDir, folders }: FetchedBase): string[] {
  if (verified?.hasChecksums) return [];
  const own = ["base", "global", "pg_xact", "pg_multixact", "pg_twophase"].map((name) => join(dataDir, name));
  return [...own, ...folders.toSorted((a, b) => Number(a.oid) - Number(b.oid)).map(({ path }) => path)];
}

function toolRunnerOf(site: RestoreRequest): ToolRunner {
  return async (folder, argv) => {
    const part = readdirSync(folder).find((name) => existsSync(join(folder, name, "PG_VERSION"))) ?? ".";
    const sandbox = await site.sandbox(await readMajor(join(folder, part)));
    await sandbox.put(folder, "tool");
    const { exitCode, stdout, stderr } = await capture(sandbox, argv, { cwd: `${sandbox.paths.work}/tool` });
    await sandbox.take("tool", folder);
    return { exitCode, output: `${stdout}${stderr}` };
  };
}

/** By this process and the programs it has run; what came from the page cache is not counted. NaN outside Linux. */
async function bytesReadFromDisk(): Promise<number> {
  const counters = existsSync("/proc/self/io") ? await readFile("/proc/self/io", "utf8") : "";
  return Number(/^read_bytes: (\d+)/m.exec(counters)?.[1]);
}
