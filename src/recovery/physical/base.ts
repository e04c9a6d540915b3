import { readFile } from "node:fs/promises";
import type { BaseWriter, ToolRunner, WrittenBase } from "../../backup/base-writer.ts";
import type { Backup } from "../../backup/catalogue.ts";
import type { RecoveryFacts } from "../../result/report.ts";
import type { Run } from "../../result/run.ts";
import { removeTree, type Workspace } from "../../sandbox/workspace.ts";
import type { Watchdog } from "../watchdog.ts";
import type { TablespaceFolder } from "./server/data-directory.ts";

export interface FetchedBase extends WrittenBase {
  dataDir: string;
  folders: TablespaceFolder[];
  pageCache: RecoveryFacts["pageCache"];
}

export interface BaseRequest {
  source: BaseWriter;
  backup: Backup;
  workspace: Workspace;
  runTool: ToolRunner;
  /** Folders for tablespaces that are to live outside the data directory, by oid. */
  mapped: ReadonlyMap<string, string>;
}

/** Has the source write the base backup into the workspace. */
export async function fetchBase(
  run: Run,
  guard: Watchdog,
  { source, backup, workspace, runTool, mapped }: BaseRequest,
): Promise<FetchedBase> {
  const [dataDir, scratchDir] = [workspace.folder("data"), workspace.folder("parts")];
  const folders = new Map<string, TablespaceFolder>();
  const readBefore = await bytesReadFromDisk();
  const written = await source.writeBase(backup, {
    dataDir,
    scratchDir,
    runTool,
    signal: guard.signal,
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
      guard.touch();
      run.emit({ type: "progress", phase: "fetch", unit: "bytes", done, total });
    },
  });
  const share = ((await bytesReadFromDisk()) - readBefore) / (written.storedBytes ?? Number.NaN);
  const pageCache = Number.isFinite(share) ? (share < 0.1 ? "warm" : share > 0.8 ? "cold" : "mixed") : null;
  if (backup.kind !== "full") await removeTree(scratchDir);
  return { ...written, dataDir, folders: [...folders.values()], pageCache };
}

/** By this process and the programs it has run; what came from the page cache is not counted. NaN outside Linux. */
async function bytesReadFromDisk(): Promise<number> {
  return Number(/^read_bytes: (\d+)/m.exec(await readFile("/proc/self/io", "utf8").catch(() => ""))?.[1]);
}
