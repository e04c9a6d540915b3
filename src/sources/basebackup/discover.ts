import { basename } from "node:path";
import { type BackupPart, partAt } from "../../backup/unpack/unpack.ts";
import { DrillError } from "../../core/errors.ts";
import { inParallel } from "../../core/parallel.ts";
import { ANY_SUFFIX } from "../../formats/compression/detect.ts";
import { type Storage, type StorageEntry, within } from "../../storage/storage.ts";
import { NOT_OURS } from "../shared/left-out.ts";

/** Enough for a layout such as `2027/01/02`. */
const MAX_DEPTH = 3;
const TAR_ENDING = `(?:\\.tar${ANY_SUFFIX}?|\\.tgz)$`;
const TAR = new RegExp(TAR_ENDING);
const BACKUP_TAR = new RegExp(`^(base|pg_wal|\\d{4,10})${TAR_ENDING}`);
const DATA_DIRECTORY = /^(?:backup_label|backup_manifest(?:\.tmp)?|PG_VERSION|pg_xact|pg_tblspc|pg_multixact)$/;

/** Something that looks like the output of one pg_basebackup. */
export interface BackupCandidate {
  label: string;
  /** `single` is one tar written by `pg_basebackup -D -`, with any manifest inside it. */
  format: "plain" | "tar" | "single";
  /** Its folder, or its one file. */
  path: string;
  /** What its folder held when it was found. */
  names: string[];
  tars: BackupPart[];
  isLink: boolean;
}

/** Finds the backups at or below the storage's root. `skip` is the WAL archive's location, which may lie among them. */
export async function discover(
  storage: Storage,
  skip: string | undefined,
  signal: AbortSignal,
  onEmptyFolder?: (path: string) => void,
): Promise<BackupCandidate[]> {
  const found: BackupCandidate[] = [];
  const search = async (folder: StorageEntry, entries: StorageEntry[], depth: number): Promise<void> => {
    if (depth > 0 && folder.kind === "folder" && entries.length === 0) onEmptyFolder?.(folder.path);
    const candidate = recognise(folder.path || basename(storage.location), folder, entries);
    const visible = entries.filter((entry) => !NOT_OURS.test(basename(entry.path)));
    const isBackup = candidate !== null && (depth > 0 || candidate.format === "tar" || isDataDirectory(candidate));
    if (isBackup) return void found.push(candidate);
    await inParallel(visible, 8, signal, async (entry) => {
      if (entry.kind !== "folder" && TAR.test(entry.path)) return void found.push(singleTar(entry));
      if (entry.kind === "file" || depth === MAX_DEPTH || within(storage.location, entry.path) === skip) return;
      await search(entry, (await storage.list(entry.path, signal)) ?? [], depth + 1);
    });
  };
  const top = await storage.list("", signal);
  if (top === null && !storage.remote) {
    const hint = "Check that source.backups names a folder, and that the repository is mounted.";
    throw new DrillError("source-unavailable", `There is no folder ${storage.location}.`, hint);
  }
  await search({ path: "", kind: "folder" }, top ?? [], 0);
  return found.sort((a, b) => a.label.localeCompare(b.label));
}

export function isTarName(path: string): boolean {
  return TAR.test(path);
}

/** For a drill that names one tar. A base.tar is only part of a backup if the rest lies beside it. */
export async function findTar(storage: Storage, name: string, signal: AbortSignal): Promise<BackupCandidate> {
  if ((await storage.stat(name, signal)) === null) {
    const hint = "Check source.backups, and that the repository is mounted.";
    throw new DrillError("source-unavailable", `There is no file ${within(storage.location, name)}.`, hint);
  }
  const beside = name.startsWith("base.") ? await storage.list("", signal) : null;
  const whole = beside && recognise(basename(storage.location), { path: "", kind: "folder" }, beside);
  const isPart =
    whole?.tars.some(({ path }) => path === name) && (whole.tars.length > 1 || whole.names.includes("backup_manifest"));
  return whole && isPart ? whole : singleTar({ path: name, kind: "file" });
}

function singleTar({ path, kind }: StorageEntry): BackupCandidate {
  return { label: path, format: "single", path, names: [], tars: [{ path, into: "" }], isLink: kind === "link" };
}

function recognise(label: string, folder: StorageEntry, entries: StorageEntry[]): BackupCandidate | null {
  const names = entries.map((entry) => basename(entry.path)).sort();
  const tars = new Map<string, BackupPart>();
  for (const name of names) {
    const part = BACKUP_TAR.exec(name)?.[1];
    if (part === undefined) continue;
    const tar = partAt(within(folder.path, name), part);
    // Sorted, so `base.tar` wins over a `base.tar.gz` that is still being made from it.
    if (!tars.has(tar.into)) tars.set(tar.into, tar);
  }
  const isMarked = names.some((name) => DATA_DIRECTORY.test(name));
  // Numbered tars alone may be whole backups named by their dates.
  if (!isMarked && !tars.has("") && !tars.has("pg_wal")) return null;
  const format = tars.size > 0 && !names.includes("PG_VERSION") ? "tar" : "plain";
  return { label, format, path: folder.path, names, tars: [...tars.values()], isLink: folder.kind === "link" };
}

/** One stray file beside the backups must not make their folder look like a backup itself. */
function isDataDirectory({ names }: BackupCandidate): boolean {
  return names.filter((name) => DATA_DIRECTORY.test(name)).length > 1 || names.length === 1;
}
