import { type Backup, lastByteOf } from "../../../backup/catalogue.ts";
import type { Lsn } from "../../../core/lsn.ts";
import { inParallel } from "../../../core/parallel.ts";
import { type Micros, ONE_SECOND } from "../../../core/time.ts";
import { ColdObject } from "../../../storage/storage.ts";
import { firstTime, readEnding } from "../../../wal/ending.ts";
import { walCorrupt, walGap } from "../../../wal/faults.ts";
import type { WalSupply } from "../../../wal/fetch.ts";
import { isWalFault } from "../../../wal/follow.ts";
import type { Lineage } from "../../../wal/history.ts";
import { type Geometry, historyName } from "../../../wal/names.ts";
import { Route, type WalIndex } from "../../../wal/route.ts";
import type { TimelineFacts } from "./timeline-table.ts";

const AT_ONCE = 4;

/** The part of a repository that timelines are read from. */
interface ListedWal {
  supply: WalSupply;
  index: WalIndex;
  geometry: Geometry;
  backups: Backup[];
  liveTimeline: number | undefined;
  leftBehind: ReadonlySet<number>;
  lineage(timeline: number): Promise<Lineage | null>;
}

/** When each timeline began and took its last commit, oldest first. Of a lone timeline nothing is read. */
export async function readTimelines(repository: ListedWal): Promise<TimelineFacts[]> {
  const { index, backups, supply, liveTimeline, leftBehind } = repository;
  const ofBackups = backups.flatMap(({ timeline, endTimeline = timeline }) => [timeline, endTimeline]);
  const numbers = [...new Set([...index.timelines, ...ofBackups])].sort((a, b) => a - b);
  const listed = await inParallel(numbers, AT_ONCE, supply.signal, (timeline) => fromListing(repository, timeline));
  const live = listed.find(({ timeline }) => timeline === liveTimeline);
  const onLine = listed.filter(({ timeline }) => !live || isAncestorOf(live, timeline) || leftBehind.has(timeline));
  // One that left nothing but its name lives on in its descendants, or was over before the archive begins.
  const isOnlyAncestor = (facts: TimelineFacts): boolean =>
    facts !== live &&
    !facts.hasWal &&
    facts.backups.length === 0 &&
    (facts.timeline < Math.min(...ofBackups) ||
      onLine.some(
        (other) => other !== facts && other.route.lineage.some(({ timeline }) => timeline === facts.timeline),
      ));
  const leftAt = (timeline: number): Lsn[] =>
    listed.flatMap(({ route: { lineage } }) =>
      lineage.filter((_, at) => lineage[at - 1]?.timeline === timeline).map(({ begins }) => begins),
    );
  const all = onLine
    .filter((facts) => !isOnlyAncestor(facts))
    .map((facts) => ({
      ...facts,
      isVouchedFor: facts === live || (live?.historyFault === null && !leftBehind.has(facts.timeline)),
      route: new Route(index, facts.route.lineage, new Set(), leftAt(facts.timeline)),
    }));
  if (all.length === 1) return all;
  return inParallel(all, AT_ONCE, supply.signal, async (named) => {
    const facts = { ...named, ...(await lastCommitOf(repository, named)) };
    return named === all[0] ? facts : { ...facts, ...(await beginningOf(repository, facts)) };
  });
}

/** Tells the timelines that this one descends from, itself included. */
export async function mayLeadTo(repository: ListedWal, timeline: number): Promise<(other: number) => boolean> {
  const facts = await fromListing(repository, timeline);
  return (other) => isAncestorOf(facts, other);
}

/** Without its history, any earlier timeline may be one. */
function isAncestorOf({ timeline, route, historyFault }: TimelineFacts, other: number): boolean {
  return historyFault ? other <= timeline : route.lineage.some((each) => each.timeline === other);
}

async function fromListing(repository: ListedWal, timeline: number): Promise<TimelineFacts> {
  const { index, geometry } = repository;
  const first = index.spansOf(timeline)[0]?.first;
  const backups = repository.backups.filter((backup) => (backup.endTimeline ?? backup.timeline) === timeline);
  const facts = { timeline, backups, hasWal: first !== undefined, began: 0, lastCommit: null, hidden: null };
  try {
    const lineage = timeline === 1 ? [{ timeline, begins: 0n }] : await repository.lineage(timeline);
    const name = historyName(timeline);
    if (!lineage) throw walGap(name, null, `is missing, although the archive holds WAL of timeline ${timeline}`);
    if (first !== undefined && first < geometry.segmentAt(lineage.at(-1)?.begins ?? 0n))
      throw walCorrupt(name, `it starts the timeline after its first segment, ${geometry.name(timeline, first)}`);
    return { ...facts, route: new Route(index, lineage), historyFault: null };
  } catch (error) {
    if (!(error instanceof ColdObject || isWalFault(error))) throw error;
    // Its own backups need no history. It begins somewhere in its first segment, and not after any of them.
    const bounds = [
      ...backups.map(({ startLsn }) => startLsn),
      ...(first === undefined ? [] : [geometry.startOf(first + 1) - 1n]),
    ];
    const begins = bounds.sort((a, b) => Number(a - b))[0] ?? 0n;
    return { ...facts, route: new Route(index, [{ timeline, begins }]), historyFault: error };
  }
}

async function lastCommitOf(
  { supply, geometry }: ListedWal,
  { route, backups, historyFault }: TimelineFacts,
): Promise<Pick<TimelineFacts, "lastCommit" | "hidden">> {
  const ending = await readEnding(supply, route, { first: 0, last: route.last }, "lastCommit");
  const begins = route.lineage.at(-1)?.begins ?? 0n;
  // A timeline's first segment begins with its parent's records.
  const lastCommit = ending.lastCommit && {
    ...ending.lastCommit,
    isOwn: historyFault !== null || ending.lastCommit.lsn >= begins,
  };
  if (ending.fault) return { lastCommit, hidden: { fault: ending.fault, lastSegment: route.last, until: null } };
  if (ending.cold) {
    // Nothing in it or before it was committed after it was stored. That says nothing of a hole after it, or of a backup.
    const { fault, segment } = ending.cold;
    const [file] = route.files(segment, segment);
    const isEnd =
      route.firstAbsent(segment) > route.last &&
      backups.every((each) => geometry.segmentAt(lastByteOf(each)) <= route.last);
    if (!isEnd) return { lastCommit, hidden: { fault, lastSegment: Number.POSITIVE_INFINITY, until: null } };
    const until = (file && (await supply.archive.storedBy?.(file.listedAs, supply.signal))) ?? null;
    return { lastCommit, hidden: { fault, lastSegment: segment, until } };
  }

  // A backup shows that the timeline went that far, even if the archive does not.
  const end = Math.max(route.last, ...backups.map((backup) => geometry.segmentAt(lastByteOf(backup))));
  const beforeHole = end > route.last ? route.spans.at(-1) : route.spans.at(-2);
  const lastAbsent = end > route.last ? end : (route.spans.at(-1)?.first ?? 0) - 1;
  const readFrom = geometry.segmentAt(lastCommit?.lsn ?? begins);
  if (lastAbsent < Math.max(readFrom, 1)) return { lastCommit, hidden: null };
  const until = Math.max(ending.time ?? 0, ...backups.map(({ endedBy, startedBy }) => endedBy ?? startedBy));
  const fault = walGap(route.nameAt(beforeHole ? beforeHole.last + 1 : lastAbsent));
  return { lastCommit, hidden: { fault, lastSegment: lastAbsent, until: until || null } };
}

async function beginningOf(
  repository: ListedWal,
  facts: TimelineFacts,
): Promise<Pick<TimelineFacts, "began" | "coldBeginning">> {
  const { supply, index } = repository;
  const { timeline, backups, lastCommit } = facts;
  const name = historyName(timeline);
  const stored = (index.names.has(name) && (await supply.archive.storedBy?.(name, supply.signal))) || null;
  const existedBy = Math.min(
    ...backups.map(({ startedBy }) => startedBy),
    lastCommit?.isOwn ? lastCommit.time : Infinity,
  );
  const bound = Math.min(existedBy, stored ?? Infinity);
  const atLatest = bound === Infinity ? null : bound;
  try {
    return { began: (await firstMomentOf(repository, facts, stored, existedBy)) ?? atLatest };
  } catch (error) {
    if (!(error instanceof ColdObject)) throw error;
    return { began: atLatest, coldBeginning: error };
  }
}

/** By its first record; null if it has none. `stored` is its history file's time. */
async function firstMomentOf(
  { supply, index, geometry }: ListedWal,
  { timeline, route, historyFault }: TimelineFacts,
  stored: Micros | null,
  existedBy: Micros,
): Promise<Micros | null> {
  const first = index.spansOf(timeline)[0]?.first ?? route.last + 1;
  const begins = route.lineage.at(-1)?.begins ?? 0n;
  const from = begins > geometry.startOf(first) ? begins : geometry.startOf(first);
  const firstRecord =
    (await firstTime(supply, route, from)) ??
    (historyFault && (await readEnding(supply, route, { first, last: first }, "credibleTime")).time);
  if (firstRecord === null) return null;
  if (firstRecord % ONE_SECOND !== 0) return Math.min(firstRecord, existedBy);
  // The checkpoint that may mark a promotion keeps only whole seconds, but the history file is archived at once.
  const next = (await firstTime(supply, route, from, (time) => time > firstRecord, first)) ?? Infinity;
  const endOfSecond = Math.min(firstRecord + ONE_SECOND, next, existedBy);
  return stored !== null && stored >= firstRecord && stored < endOfSecond ? stored : endOfSecond;
}
