import { type Backup, lastByteOf } from "../../../backup/catalogue.ts";
import { DrillError, ifThrown, keepThrown } from "../../../core/errors.ts";
import type { Lsn } from "../../../core/lsn.ts";
import type { Micros } from "../../../core/time.ts";
import { ColdObject } from "../../../storage/storage.ts";
import { isCommit, isXlog, timeOf, XLOG } from "../../../wal/contents.ts";
import { firstTime, readEnding } from "../../../wal/ending.ts";
import { isWalFault, readWal } from "../../../wal/follow.ts";
import type { WalRecord } from "../../../wal/record.ts";
import type { Route } from "../../../wal/route.ts";
import { createdAt } from "./clusters.ts";
import { productionAt, productionNow } from "./production.ts";
import type { PhysicalRepository } from "./repository.ts";
import { lostBeginning } from "./routes.ts";
import { descendsFrom, holdsEveryCommit, partingOf, type TimelineFacts } from "./timeline-table.ts";

/** The time during which one timeline of one cluster was production. */
export interface Era {
  cluster: PhysicalRepository;
  /** Leads through all of its commits. After a failover that is its successor's, whose first segment holds the last. */
  route: Route;
  from: Micros;
  /** When the next began; infinite for the present one. */
  until: Micros;
  /** Null if its last records cannot be read. */
  lastRecordAt: Micros | null;
  /** What cuts it off from the backups of earlier timelines. */
  historyFault: DrillError | null;
  /** Why it cannot be told that this timeline was production then. */
  doubt: DrillError | null;
  /** Of the present one: why the time after its last record cannot be called idle. */
  wentOnElsewhere?: string;
}

/** A cluster with its backups, oldest first, of which it has at least one. */
export interface BackedUpCluster {
  cluster: PhysicalRepository;
  oldest: Backup;
}

/**
 * Production's history from `start` on, oldest first, across failovers, recoveries and upgrades. `clusters` come newest
 * first, and `pinned` is the newest one's timeline. It throws if the present timeline cannot be told.
 */
export async function erasSince(
  start: Micros,
  clusters: readonly BackedUpCluster[],
  pinned: TimelineFacts | undefined,
): Promise<Era[]> {
  const eras: Era[] = [];
  for (const [at, { cluster, oldest }] of clusters.entries()) {
    const later = eras[0];
    const own = await erasOfCluster(start, cluster, at === 0 ? pinned : undefined, later === undefined);
    const last = own.at(-1) as Era;
    if (later) {
      const successor = clusters[at - 1] as BackedUpCluster;
      // One that was still running beside its successor was another database, and no earlier life of this one.
      if ((last.lastRecordAt ?? 0) > successor.oldest.startedBy) break;
      later.from = Math.max(await firstWriteOf(successor, later.route), last.lastRecordAt ?? 0);
      last.until = later.from;
    }
    eras.unshift(...own);
    if ((own[0] as Era).from > 0 || (oldest.endedBy ?? oldest.startedBy) <= start) break;
  }
  return eras.filter(({ until }) => until > start);
}

async function erasOfCluster(
  start: Micros,
  cluster: PhysicalRepository,
  pinned: TimelineFacts | undefined,
  isPresent: boolean,
): Promise<Era[]> {
  const timelines = await cluster.timelines();
  const last = pinned ?? (await (async () => productionNow(timelines))().catch(keepThrown(DrillError)));
  if (last instanceof DrillError && isPresent) throw last;
  const today = last instanceof DrillError ? (timelines.at(-1) as TimelineFacts) : last;
  const eras: Era[] = [];
  let successor: TimelineFacts | undefined;
  for (const facts of timelines.filter(({ timeline }) => timeline <= today.timeline).toReversed()) {
    const later = eras[0];
    if (later && later.from <= start) break;
    const isAncestor = today.route.lineage.some(({ timeline }) => timeline === facts.timeline);
    const standing = isAncestor || wasProduction(timelines, facts);
    if (standing === false || (later && (facts.began ?? 0) >= later.from)) continue;
    const isCarriedOn =
      later !== undefined &&
      successor !== undefined &&
      holdsEveryCommit({ ...successor, route: later.route }, facts) &&
      facts.backups.every((backup) => descendsFrom(later.route.lineage, backup));
    const route = isCarriedOn ? later.route : facts.route;
    const lastRecord = lastTimeBefore(cluster, route, isCarriedOn ? partingOf(later, facts) : undefined);
    const lastRecordAt = await lastRecord.catch(ifThrown(ColdObject, null));
    // Only its first record could show that the later one did not begin at once.
    const lost = successor && lostBeginning(successor);
    if (later && lost && !(lost instanceof ColdObject))
      later.from = Math.min(later.from, Math.max(lastRecordAt ?? later.from, facts.began ?? 0));
    eras.unshift({
      cluster,
      route,
      from: facts.began ?? 0,
      until: later?.from ?? Number.POSITIVE_INFINITY,
      lastRecordAt,
      historyFault: facts.historyFault,
      doubt: last instanceof DrillError ? last : standing === true ? null : standing,
    });
    successor = facts;
  }
  // No backup is older than the oldest timeline that is listed, so when that one began does not matter.
  if (successor === timelines[0] || (eras[0] as Era).from > start) (eras[0] as Era).from = 0;
  return eras;
}

/** For a timeline that today's does not descend from, such as one that a later recovery went back behind. */
function wasProduction(timelines: readonly TimelineFacts[], facts: TimelineFacts): boolean | DrillError {
  if (facts.began === null || (!facts.hasWal && facts.backups.length === 0)) return false;
  try {
    return productionAt(timelines, facts.began) === facts;
  } catch (error) {
    if (!(error instanceof DrillError)) throw error;
    return facts.lastCommit?.isOwn === true && error;
  }
}

/** The server's clock at the route's end, or at `fork`. */
export async function lastTimeBefore({ supply }: PhysicalRepository, route: Route, fork?: Lsn): Promise<Micros | null> {
  const segment = fork === undefined ? route.last + 1 : route.geometry.segmentAt(fork);
  let time: Micros | null = null;
  if (fork !== undefined) {
    const visit = (record: WalRecord): boolean => {
      if (record.start >= fork) return true;
      time = Math.max(time ?? 0, timeOf(record) ?? 0) || null;
      return false;
    };
    const reading = readWal({ supply, route }, { from: route.geometry.startOf(segment), visit }, { last: segment });
    // Whoever replays that segment reports what is wrong with it.
    if (await reading.then(() => false, isWalFaultOrThrow)) return null;
  }
  const before = readEnding(supply, route, { first: 0, last: segment - 1 }, "credibleTime");
  if (time === null) return (await before).credibleTime;
  // A checkpoint bears the second in which it began, so a commit in an earlier segment can be later.
  return Math.max(time, (await before.catch(ifThrown(ColdObject, null)))?.credibleTime ?? 0);
}

function isWalFaultOrThrow(error: unknown): true {
  if (isWalFault(error)) return true;
  throw error;
}

/**
 * The earliest that a cluster which replaced another can have taken a commit; at the latest, when its first backup
 * ended. WAL shows that only if the archive has it from the start, which is a shutdown checkpoint.
 */
async function firstWriteOf({ cluster, oldest }: BackedUpCluster, route: Route): Promise<Micros> {
  const { supply, geometry } = cluster;
  const backedUpAt = oldest.endedBy ?? oldest.startedBy;
  const last = geometry.segmentAt(lastByteOf(oldest));
  const from = geometry.startOf(route.spans[0]?.first ?? 0);
  const inWal = async (): Promise<Micros | null> => {
    let isFromStart: boolean | undefined;
    const isFirstWrite = (_: Micros, record: WalRecord): boolean => {
      isFromStart ??= isXlog(record, XLOG.shutdownCheckpoint);
      return !isFromStart || isCommit(record);
    };
    const time = await firstTime(supply, route, from, isFirstWrite, last);
    const isWhole = route.firstAbsent(geometry.segmentAt(from)) > last;
    return isFromStart ? (time ?? (isWhole ? backedUpAt : null)) : null;
  };
  const systemId = oldest.systemId ?? (await cluster.firstHeaderOf(oldest))?.systemId ?? null;
  return Math.min(backedUpAt, (await inWal().catch(ifThrown(ColdObject, null))) ?? createdAt(systemId));
}
