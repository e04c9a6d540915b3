import { DrillError } from "../core/errors.ts";
import { formatTime, type Micros, ONE_SECOND } from "../core/time.ts";
import { count, formatAge } from "../core/units.ts";
import { CLOCK_SLACK } from "../wal/clock.ts";
import type { Route } from "../wal/route.ts";
import type { Production } from "./answer.ts";

/** Barman's incoming folder and a synced mirror are behind the archiver by design. */
const USUAL_GRACE_MS = 15 * 60_000;
/** A working archiver takes a finished segment within seconds, and tries a failed one again each minute. */
const STUCK_AFTER: Micros = 5 * 60e6;

/** A checkpoint keeps whole seconds, and reads the clock a moment before its position. */
const CHECKPOINT_SLACK: Micros = 10e6;

type Witness = Pick<Production, "archiver" | "checkpoint" | "askedAt" | "flushedLsn">;
type Naming = Pick<Route, "geometry" | "nameAt">;

/** Where the repository's WAL ends, on production's timeline. */
export interface ArchiveEnd {
  route: Naming;
  /** The first segment that it does not hold whole. */
  firstLacking: number;
  /** It holds the beginning of that one. */
  hasPartial: boolean;
  /** Of its last dated record. */
  time: Micros | null;
  transactionsBehind: number | null;
}

/**
 * The last segment that production has finished and has done with. The status files say so after a crash has reset
 * pg_stat_archiver, and while that names a history file; it says so if they cannot be listed.
 */
export function lastSegmentOwed({ archiver, flushedLsn }: Witness, route: Naming): number {
  const { geometry } = route;
  const finished = geometry.segmentAt(flushedLsn) - 1;
  if (!archiver.isOn) return finished;
  if (!archiver.waiting) return Math.min(finished, segmentNamed(archiver.lastArchived?.name, route) ?? -1);
  const { oldest } = archiver.waiting;
  return oldest ? Math.min(finished, geometry.numberOf(oldest.name) - 1) : finished;
}

/** Null for a file that is no segment of this route. */
function segmentNamed(name: string | undefined, route: Naming): number | null {
  if (name?.length !== 24) return null;
  const segment = route.geometry.numberOf(name);
  return route.nameAt(segment) === name ? segment : null;
}

/** What production will never send again and the repository lacks, if anything. `rpoMs` is one that the drill sets. */
export function gapAtEnd(production: Witness, end: ArchiveEnd, rpoMs?: number | null): DrillError | null {
  const { archiver, askedAt, flushedLsn } = production;
  const { route, firstLacking } = end;
  const owed = lastSegmentOwed(production, route);
  const lacks = `The archive lacks ${route.nameAt(firstLacking)}`;
  const reach = end.time === null ? "" : ` The last recoverable time is ${formatTime(end.time)}.`;
  if (!archiver.isOn && !archiver.isStreamed) {
    const isBegun = firstLacking <= route.geometry.segmentAt(flushedLsn - 1n);
    if (firstLacking > owed && (!isBegun || (end.hasPartial && !end.transactionsBehind))) return null;
    return new DrillError(
      "wal-gap",
      `${lacks}, and will not get it: production has archive_mode = off, and nothing is streaming its WAL.${reach}`,
      "Switch archiving on in production, or start pg_receivewal. Then take a new base backup.",
    );
  }
  if (firstLacking > owed) return null;
  if (isAnothersEnd(production, end)) {
    return new DrillError(
      "not-production",
      `The archive is a clone's: it reached ${route.nameAt(firstLacking)} at ${formatTime(end.time ?? 0)}, and production had passed that by ${formatTime(production.checkpoint.at)}.`,
      "Point the drill file's source at production's own repository, or point the backup job and archive_command there.",
    );
  }
  const since = lackingSince(production, end);
  if (since === null || askedAt - since <= Math.max(USUAL_GRACE_MS, rpoMs ?? 0) * 1000) return null;
  const through = owed > firstLacking ? ` and all up to ${route.nameAt(owed)}` : "";
  return new DrillError(
    "wal-gap",
    `${lacks}${through}, which production has ${archiver.isOn ? "archived" : "streamed"}. It has been behind for ${formatAge((askedAt - since) / 1000)}.${reach}`,
    `${archiver.isOn ? "Production's archive_command reports success, but" : "What streams production's WAL"} stores it somewhere else or nowhere, or the job that brings it here has stopped. Mend that, copy what is missing from production's pg_wal if it is still there, and take a new base backup.`,
  );
}

/** A busy clone's archive always ends a moment ago, like one that only lags, but at a position that production left earlier. */
function isAnothersEnd({ checkpoint, askedAt }: Witness, { route, firstLacking, time }: ArchiveEnd): boolean {
  if (time === null || route.geometry.segmentAt(checkpoint.redo) <= firstLacking) return false;
  // A date after production's own present only shows that its clock was set back.
  return time > checkpoint.at + CHECKPOINT_SLACK && time <= askedAt + CLOCK_SLACK;
}

/** Since when the first missing segment should have been on its way. */
function lackingSince({ archiver }: Witness, { route, firstLacking, time }: ArchiveEnd): Micros | null {
  const { lastArchived, resetAt, configuredAt, writtenAt, isOn } = archiver;
  const newest = isOn ? segmentNamed(lastArchived?.name, route) : null;
  if (lastArchived && newest === firstLacking) return lastArchived.at;
  // The figures trail the archiver by a moment, and then say nothing of this segment.
  const allArchivedBy = isOn && (newest ?? Infinity) > firstLacking ? (lastArchived?.at ?? resetAt) : null;
  // On a busy server those are always fresh, so the archive's own end must date it. After a quiet spell that is too
  // early, and the segment's file knows better, provided that it went the way by which the earlier ones arrived.
  const isSameWay = time === null || configuredAt <= time;
  const finishedAt = (isSameWay ? writtenAt.get(route.nameAt(firstLacking)) : undefined) ?? time;
  const known = [allArchivedBy, finishedAt].filter((each) => each !== null);
  return known.length > 0 ? Math.min(...known) : null;
}

/**
 * The greatest age of a commit in the segments from `firstLacking` on, if archive_timeout proves one. After a quiet
 * spell the archive's end is old, however young the commits are that it lacks. The timeout counts whole seconds.
 */
export function oldestUnarchived(
  { archiver, flushedLsn }: Witness,
  { route, firstLacking }: ArchiveEnd,
): Micros | null {
  const isCurrent = firstLacking >= route.geometry.segmentAt(flushedLsn);
  return isCurrent && archiver.switchesEvery ? archiver.switchesEvery + ONE_SECOND : null;
}

/** A sentence if the archiver is failing or stuck. Production keeps that WAL, so nothing is lost until production is. */
export function archiverTrouble({ archiver, askedAt }: Witness): string | undefined {
  const { isOn, lastArchived, lastFailed, waiting } = archiver;
  if (!isOn) return undefined;
  const queue = waiting?.oldest
    ? ` It has ${count(waiting.count, "segment")} waiting, from ${waiting.oldest.name}.`
    : "";
  if (lastFailed && lastFailed.at > (lastArchived?.at ?? 0))
    return `Production's archiver is failing: it could not archive ${lastFailed.name} at ${formatTime(lastFailed.at)}.${queue}`;
  const waited = askedAt - (waiting?.oldest?.since ?? askedAt);
  if (waited <= STUCK_AFTER) return undefined;
  return `Production's archiver is ${formatAge(waited / 1000)} behind.${queue}`;
}
