import { basename } from "node:path";
import { inParallel } from "../../core/parallel.ts";
import { type Storage, within } from "../../storage/storage.ts";

export type Holding = "pgbackrest" | "barman" | "wal-g" | "basebackup" | "wal";

/** A folder that holds something known, relative to where the search began. */
export interface Find {
  path: string;
  holds: Holding;
}

const MAX_DEPTH = 4;
/** A repository has few folders above its backups, so a wider level is something else, such as media. */
const MAX_FOLDERS = 2000;
const BACKUP_FILE = /^(backup_label$|base\.(tar|tgz))/;
const SEGMENT = /^[0-9A-F]{24}($|\.)/;

/** Looks for repositories, backups and WAL archives at and below a storage's root, nearest first. */
export async function explore(storage: Storage, signal: AbortSignal): Promise<Find[]> {
  const finds: Find[] = [];
  let level = [""];
  for (let depth = 0; depth <= MAX_DEPTH && level.length > 0; depth++) {
    const below: string[] = [];
    await inParallel(level.slice(0, MAX_FOLDERS), 8, signal, async (path) => {
      // A neighbouring folder that this user may not read is no reason to give up.
      const entries = (await storage.list(path, signal).catch((error) => (path ? [] : Promise.reject(error)))) ?? [];
      const names = entries.map((entry) => basename(entry.path));
      const whole = await wholeOf(storage, path, names, signal);
      if (whole) return void finds.push({ path, holds: whole });
      if (names.includes("PG_VERSION")) return;
      if (names.some((name) => SEGMENT.test(name))) finds.push({ path, holds: "wal" });
      for (const entry of entries)
        if (entry.kind !== "file" && !/(^|\/)[.@#][^/]*$/.test(entry.path)) below.push(entry.path);
    });
    level = below.sort();
  }
  signal.throwIfAborted();
  return finds.sort((a, b) => a.path.localeCompare(b.path));
}

/** What a folder is, if nothing below it needs a look of its own. */
async function wholeOf(storage: Storage, path: string, names: string[], signal: AbortSignal): Promise<Holding | null> {
  if (names.some((name) => BACKUP_FILE.test(name))) return "basebackup";
  if (names.includes("basebackups_005")) return "wal-g";
  if (names.includes("base") && names.includes("wals")) {
    const ids = (await storage.list(within(path, "base"), signal)) ?? [];
    const wals = (await storage.list(within(path, "wals"), signal)) ?? [];
    const isFlat = wals.some((entry) => SEGMENT.test(basename(entry.path)));
    if (!isFlat && ids.some((entry) => /\/\d{8}T\d{6}$/.test(entry.path))) return "barman";
  }
  return names.includes("backup.info") && /(^|\/)backup\/[^/]+$/.test(`${storage.location}/${path}`.replace(/\/$/, ""))
    ? "pgbackrest"
    : null;
}
