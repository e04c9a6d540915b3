import { inParallel } from "../../../core/parallel.ts";
import { type Micros, ONE_SECOND } from "../../../core/time.ts";
import { firstTime, readEnding } from "../../../wal/ending.ts";
import { walCorrupt, walGap } from "../../../wal/faults.ts";
import { isWalFault } from "../../../wal/follow.ts";
import { historyName } from "../../../wal/names.ts";
import { Route } from "../../../wal/route.ts";
import type { TimelineFacts } from "./production.ts";
import type { PhysicalRepository } from "./repository.ts";

const AT_ONCE = 4;

/** When each timeline was created and took its last commit, oldest first. Of a lone timeline nothing is read. */
export async function readTimelines(repository: PhysicalRepository): Promise<TimelineFacts[]> {
  const { index, backups, supply } = repository;
  const ofBackups = backups.flatMap(({ timeline, endTimeline = timeline }) => [timeline, endTimeline]);
  const numbers = [...new Set([...index.timelines, ...ofBackups])].sort((a, b) => a - b);
  const listed = await inParallel(numbers, AT_ONCE, supply.signal, (timeline) => fromListing(repository, timeline));
  // One that left nothing but its name lives on in its descendants, or was over before the archive begins.
  const isOnlyAncestor = (facts: TimelineFacts): boolean =>
    !facts.hasWal &&
    facts.backups.length === 0 &&
    (facts.timeline < Math.min(...ofBackups) ||
      listed.some(
        (other) => other !== facts && other.route.lineage.some(({ timeline }) => timeline === facts.timeline),
      ));
  const all = listed.filter((facts) => !isOnlyAncestor(facts));
  if (all.length === 1) return all;
  return inParallel(all, AT_ONCE, supply.signal, async (facts) => ({
    ...facts,
    ...(await lastCommitOf(repository, facts)),
    createdBy: facts === all[0] ? 0 : await createdBy(repository, facts),
  }));
}

async function fromListing(repository: PhysicalRepository, timeline: number): Promise<TimelineFacts> {
  const { index, geometry } = repository;
  const first = index.spansOf(timeline)[0]?.first;
  const backups = repository.backups.filter((backup) => (backup.endTimeline ?? backup.timeline) === timeline);
  const facts = { timeline, backups, hasWal: first !== undefined, createdBy: 0, lastCommit: null, endFault: null };
  try {
    const lineage = timeline === 1 ? [{ timeline, begins: 0n }] : await repository.lineage(timeline);
    const name = historyName(timeline);
    if (!lineage) throw walGap(name, null, `is missing, although the archive holds WAL of timeline ${timeline}`);
    if (first !== undefined && first < geometry.segmentAt(lineage.at(-1)?.begins ?? 0n))
      throw walCorrupt(name, `it starts the timeline after its first segment, ${geometry.name(timeline, first)}`);
    return { ...facts, route: new Route(index, lineage), historyFault: null };
  } catch (error) {
    if (!isWalFault(error)) throw error;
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
  { supply, index }: PhysicalRepository,
  { timeline, route, historyFault }: TimelineFacts,
): Promise<Pick<TimelineFacts, "lastCommit" | "endFault">> {
  const range = { first: index.spansOf(timeline)[0]?.first ?? Number.POSITIVE_INFINITY, last: route.last };
  const { lastCommit, fault } = await readEnding(supply, route, range, "lastCommit");
  // A timeline's first segment begins with its parent's records.
  const isOwn = lastCommit && (historyFault || lastCommit.lsn >= (route.lineage.at(-1)?.begins ?? 0n));
  return { lastCommit: isOwn ? lastCommit : null, endFault: fault };
}

/** The earliest time by which the timeline certainly existed. */
async function createdBy(
  { supply, index, geometry }: PhysicalRepository,
  facts: TimelineFacts,
): Promise<Micros | null> {
  const { timeline, route, backups, historyFault } = facts;
  const name = historyName(timeline);
  const stored = (index.names.has(name) && (await supply.archive.storedBy?.(name, supply.signal))) || null;
  const begins = route.lineage.at(-1)?.begins ?? 0n;
  const first = index.spansOf(timeline)[0]?.first;
  const bounds = backups.map(({ startedBy }) => startedBy);
  if (first !== undefined) {
    const from = begins > geometry.startOf(first) ? begins : geometry.startOf(first);
    const ownStart = { first, last: first };
    const marked =
      (await firstTime(supply, route, from)) ??
      (historyFault && (await readEnding(supply, route, ownStart, "credibleTime")).time);
    if (marked !== null && marked % ONE_SECOND !== 0) bounds.push(marked);
    else if (marked !== null) {
      // The checkpoint that may mark a promotion keeps only whole seconds.
      const next = await firstTime(supply, route, from, (time) => time > marked, first);
      bounds.push(marked + ONE_SECOND, next ?? Number.POSITIVE_INFINITY);
      if (stored !== null && stored >= marked) bounds.push(stored);
    }
  }
  return bounds.length > 0 ? Math.min(...bounds) : stored;
}
