import type { Backup, DamagedBackup } from "../../../backup/catalogue.ts";
import { DrillError, UsageError } from "../../../core/errors.ts";
import { formatLsn, type Lsn } from "../../../core/lsn.ts";
import { nearest } from "../../../core/nearest.ts";
import { formatTime, type Micros, ONE_SECOND } from "../../../core/time.ts";
import type { PhysicalRepository } from "./repository.ts";
import { firstTime } from "./succession.ts";
import { routeFrom } from "./timelines.ts";

/** The backups that a run may use, newest first: all, or the one that `--backup` names. */
export function candidates(repository: PhysicalRepository, label?: string): [Backup, ...Backup[]] {
  const { backups, catalogue } = repository;
  const [newest, ...older] = backups.filter((backup) => backup.label === (label ?? backup.label));
  if (newest) return [newest, ...older];
  const damaged = catalogue.damaged.find((backup) => backup.label === (label ?? backup.label));
  if (damaged) throw damagedBackup(damaged, backups[0]);
  if (label !== undefined && backups.length > 0) {
    throw new UsageError(
      `--backup: there is no backup "${label}"; the nearest is "${nearest(
        label,
        backups.map((backup) => backup.label),
      )}"`,
    );
  }
  throw new DrillError(
    "no-backup",
    "The repository holds no finished backup.",
    "Check the source's location, and that the backup job runs.",
  );
}

export function damagedBackup({ label, problem }: DamagedBackup, older: Backup | undefined): DrillError {
  return new DrillError("backup-damaged", `The backup ${label} is damaged: ${problem}`, olderBackupHint(older));
}

/** `failed` is the backup that could not be restored, if it could be described. */
export function olderBackupHint(older: Backup | undefined, failed?: Backup): string {
  const unless = failed && failed.kind !== "full" ? ", unless the two share the damaged file" : "";
  const alternative =
    older && ` The older backup ${older.label} may serve meanwhile${unless}: try --backup ${older.label}.`;
  return `Take a new base backup now.${alternative ?? ""}`;
}

export function targetBeforeBackup(what: string, oldest: Backup): DrillError {
  const ended =
    oldest.endedBy === null ? `started by ${formatTime(oldest.startedBy)}` : `ended by ${formatTime(oldest.endedBy)}`;
  const position = oldest.endLsn === null ? "" : ` at ${formatLsn(oldest.endLsn)}`;
  return new DrillError(
    "target-before-backup",
    `No backup finished before ${what}: ${oldest.label} ${ended}${position}.`,
    "Choose a later target, or keep backups for longer. pgrehearse backups shows what can be recovered.",
  );
}

/**
 * The newest backup that certainly ended by that time. Failing that, one that certainly started by then and whose end
 * is known only roughly: replay then proves from the WAL that the target lies after its end, or fails.
 */
export async function backupBeforeTime(
  repository: PhysicalRepository,
  backups: readonly Backup[],
  time: Micros,
): Promise<Backup | undefined> {
  const started = backups.filter(({ startedBy }) => startedBy <= time);
  for (const backup of started) {
    const endedBy = await certainEnd(repository, backup);
    if (endedBy !== null && endedBy <= time) return backup;
  }
  return started.findLast(({ endedBy }) => endedBy === null || endedBy - ONE_SECOND <= time);
}

/** A backup from a standby records no time for its end; the first record after it bounds that. */
export async function certainEnd(repository: PhysicalRepository, backup: Backup): Promise<Micros | null> {
  if (backup.endedBy !== null || backup.endLsn === null) return backup.endedBy;
  return firstTime(repository, await routeFrom(repository, backup), backup.endLsn, () => true);
}

export function backupBeforeLsn(backups: readonly Backup[], lsn: Lsn): Backup | undefined {
  return (
    backups.find(({ endLsn }) => endLsn !== null && endLsn <= lsn) ??
    backups.findLast(({ endLsn, startLsn }) => endLsn === null && startLsn < lsn)
  );
}
