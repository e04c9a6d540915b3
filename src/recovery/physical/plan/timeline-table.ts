import { type Backup, lastByteOf } from "../../../backup/catalogue.ts";
import type { DrillError } from "../../../core/errors.ts";
import type { Lsn } from "../../../core/lsn.ts";
import type { Micros } from "../../../core/time.ts";
import { ColdObject } from "../../../storage/storage.ts";
import { isInFuture } from "../../../wal/clock.ts";
import { type Lineage, timelineAt } from "../../../wal/history.ts";
import type { Route } from "../../../wal/route.ts";

/** What the repository shows of one timeline. */
export interface TimelineFacts {
  timeline: number;
  /** Without a usable history file it has no ancestors, and `historyFault` says why. */
  route: Route;
  historyFault: DrillError | null;
  hasWal: boolean;
  /** Production itself is on it, or on one that descends from it. */
  isVouchedFor?: boolean;
  /** Those that ended on it. */
  backups: Backup[];
  /** The time of its first record, or else of its history file. Null if neither is known. */
  began: Micros | null;
  /** Set if its first record is in cold storage. It may then have begun before `began`. */
  coldBeginning?: DrillError;
  /** The last that can be read on the way to its end. It may be an ancestor's. */
  lastCommit: { time: Micros; lsn: Lsn; isOwn: boolean } | null;
  /** Lost, damaged or cold WAL that may hold later commits: none beyond `lastSegment`, or after `until` if that is known. */
  hidden: { fault: DrillError; lastSegment: number; until: Micros | null } | null;
}

/** Which of two timelines is production; null for a conflict. This is the table in docs/recovery.md, row for row. */
export function productionOf(older: TimelineFacts, younger: TimelineFacts): TimelineFacts | null {
  if (younger.isVouchedFor || holdsEveryCommit(younger, older)) return younger;

  const olderWentOn = older.lastCommit ? isAfter(older.lastCommit.time, younger.began) : false;
  if (olderWentOn === "unknown") return null;
  const hasCommits = younger.lastCommit?.isOwn === true;
  if (!hasCommits && !younger.hidden && olderWentOn) return older;
  const olderHadStopped = !olderWentOn && !younger.coldBeginning && !mayHideCommitAfter(older, younger.began);
  if (hasCommits && olderHadStopped) return younger;

  const isYoungerNewest = hasCommits && isAfter(younger.lastCommit?.time ?? null, older.lastCommit?.time ?? 0);
  if (isYoungerNewest === "unknown") return null;
  const [newest, other] = isYoungerNewest ? [younger, older] : [older, younger];
  if (!isBackedUpSince(newest, younger)) return null;
  // The other may have the newest commit too, in what cannot be read. If that is cold, so may its backups be.
  const mayBeBackedUp = isBackedUpSince(other, younger) || other.hidden?.fault instanceof ColdObject;
  return mayBeBackedUp && mayHideCommitAfter(other, newest.lastCommit?.time ?? 0) ? null : newest;
}

/** Positions settle this, whatever the servers' clocks say. */
export function holdsEveryCommit(holder: TimelineFacts, { route, lastCommit, hidden }: TimelineFacts): boolean {
  const parting = partingOf(holder, { route });
  if (hidden && hidden.lastSegment >= route.geometry.segmentAt(parting)) return false;
  return lastCommit ? lastCommit.lsn < parting : parting > 0n;
}

/** A date in the future shows a wrong clock, which cannot be set against one that seems right. */
function isAfter(time: Micros | null, other: Micros | null): boolean | "unknown" {
  if (time === null || other === null || isInFuture(time) !== isInFuture(other)) return "unknown";
  return time > other;
}

function mayHideCommitAfter({ hidden }: TimelineFacts, time: Micros | null): boolean {
  return hidden !== null && isAfter(hidden.until, time) !== false;
}

export function isBackedUpSince({ backups }: TimelineFacts, younger: TimelineFacts): boolean {
  return backups.some(
    (backup) => backup.timeline === younger.timeline || isAfter(backup.startedBy, younger.began) === true,
  );
}

/** The position up to which two timelines are the same WAL. */
export function partingOf(one: { route: Route }, other: { route: Route }): Lsn {
  const [a, b] = [one.route.lineage, other.route.lineage];
  const forks = [0n, ...[...a, ...b].map(({ begins }) => begins)].sort((x, y) => Number(x - y));
  return forks.find((lsn) => timelineAt(a, lsn) !== timelineAt(b, lsn)) ?? 2n ** 64n;
}

/** Whether the whole backup lies on this lineage, rather than on a branch that it left. */
export function descendsFrom(lineage: Lineage, backup: Backup): boolean {
  const endTimeline = backup.endTimeline ?? backup.timeline;
  return (
    timelineAt(lineage, backup.startLsn) === backup.timeline && timelineAt(lineage, lastByteOf(backup)) === endTimeline
  );
}
