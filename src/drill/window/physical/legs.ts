import { type Backup, lastByteOf } from "../../../backup/catalogue.ts";
import type { Micros } from "../../../core/time.ts";
import type { Era } from "../../../recovery/physical/plan/eras.ts";
import type { WalLoss } from "../../../state/window-ledger.ts";
import { historyName, timelineOf } from "../../../wal/names.ts";
import type { Route } from "../../../wal/route.ts";
import type { Member } from "./members.ts";

/** One backup, replayed until it meets the next, or to the end of its timeline, or as far as damaged WAL lets it. */
export interface Leg {
  /** Names it in the ledger. `course` is the same without regard to damage. */
  key: string;
  course: string;
  member: Member;
  next: Member | null;
  route: Route;
  /** The segments that it needs from the archive, damaged or not. */
  first: number;
  last: number;
  /** The known damage among them, in order. Replay gets as far as the `cut`, which is the first. */
  damage: DamagedSegment[];
  cut: DamagedSegment | null;
}

export interface DamagedSegment {
  name: string;
  loss: WalLoss;
  segment: number;
}

/** A backup on an era's line, and the times for which it is the newest. */
export interface Turn {
  member: Member;
  from: Micros;
  to: Micros;
}

export type WalLosses = readonly [name: string, loss: WalLoss][];

/** `line` is in the order of the WAL, which holds where a clock says otherwise. */
export function turnsOf(line: readonly { member: Member; from: Micros }[]): Turn[] {
  let latest = 0;
  const starts = line.map(({ from }) => {
    latest = Math.max(latest, from);
    return latest;
  });
  return line.map(({ member }, at) => ({
    member,
    from: starts[at] as Micros,
    to: starts[at + 1] ?? Number.POSITIVE_INFINITY,
  }));
}

/** Whether any of the era's times from `start` on are its own. */
export function isNeeded({ from, to }: Pick<Turn, "from" | "to">, era: Era, start: Micros): boolean {
  const isOver = era.until !== Number.POSITIVE_INFINITY && (era.lastRecordAt ?? era.until) < start;
  return !isOver && to > Math.max(start, era.from) && from < era.until;
}

/** A backup that ended after the archive's last segment cannot be met yet. */
export function isArchived({ backup }: Member, route: Route): boolean {
  return route.geometry.segmentAt(lastByteOf(backup)) <= route.last;
}

export function legOf(member: Member, next: Member | null, route: Route, losses: WalLosses): Leg {
  const { geometry } = route;
  const first = firstArchived(member.backup, route);
  const last = next ? geometry.segmentAt(lastByteOf(next.backup)) : route.last;
  const damage = losses.flatMap(([name, loss]) => {
    const segment = geometry.numberOf(loss.file);
    // The file after a timeline's last can be one that has gone missing.
    const isOnWay = route.nameAt(segment) === loss.file && segment >= first && segment <= (next ? last : last + 1);
    const at = loss.lastLsn === null ? null : BigInt(loss.lastLsn);
    const isBefore = at !== null && at > geometry.startOf(segment) && at < member.backup.startLsn;
    const isAfter = at !== null && typeof next?.backup.endLsn === "bigint" && at >= next.backup.endLsn;
    return isOnWay && !isBefore && !isAfter ? [{ name, loss, segment }] : [];
  });
  const [cut = null] = damage.sort((a, b) => a.segment - b.segment);
  const course = `${member.id} to ${next?.id ?? `the end of timeline ${route.timeline}`}`;
  const key = cut ? `${member.id} to ${cut.name} at ${cut.loss.lastLsn}` : course;
  return { key, course, member, next, route, first, last, damage, cut };
}

/** The segments that a backup may have brought with it need not be in the archive. */
function firstArchived(backup: Backup, route: Route): number {
  const { geometry } = route;
  const start = geometry.segmentAt(backup.startLsn);
  if (backup.bundlesWal === false) return start;
  if (backup.endLsn === null) return Math.max(start, route.spans.find(({ last }) => last >= start)?.first ?? start);
  let first = start;
  for (let segment = start; segment <= geometry.segmentAt(backup.endLsn - 1n); segment++)
    if (route.firstAbsent(segment) === segment) first = segment + 1;
  return first;
}

/** The last segment that a leg's replay reads. */
export function lastSound({ cut, last }: Leg): number {
  return cut ? cut.segment - 1 : last;
}

/** The listed files of a leg up to segment `last`, with the history files that lead through them. */
export function filesOf({ route, first, member }: Leg, last: number): string[] {
  const segments = route.spans.flatMap((span) =>
    [...route.files(Math.max(first, span.first), Math.min(last, span.last))].map(({ listedAs }) => listedAs),
  );
  const timelines = new Set(segments.map(timelineOf).filter((timeline) => timeline !== member.backup.timeline));
  return [...[...timelines].map(historyName).filter((name) => route.index.names.has(name)), ...segments];
}

/** The backups that a leg's proof restores. */
export function backupsOf({ member, next, cut }: Leg): Member[] {
  return next && !cut ? [member, next] : [member];
}
