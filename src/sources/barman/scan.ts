import { posix } from "node:path";
import type { DamagedBackup } from "../../backup/catalogue.ts";
import { readSmallFile } from "../../backup/small-file.ts";
import { DrillError } from "../../core/errors.ts";
import { inParallel } from "../../core/parallel.ts";
import type { Micros } from "../../core/time.ts";
import { MalformedData } from "../../formats/malformed.ts";
import { sizeBelow } from "../../storage/measure.ts";
import { AbsentFile, type Storage } from "../../storage/storage.ts";
import { type BackupInfo, parseInfo } from "./info.ts";

const BACKUP_ID = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)$/;

export interface StoredBackup extends BackupInfo {
  infoPath: string;
}

export interface Survey {
  /** Oldest first. */
  stored: StoredBackup[];
  damaged: DamagedBackup[];
  /** Each with the reason, such as "20270102T110900 (FAILED)". */
  leftOut: string[];
}

/** Reads every backup.info: in meta/ since Barman 3.13.2, and beside the data before that and in barman-cloud. */
export async function survey(storage: Storage, signal: AbortSignal): Promise<Survey> {
  const [top, folders, meta] = await Promise.all(["", "base", "meta"].map((path) => namesIn(storage, path, signal)));
  if (!top?.includes("wals") && !top?.includes("base")) await refuseWrongFolder(storage, top, signal);
  const inMeta = (meta ?? []).map((name) => name.replace(/-backup\.info$/, ""));
  const ids = [...new Set([...(folders ?? []), ...inMeta])].filter((id) => BACKUP_ID.test(id));
  const found: Survey = { stored: [], damaged: [], leftOut: [] };
  await inParallel(ids, 16, signal, async (id, laneSignal) => {
    const infoPath = inMeta.includes(id) ? `meta/${id}-backup.info` : `base/${id}/backup.info`;
    const damaged = (problem: string): unknown => found.damaged.push({ label: id, problem, takenAt: null });
    try {
      const info = parseInfo(id, String(await readSmallFile(storage, infoPath, laneSignal)));
      if (typeof info === "string") return void found.leftOut.push(`${id} (${info})`);
      // Older versions of barman-cloud record no size.
      info.backup.storedBytes ??= await sizeBelow(storage, `base/${id}`, laneSignal);
      found.stored.push({ ...info, infoPath });
    } catch (error) {
      if (error instanceof MalformedData) damaged(`${infoPath} cannot be read: ${error.message}.`);
      else if (!(error instanceof AbsentFile)) throw error;
      // A server writes it before the data, but barman-cloud-backup may write it only at the end.
      else if (await storage.list(`base/${id}/data`, laneSignal)) damaged("its backup.info is missing.");
      else found.leftOut.push(`${id} (no backup.info)`);
    }
  });
  found.stored.sort((a, b) => a.backup.startedBy - b.backup.startedBy);
  for (const each of found.damaged) each.takenAt = guessTakenAt(each.label, found.stored);
  return found;
}

async function namesIn(storage: Storage, folder: string, signal: AbortSignal): Promise<string[] | undefined> {
  return (await storage.list(folder, signal))?.map(({ path }) => posix.basename(path));
}

/** An empty folder or prefix is a repository with no backup yet. The one above a server's is a likely slip. */
async function refuseWrongFolder(storage: Storage, names: string[] | undefined, signal: AbortSignal): Promise<void> {
  const { location } = storage;
  if (!names && !storage.remote) {
    const hint = "Check source.path, and that the repository is mounted.";
    throw new DrillError("source-unavailable", `There is no folder ${location}.`, hint);
  }
  for (const name of (names ?? []).filter((each) => !/^(?:\.|lost\+found$)/.test(each)).slice(0, 20)) {
    if (!(await namesIn(storage, name, signal))?.some((inner) => inner === "base" || inner === "wals")) continue;
    throw new DrillError(
      "source-unavailable",
      `${location} holds Barman servers, and is not one itself.`,
      `Add the server's name to source.path, as in ${location.replace(/\/$/, "")}/${name}.`,
    );
  }
}

/** An id is the start by Barman's own wall clock, whose zone only another backup can tell. */
function guessTakenAt(id: string, stored: StoredBackup[]): Micros | null {
  const clock = (label: string): Micros => Date.parse(label.replace(BACKUP_ID, "$1-$2-$3T$4:$5:$6Z")) * 1000;
  const near = (stored.findLast(({ backup }) => backup.label < id) ?? stored[0])?.backup;
  return (near && near.startedBy + clock(id) - clock(near.label)) || null;
}
