import { existsSync, realpathSync, statSync } from "node:fs";
import { join, posix } from "node:path";
import { setImmediate as yieldToOthers } from "node:timers/promises";
import { readFolder, readLocally } from "../../storage/disk.ts";
import { AbsentFile, type Storage, within } from "../../storage/storage.ts";
import { NOT_OURS } from "../shared/file-names.ts";

/** These mark a backup or a server's own pg_wal, whose segments may be unfinished or recycled. */
const NOT_AN_ARCHIVE = ["PG_VERSION", "backup_label", "backup_manifest", "archive_status"];

/** `isFile` is false for a folder, and for a link that leads nowhere. */
type Visitor = (path: string, isFile: boolean) => void;

/** Visits what an archive holds at any depth, except backups and what the filesystem keeps for itself. */
export function visitArchive(storage: Storage, signal: AbortSignal, visit: Visitor): Promise<void> {
  return storage.remote ? visitBucket(storage, signal, visit) : visitDisk(storage.location, signal, visit);
}

/** `Storage.list` would hold a whole folder in memory, and `walkNames` would trip over lost+found. */
async function visitDisk(root: string, signal: AbortSignal, visit: Visitor): Promise<void> {
  const seen = new Set<string>();
  const folders = [""];
  const visitFolder = async (folder: string): Promise<void> => {
    const place = join(root, folder);
    const real = readLocally(place, () => realpathSync(place));
    const isForeign = folder !== "" && NOT_AN_ARCHIVE.some((name) => existsSync(join(place, name)));
    if (seen.has(real) || isForeign) return;
    seen.add(real);
    for (const page of readFolder(place)) {
      for (const found of page) {
        const path = folder === "" ? found.name : `${folder}/${found.name}`;
        const isLink = found.isSymbolicLink() && !NOT_OURS.test(found.name);
        const target = isLink ? follow(join(root, path)) : found;
        visit(path, target?.isFile() === true);
        if (target?.isDirectory() && isSearched(found.name)) folders.push(path);
      }
      await yieldToOthers();
      signal.throwIfAborted();
    }
  };
  // A folder comes before those in it, so that a file being filed away is seen twice rather than never.
  for (const folder of folders) {
    await visitFolder(folder).catch((error: unknown) => {
      // Retention may have removed a subfolder meanwhile.
      if (folder === "" || !(error instanceof AbsentFile)) throw error;
    });
  }
}

function follow(link: string): ReturnType<typeof statSync> {
  return readLocally(link, () => statSync(link, { throwIfNoEntry: false }));
}

/** Keys come in no fixed order, so those in subfolders wait until it is known which folders are backups. */
async function visitBucket(storage: Storage, signal: AbortSignal, visit: Visitor): Promise<void> {
  const nested = new Map<string, string[]>();
  const foreign = new Set<string>();
  for await (const page of storage.walkNames("", signal)) {
    for (const { path, kind } of page) {
      const parts = path.split("/");
      const marker = parts.findIndex((part) => NOT_AN_ARCHIVE.includes(part));
      if (marker > 0) foreign.add(within(...parts.slice(0, marker)));
      if (parts.length === 1) visit(path, kind === "file");
      else if (kind === "file" && parts.slice(0, -1).every(isSearched)) {
        const folder = posix.dirname(path);
        if (!nested.get(folder)?.push(path)) nested.set(folder, [path]);
      }
    }
  }
  const isForeign = (folder: string): boolean =>
    !/^[./]?$/.test(folder) && (foreign.has(folder) || isForeign(posix.dirname(folder)));
  for (const [folder, paths] of nested) {
    if (isForeign(folder)) continue;
    visit(folder, false);
    for (const path of paths) visit(path, true);
  }
}

function isSearched(folderName: string): boolean {
  return !NOT_OURS.test(folderName) && folderName !== "archive_status";
}
