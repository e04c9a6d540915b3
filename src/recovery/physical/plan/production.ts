import { DrillError } from "../../../core/errors.ts";
import type { Lsn } from "../../../core/lsn.ts";
import { formatTime, type Micros } from "../../../core/time.ts";
import { ColdObject } from "../../../storage/storage.ts";
import type { Route } from "../../../wal/route.ts";
import {
  descendsFrom,
  holdsEveryCommit,
  isBackedUpSince,
  partingOf,
  productionOf,
  type TimelineFacts,
} from "./timeline-table.ts";

/**
 * The timelines that may be production, oldest first: just one, or several in conflict. Each new one is held against
 * those still standing, so one that was replaced long ago has no say.
 */
export function contenders(all: readonly TimelineFacts[]): TimelineFacts[] {
  let standing: TimelineFacts[] = [];
  // One that production has gone back behind must not stand in for it, even with the same commits.
  const vouchedAt = all.findLastIndex(({ isVouchedFor }) => isVouchedFor);
  for (const younger of all.filter(({ isVouchedFor }, at) => isVouchedFor || at > vouchedAt)) {
    if (standing.some((older) => productionOf(older, younger) === older)) continue;
    if (standing.some((older) => standsInFor(older, younger))) continue;
    standing = [...standing.filter((older) => productionOf(older, younger) === null), younger];
  }
  return standing;
}

/**
 * Where two timelines have the very same commits, either gives production's data. The older is then replayed if it has
 * the newer backup, or if the younger has archived only its history file and so cannot be.
 */
function standsInFor(older: TimelineFacts, younger: TimelineFacts): boolean {
  if (younger.backups.length > 0 || !holdsEveryCommit(younger, older) || !holdsEveryCommit(older, younger))
    return false;
  // What the older lacks of the younger's beginning is then counted against production, like any WAL still to come.
  if (younger.isVouchedFor) return !younger.hasWal;
  if (younger.hasWal) return isBackedUpSince(older, younger);
  const begins = younger.route.lineage.at(-1)?.begins ?? 0n;
  return partingOf(younger, older) < begins || older.route.last >= older.route.geometry.segmentAt(begins - 1n);
}

export function productionNow(timelines: readonly TimelineFacts[]): TimelineFacts {
  return onlyOne(contenders(timelines));
}

export function productionAt(timelines: readonly TimelineFacts[], time: Micros): TimelineFacts {
  const existed = timelines.filter(({ began }) => began !== null && began <= time);
  const [today, ...rivalsToday] = contenders(timelines) as [TimelineFacts, ...TimelineFacts[]];
  const then = contenders(existed);
  if (rivalsToday.length > 0 || (then.length === 1 && then[0]?.lastCommit?.isOwn)) return onlyOne(then);
  // Where commits leave it open, hindsight settles it: production is what today's went on from.
  const ancestor = existed.findLast((facts) => isOnLineOf(today, facts));
  const isCarriedOn = (rival: TimelineFacts): boolean =>
    rival === ancestor || partingOf(today, ancestor ?? rival) > partingOf(rival, ancestor ?? rival);
  return ancestor && then.every(isCarriedOn) ? ancestor : onlyOne(then);
}

function isOnLineOf({ route }: TimelineFacts, ancestor: TimelineFacts): boolean {
  return route.lineage.some(({ timeline }) => timeline === ancestor.timeline);
}

/** `timeline:` outlives its reason. After the next failover it would lose every commit since, without a word. */
export function refuseOutdatedPin(timelines: readonly TimelineFacts[], pinned: TimelineFacts): void {
  const own = pinned.timeline;
  for (const later of timelines.filter(({ timeline }) => timeline > own).toReversed()) {
    const hint = `If production has moved on, remove timeline: from the drill file, or set it to ${later.timeline}. If timeline ${later.timeline} was a test, move its files out of the archive, or give a target of lsn: or xid:.`;
    const hiding = ({ code, message }: DrillError): DrillError =>
      new DrillError(code, `${message} That hides whether production has left timeline ${own}.`, hint);
    // Whatever its lost history said, it cannot have a commit that was made after it began.
    const mayHoldAll = (pinned.lastCommit?.time ?? 0) <= (later.began ?? Number.POSITIVE_INFINITY);
    if (later.historyFault && later.hasWal && mayHoldAll) throw hiding(later.historyFault);
    if (!isOnLineOf(later, pinned) || !holdsEveryCommit(later, { ...pinned, hidden: null })) continue;
    const { lastCommit, hidden } = later;
    if (lastCommit && lastCommit.lsn >= partingOf(later, pinned)) {
      const fault = holdsEveryCommit(later, pinned) ? undefined : pinned.hidden?.fault;
      if (fault && fault.code !== "wal-gap") throw hiding(fault);
      const message = `The drill file says timeline: ${own}, but timeline ${later.timeline} has all of its archived commits and more, up to ${formatTime(lastCommit.time)}.`;
      throw new DrillError("timeline-conflict", message, hint);
    }
    if (hidden) throw hiding(hidden.fault);
  }
}

/** Nor may it overrule production itself. */
export function refusePinAgainstLive(pinned: number | undefined, live: number | undefined): void {
  if (pinned === undefined || live === undefined || pinned === live) return;
  throw new DrillError(
    "timeline-conflict",
    `The drill file says timeline: ${pinned}, but production is on timeline ${live}.`,
    `Remove timeline: from the drill file, or set it to ${live}. pgrehearse restore would follow it.`,
  );
}

/** After a failover, a timeline's last records are in its successor's first segment. Null if that is not needed. */
export function successorAfter(
  timelines: readonly TimelineFacts[],
  current: TimelineFacts,
  time: Micros,
): { route: Route; forkedAt: Lsn } | null {
  if ((current.lastCommit?.time ?? 0) > time) return null;
  const takesOverAll = (later: TimelineFacts): boolean =>
    holdsEveryCommit(later, current) && current.backups.every((each) => descendsFrom(later.route.lineage, each));
  const [successor] = [...contenders(timelines), ...timelines.toReversed()]
    .filter((later) => (later.began ?? 0) > time && later.hasWal && takesOverAll(later))
    .map((later) => ({ route: later.route, forkedAt: partingOf(later, current) }))
    .sort((a, b) => Number(b.forkedAt - a.forkedAt));
  // Its own WAL may go further than any successor took over.
  return successor && current.route.last <= current.route.geometry.segmentAt(successor.forkedAt) ? successor : null;
}

function onlyOne(standing: TimelineFacts[]): TimelineFacts {
  const [first] = standing;
  if (first && standing.length === 1) return first;
  const hint = standing.some(({ isVouchedFor }) => isVouchedFor)
    ? `Production has since gone back behind that time, so it cannot tell. Find out which was production then, and name it in the drill file for this target, as in timeline: ${first?.timeline}.`
    : `Find out which is production, and name it in the drill file, as in timeline: ${first?.timeline}; or set production: there, and each drill asks it. Then take a new base backup, and keep other servers from archiving here.`;
  // Without a history, inherited commits look like a timeline's own, and a promoted standby's leftovers like damage.
  const faults = [...standing.map(({ historyFault }) => historyFault), ...standing.map(({ hidden }) => hidden?.fault)];
  const cold = [...faults, ...standing.map(({ coldBeginning }) => coldBeginning)].find(
    (each) => each instanceof ColdObject,
  );
  if (cold) {
    const remedy = `Name production's timeline in the drill file, as in timeline: ${standing.at(-1)?.timeline}, or thaw it. ${cold.hint}`;
    throw new DrillError(cold.code, `${cold.message} That hides which timeline is production.`, remedy);
  }
  const fault = faults.find(Boolean);
  if (fault) throw new DrillError(fault.code, `${fault.message} That hides which timeline is production.`, hint);
  const message = `The archive has more than one timeline, and nothing shows which is production: ${standing.map(describe).join("; ")}.`;
  throw new DrillError("timeline-conflict", message, hint);
}

function describe({ timeline, began, lastCommit }: TimelineFacts): string {
  const commits = lastCommit?.isOwn ? `last committed at ${formatTime(lastCommit.time)}` : "has no commit of its own";
  return `timeline ${timeline} ${commits}${began ? `, and began at ${formatTime(began)}` : ""}`;
}
