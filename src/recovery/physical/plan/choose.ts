import { type Backup, type DamagedBackup, lastByteOf } from "../../../backup/catalogue.ts";
import { coldBackupBefore, isCold, mustBeThawed } from "../../../backup/cold.ts";
import { DrillError, UsageError } from "../../../core/errors.ts";
import { formatLsn, type Lsn } from "../../../core/lsn.ts";
import { nearest } from "../../../core/nearest.ts";
import { formatTime, type Micros, ONE_SECOND } from "../../../core/time.ts";
import { CLOCK_SLACK, isInFuture } from "../../../wal/clock.ts";
import { firstTime } from "../../../wal/ending.ts";
import type { WalRecord } from "../../../wal/record.ts";
import type { Route } from "../../../wal/route.ts";
import type { RecoveryPlan } from "../../recovery.ts";
import { ambiguousTime } from "../clock-steps.ts";
import type { PhysicalRepository } from "./repository.ts";
import { standInFor } from "./stand-in.ts";

/** The backups that a run may use, newest first: all, or the one that `--backup` names. */
export function candidates(repository: PhysicalRepository, label?: string): [Backup, ...Backup[]] {
  const { backups, catalogue } = repository;
  const [newest, ...older] = backups.filter((backup) => backup.label === (label ?? backup.label));
  if (newest) return [newest, ...older];
  const named = catalogue.damaged.filter((backup) => backup.label === (label ?? backup.label));
  const damaged = coldBackupBefore(named, Number.POSITIVE_INFINITY) ?? named[0];
  if (damaged) {
    const before = backups.filter(({ startedBy }) => startedBy <= (damaged.takenAt ?? Number.POSITIVE_INFINITY));
    throw damagedBackup(damaged, standInFor(damaged.label, before));
  }
  const stray = repository.whole.backups.find((backup) => backup.label === label);
  if (stray) {
    throw new UsageError(
      `--backup: production's timeline ${repository.liveTimeline} does not descend from ${label}; to test it, set timeline: ${stray.timeline} in a drill file without production:`,
    );
  }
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

export function damagedBackup(backup: DamagedBackup, older: Backup | undefined): DrillError {
  if (isCold(backup)) return mustBeThawed(backup, older?.label);
  const {
    label,
    problem,
    isUnreadable,
    hint = "Read it through a source of type command, which can run whatever opens it.",
  } = backup;
  if (isUnreadable) {
    const meanwhile = older
      ? ` Meanwhile pgrehearse run and restore can use the older one, with --backup ${older.label}.`
      : "";
    return new DrillError("source-unavailable", `The backup ${label} cannot be opened: ${problem}`, hint + meanwhile);
  }
  return new DrillError("backup-damaged", `The backup ${label} is damaged: ${problem}`, olderBackupHint(older));
}

export function olderBackupHint(older: Backup | undefined): string {
  const alternative =
    older &&
    ` The older backup ${older.label} may serve meanwhile: test it with pgrehearse run --backup ${older.label}.`;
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
  route: Route,
  line: readonly Backup[],
  time: Micros,
): Promise<Backup | undefined> {
  const started: Backup[] = [];
  let misdated: Backup | undefined;
  for (const [at, backup] of line.entries()) {
    if (backup.startedBy > time) continue;
    if (await isMisdated(repository, route, backup, line.slice(at + 1))) misdated = backup;
    else started.push(backup);
  }
  if (misdated && started.length === 0)
    throw ambiguousTime(
      time,
      null,
      `${misdated.label}, the only backup before it, is dated before WAL that precedes it`,
    );
  for (const [at, backup] of started.entries()) {
    const endedBy = await certainEnd(repository, route, backup);
    if (endedBy !== null && endedBy <= time) return backup;
    if (backup.endedBy === null && isCutOffFrom(route, started[at + 1], backup)) return backup;
  }
  return started.findLast(({ endedBy }) => endedBy === null || endedBy - ONE_SECOND <= time);
}

/**
 * Whether it was taken on a clock that had been set back. A backup that precedes it in the WAL and bears a later date
 * may only be a lagging standby's, so the WAL at that one's start decides.
 */
async function isMisdated(
  { supply }: PhysicalRepository,
  route: Route,
  backup: Backup,
  before: readonly Backup[],
): Promise<boolean> {
  const isLater = (time: Micros | null): boolean =>
    time !== null && time > (backup.endedBy ?? backup.startedBy) + CLOCK_SLACK && !isInFuture(time);
  const witness = before.find(({ startedBy }) => isLater(startedBy));
  return witness !== undefined && isLater(await firstTime(supply, route, witness.startLsn));
}

/** Behind a hole in the archive an older backup is certain to fail, so one whose end is unknown is the better try. */
function isCutOffFrom(route: Route, older: Backup | undefined, { startLsn }: Backup): boolean {
  const { geometry } = route;
  if (older === undefined) return false;
  const hole = route.firstAbsent(geometry.segmentAt(lastByteOf(older)) + 1);
  return hole <= geometry.segmentAt(startLsn) && hole < route.last;
}

/** A backup from a standby records no time for its end; the first record after it bounds that, or else its files. */
export async function certainEnd({ supply }: PhysicalRepository, route: Route, backup: Backup): Promise<Micros | null> {
  const { endedBy, endLsn, storedAt = null } = backup;
  return endedBy ?? (endLsn === null ? null : await firstTime(supply, route, endLsn)) ?? storedAt;
}

/** Passing on an older backup would hide that the one which should have served is broken. */
export function refuseToSkipDamage(
  { catalogue, backups }: PhysicalRepository,
  chosen: Backup,
  { target, time }: RecoveryPlan,
): void {
  const newest = target.kind === "latest" || target.kind === "immediate";
  const next = newest ? undefined : backups[backups.indexOf(chosen) - 1];
  const limit = time ?? next?.startedBy ?? Number.POSITIVE_INFINITY;
  const skipped = catalogue.damaged.find(({ takenAt }) =>
    takenAt === null ? newest : takenAt >= chosen.startedBy && takenAt <= limit,
  );
  if (skipped) throw damagedBackup(skipped, chosen);
}

/** If the target lies before every usable backup, a damaged one may be the one that should have served. */
export function blameDamaged(error: unknown, { catalogue, backups }: PhysicalRepository, time: Micros | null): unknown {
  if (!(error instanceof DrillError) || error.code !== "target-before-backup") return error;
  const limit = time ?? backups.at(-1)?.startedBy ?? 0;
  const damaged =
    coldBackupBefore(catalogue.damaged, limit) ??
    catalogue.damaged.find(({ takenAt }) => takenAt === null || takenAt - ONE_SECOND <= limit);
  return damaged ? damagedBackup(damaged, undefined) : error;
}

/** The newest backup that certainly ended by that position, or else the oldest that may have. */
export async function backupBeforeLsn(
  { supply, geometry }: PhysicalRepository,
  route: Route,
  line: readonly Backup[],
  lsn: Lsn,
): Promise<Backup | undefined> {
  const started = line.filter(({ startLsn }) => startLsn < lsn);
  for (const [at, backup] of started.entries()) {
    const { startLsn, endLsn, storedAt } = backup;
    if (endLsn === null ? isCutOffFrom(route, started[at + 1], backup) : endLsn <= lsn) return backup;
    if (endLsn !== null || storedAt === undefined) continue;
    // A backup that records no end was over before any record that was written once it had been stored.
    const isAfterIt = (time: Micros, { start }: WalRecord): boolean => time > storedAt && start <= lsn;
    if ((await firstTime(supply, route, startLsn, isAfterIt, geometry.segmentAt(lsn))) !== null) return backup;
  }
  return started.findLast(({ endLsn }) => endLsn === null);
}
