import type { DamagedBackup } from "../../backup/catalogue.ts";
import { DamagedFile } from "../../backup/damage.ts";
import { inParallel } from "../../core/parallel.ts";
import { isShrinking } from "../../storage/measure.ts";
import { AbsentFile, type Storage } from "../../storage/storage.ts";
import {
  addManifestFacts,
  type BasebackupRepository,
  type DescribedBackup,
  describe,
  guessTakenAt,
  manifestOf,
} from "./describe.ts";
import type { BackupCandidate } from "./discover.ts";
import { bundlesWal } from "./own-wal.ts";
import { isJustBegun, isUnfinished } from "./unfinished.ts";

/** Manifests are read in full, newest first, up to this much; older backups then go without their sizes. */
const MANIFEST_BUDGET_BYTES = 32 * 1024 * 1024;

export interface Survey {
  /** Oldest first. */
  stored: DescribedBackup[];
  damaged: DamagedBackup[];
  /** The labels of backups that pg_basebackup is still writing. */
  unfinished: string[];
  /** Tars that do not begin as a base backup does. */
  unrelated: string[];
}

/** Sorts what looks like a backup into the usable, the damaged and the unfinished. */
export async function survey(
  repository: BasebackupRepository,
  candidates: BackupCandidate[],
  signal: AbortSignal,
): Promise<Survey> {
  const { storage } = repository;
  const result: Survey = { stored: [], damaged: [], unfinished: [], unrelated: [] };
  const manifestsAreUsual = candidates.some((candidate) => manifestOf(candidate) !== null);
  const noteDamage = async (candidate: BackupCandidate, error: unknown): Promise<void> => {
    // Retention is removing it, so it is no longer part of the repository.
    if (error instanceof AbsentFile && !(await stillExists(storage, candidate, signal))) return;
    if (!(error instanceof DamagedFile)) throw error;
    const takenAt = await guessTakenAt(storage, candidate, signal);
    // Undated damage would count against the newest backup, so make sure that it is not an old one on its way out.
    if (takenAt === null && candidate.format === "plain" && (await isShrinking(storage, candidate.path, signal)))
      return;
    result.damaged.push({ label: candidate.label, problem: error.problem, takenAt });
  };

  const described: DescribedBackup[] = [];
  const failures = new Map<BackupCandidate, unknown>();
  await inParallel(candidates, 8, signal, async (candidate) => {
    try {
      const stored = await describe(repository, candidate, signal);
      if (!stored) result.unrelated.push(candidate.label);
      else if (await isUnfinished(storage, stored, manifestsAreUsual, signal)) result.unfinished.push(candidate.label);
      else described.push(stored);
    } catch (error) {
      signal.throwIfAborted();
      failures.set(candidate, error);
    }
  });
  // The server archives a .backup file only for a backup that finished.
  const aNewerOneFinished = [...(repository.wal?.histories.keys() ?? [])].some((segment) =>
    described.every(({ backup }) => backup.startSegment < segment),
  );
  for (const [candidate, error] of failures) {
    const isExcused =
      error instanceof DamagedFile && !aNewerOneFinished && (await isJustBegun(storage, candidate, signal));
    if (isExcused) result.unfinished.push(candidate.label);
    else await noteDamage(candidate, error);
  }

  let budget = MANIFEST_BUDGET_BYTES;
  for (const stored of withoutAliases(described).sort(newestFirst)) {
    try {
      const manifest = manifestOf(stored.candidate);
      if (manifest !== null && (budget > 0 || stored.backup.endLsn === null)) {
        budget -= (await storage.stat(manifest, signal))?.size ?? 0;
        await addManifestFacts(storage, stored, signal);
      }
      result.stored.unshift(stored);
    } catch (error) {
      await noteDamage(stored.candidate, error);
    }
  }
  await inParallel(result.stored, 8, signal, async (stored, laneSignal) => {
    stored.backup.bundlesWal = await bundlesWal(repository, stored, laneSignal);
  });
  return result;
}

export async function stillExists(storage: Storage, candidate: BackupCandidate, signal: AbortSignal): Promise<boolean> {
  if (candidate.format === "single") return (await storage.stat(candidate.path, signal)) !== null;
  return ((await storage.list(candidate.path, signal))?.length ?? 0) >= candidate.names.length;
}

function newestFirst({ backup: a }: DescribedBackup, { backup: b }: DescribedBackup): number {
  return b.startedBy - a.startedBy || Number(b.startLsn - a.startLsn);
}

/** Drops a link such as `latest` that leads to a backup already listed under its own name. */
function withoutAliases(all: DescribedBackup[]): DescribedBackup[] {
  const isAlias = ({ candidate, backup }: DescribedBackup): boolean =>
    candidate.isLink &&
    all.some(
      (other) =>
        !other.candidate.isLink &&
        other.backup.startLsn === backup.startLsn &&
        other.backup.startedBy === backup.startedBy,
    );
  return all.filter((stored) => !isAlias(stored));
}
