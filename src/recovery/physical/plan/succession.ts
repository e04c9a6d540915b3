import type { Backup } from "../../../backup/catalogue.ts";
import type { Lsn } from "../../../core/lsn.ts";
import { type Micros, ONE_SECOND } from "../../../core/time.ts";
import { isCommit, timeOf } from "../../../wal/contents.ts";
import { isWalFault, scan } from "../../../wal/follow.ts";
import type { Lineage } from "../../../wal/history.ts";
import type { WalRecord } from "../../../wal/record.ts";
import { Route } from "../../../wal/route.ts";
import type { PhysicalRepository } from "./repository.ts";

/**
 * The route that was production at that time. After a recovery to an earlier point, the abandoned timeline holds
 * what happened between that point and the promotion.
 */
export async function routeAtTime(
  repository: PhysicalRepository,
  backup: Backup,
  highest: Route,
  time: Micros,
): Promise<Route> {
  let route = highest;
  for await (const { parent, begins } of laterForks(repository, backup, highest, time)) {
    const nextCommitAt = await firstTime(repository, parent, begins, isCommit);
    if (nextCommitAt === null ? parent.last > repository.geometry.segmentAt(begins) : nextCommitAt <= time)
      route = parent;
  }
  return route;
}

/**
 * A timeline off this route that had taken over by that time: it was promoted only after the route's own had fallen
 * silent. One promoted while the other went on writing was a test.
 */
export async function successorAt(
  repository: PhysicalRepository,
  backup: Backup,
  route: Route,
  time: Micros,
): Promise<Route | null> {
  const rivals = repository.index.timelines.filter(
    (timeline) => timeline > backup.timeline && !route.lineage.some((own) => own.timeline === timeline),
  );
  if (rivals.length === 0) return null;
  let reigning = route;
  for await (const { parent } of laterForks(repository, backup, route, time)) reigning = parent;
  const silentFrom = await repository.newestTime(reigning, backup, reigning.last);
  if (silentFrom === null || silentFrom >= time) return null;
  for (const timeline of rivals) {
    const lineage = await repository.lineage(timeline);
    const promoted = lineage && (await promotedAt(repository, lineage));
    if (lineage && promoted && silentFrom < promoted && promoted <= time) return new Route(repository.index, lineage);
  }
  return null;
}

/** The route's promotions that came after both the backup and that time, newest first. */
async function* laterForks(
  repository: PhysicalRepository,
  backup: Backup,
  { lineage }: Route,
  time: Micros,
): AsyncGenerator<{ parent: Route; begins: Lsn }, void> {
  for (const [at, { timeline, begins }] of [...lineage.entries()].reverse()) {
    if (at === 0 || timeline <= (backup.endTimeline ?? backup.timeline)) return;
    const promoted = await promotedAt(repository, lineage.slice(0, at + 1));
    if (promoted === null || promoted <= time) return;
    yield { parent: new Route(repository.index, lineage.slice(0, at)), begins };
  }
}

/** A time by which it had certainly been promoted. The checkpoint that may mark this keeps only whole seconds. */
async function promotedAt(repository: PhysicalRepository, lineage: Lineage): Promise<Micros | null> {
  const [route, begins] = [new Route(repository.index, lineage), lineage.at(-1)?.begins ?? 0n];
  const marked = await firstTime(repository, route, begins, () => true);
  if (marked === null || marked % ONE_SECOND !== 0) return marked;
  const next = await firstTime(repository, route, begins, (record) => (timeOf(record) ?? 0) > marked);
  return Math.min(marked + ONE_SECOND, next ?? Number.POSITIVE_INFINITY);
}

/** The time of the first such record from a position on; null if the WAL ends or breaks before there is one. */
export async function firstTime(
  { supply, geometry }: PhysicalRepository,
  route: Route,
  from: Lsn,
  counts: (record: WalRecord) => boolean,
): Promise<Micros | null> {
  let time: Micros | null = null;
  const visit = (record: WalRecord): boolean => {
    if (counts(record) && record.start >= from) time = timeOf(record);
    return time !== null;
  };
  try {
    await scan(supply, route, { from: geometry.startOf(geometry.segmentAt(from)), visit }, { readAhead: false });
  } catch (error) {
    if (!isWalFault(error)) throw error;
  }
  return time;
}
