import { DrillError, ifThrown } from "../../core/errors.ts";
import { formatLsn, type Lsn } from "../../core/lsn.ts";
import type { Micros } from "../../core/time.ts";
import type { Primary, Production } from "../../production/answer.ts";
import { lastSegmentOwed } from "../../production/archive-end.ts";
import { askPrimary } from "../../production/ask.ts";
import type { RepositoryContents } from "../../recovery/physical/plan/listing.ts";
import type { PhysicalRepository } from "../../recovery/physical/plan/repository.ts";
import { descendsFrom, type TimelineFacts } from "../../recovery/physical/plan/timeline-table.ts";
import { hasWalArchive } from "../../sources/registry.ts";
import { ColdObject } from "../../storage/storage.ts";
import { isCheckpoint, isXlog, redoOf, XLOG } from "../../wal/contents.ts";
import { firstTime } from "../../wal/ending.ts";
import { isWalFault, readWal } from "../../wal/follow.ts";
import { historyName, timelineOf } from "../../wal/names.ts";
import type { WalRecord } from "../../wal/record.ts";
import type { Route } from "../../wal/route.ts";
import type { Drill } from "../file/schema.ts";
import { addressOf, answered } from "./consult.ts";
import { timelinesLeftBehind } from "./left-behind.ts";

const WRONG_SERVER =
  "Point the backup job at production, and take a base backup now. If production was upgraded or made anew, give it an archive of its own too. If the backups are the right ones, correct the drill file's source or production: URL.";

interface LineRequest {
  production: Production;
  hasArchive: boolean;
  /** For the rare doubt whether WAL beyond production's position is simply newer than its answer. */
  askAgain(): Promise<Primary>;
}

/** The contents as production's answer leaves them. A `timeline:` that names another can still reach earlier targets. */
export async function alongProduction(
  contents: RepositoryContents,
  drill: Drill,
  signal: AbortSignal,
): Promise<RepositoryContents> {
  const production = answered(drill);
  if (!production) return contents;
  const askAgain = (): Promise<Primary> => askPrimary(addressOf(drill), signal);
  const line = await productionsLine(contents, { production, hasArchive: hasWalArchive(drill.source), askAgain });
  const isFollowed = line && (drill.timeline ?? production.timeline) === production.timeline;
  const [whole, ...earlier] = contents.clusters;
  return { ...contents, clusters: [isFollowed ? line : whole, ...earlier], productionsLine: line };
}

/**
 * The newest cluster's repository, narrowed to the timelines that production may have been on. It throws if the repository
 * is not production's. Undefined if it has no backup to say that of, which the planner explains.
 */
async function productionsLine(
  { clusters: [whole] }: RepositoryContents,
  request: LineRequest,
): Promise<PhysicalRepository | undefined> {
  const { production, hasArchive } = request;
  const [newest] = whole.backups;
  if (!newest) return undefined;
  const systemId = newest.systemId ?? (await whole.firstHeaderOf(newest))?.systemId;
  // A newer backup that cannot be opened may be production's, and keeps its own code.
  const isInDoubt = whole.catalogue.damaged.some(({ takenAt }) => (takenAt ?? Infinity) > newest.startedBy);
  if (systemId !== undefined && systemId !== production.systemId) {
    if (isInDoubt) return undefined;
    throw otherCluster(newest.label, systemId, production);
  }

  const line = await whole.along(production.timeline);
  const live = await line.timeline(production.timeline);
  if (line.backups.length === 0 || !(live || hasArchive)) {
    if (isInDoubt) return undefined;
    const message = `The newest backup, ${newest.label}, is of timeline ${newest.timeline}, but production is on timeline ${production.timeline}, and no backup is known to lead there.`;
    throw new DrillError("not-production", message, WRONG_SERVER);
  }
  if (!live) throw lacksTimeline(production);
  await refuseOtherWriter(line, live, request);
  const leftBehind = await timelinesLeftBehind(line, live);
  const settled = withoutSegmentsInFlight(line, live.route, production);
  const isUnchanged = leftBehind.size === 0 && settled === whole.catalogue.wal;
  return isUnchanged ? line : whole.along(production.timeline, leftBehind, settled);
}

export function otherCluster(label: string, systemId: bigint | string, production: Primary): DrillError {
  return new DrillError(
    "not-production",
    `The backup ${label} is of another cluster than production: its system identifier is ${systemId}, and that of ${production.address} is ${production.systemId}.`,
    WRONG_SERVER,
  );
}

/** Without its history nothing shows where it left the archive's timelines, so there is no grace. */
function lacksTimeline({ timeline }: Primary): DrillError {
  return new DrillError(
    "wal-gap",
    `Production is on timeline ${timeline}, and the archive has nothing of it, not even ${historyName(timeline)}.`,
    "Production has failed over or been recovered, and does not archive here. Mend its archiving, copy that file from its pg_wal, and take a new base backup.",
  );
}

/** A clone that was started from a disk snapshot has production's identifier and timeline, and other WAL. */
async function refuseOtherWriter(
  line: PhysicalRepository,
  { route, backups }: TimelineFacts,
  { production, askAgain }: LineRequest,
): Promise<void> {
  const { timeline, insertLsn, checkpoint } = production;
  const conflict = (evidence: string): DrillError =>
    new DrillError(
      "timeline-conflict",
      `The archive's timeline ${timeline} was written by another server than production: ${evidence}.`,
      "A copy of production archives here. Stop it, move its files out of the archive, and take a new base backup of production.",
    );
  const backup = backups.find(({ startLsn }) => startLsn > insertLsn);
  const beyond = await olderWalBeyond(line, route, production);
  if (backup || beyond !== null) {
    const now = await askAgain();
    const isAhead = (lsn: Lsn): boolean => now.timeline === timeline && lsn > now.insertLsn;
    const position = `production has only reached ${formatLsn(now.insertLsn)}`;
    if (backup && isAhead(backup.startLsn)) {
      const message = `The backup ${backup.label} is of another server than production: it starts at ${formatLsn(backup.startLsn)}, and ${position}.`;
      throw new DrillError("not-production", message, WRONG_SERVER);
    }
    if (beyond !== null && isAhead(beyond)) throw conflict(`it goes on to ${formatLsn(beyond)}, and ${position}`);
  }
  if (await contradictsCheckpoint(line, route, checkpoint))
    throw conflict(`it does not have production's checkpoint at ${formatLsn(checkpoint.lsn)}`);
}

/** How far the archive goes, if it has a record beyond production's position that is dated before production's answer. */
async function olderWalBeyond(
  { supply, geometry }: PhysicalRepository,
  route: Route,
  { insertLsn, askedAt }: Primary,
): Promise<Lsn | null> {
  const span = route.spans.find(({ last }) => last >= geometry.segmentAt(insertLsn));
  if (!span) return null;
  let reached = 0n;
  // An online checkpoint bears the time at which it began.
  const isDated = (_: Micros, record: WalRecord): boolean => {
    reached = record.end;
    return !isXlog(record, XLOG.onlineCheckpoint);
  };
  const from = span.first > geometry.segmentAt(insertLsn) ? geometry.startOf(span.first) : insertLsn;
  const time = await firstTime(supply, route, from, isDated).catch(ifThrown(ColdObject, null));
  if (time === null || time >= askedAt) return null;
  const [last] = route.files(route.last, route.last);
  return last?.unfinished ? reached : geometry.startOf(route.last + 1);
}

/** WAL that is absent, damaged or cold contradicts nothing here. Replay reports it if it matters. */
async function contradictsCheckpoint(
  { supply, geometry }: PhysicalRepository,
  route: Route,
  { lsn, redo }: Production["checkpoint"],
): Promise<boolean> {
  const segment = geometry.segmentAt(lsn);
  if (route.firstAbsent(segment) === segment) return false;
  let isOther = false;
  const visit = (record: WalRecord): boolean => {
    if (record.end <= lsn && !isXlog(record, XLOG.switch)) return false;
    isOther = !(record.start === lsn && isCheckpoint(record) && redoOf(record) === redo);
    return true;
  };
  const reading = { from: geometry.startOf(segment), visit, thorough: true };
  await readWal({ supply, route }, reading, { last: segment, readAhead: false }).catch((error: unknown) => {
    if (!(error instanceof ColdObject || isWalFault(error))) throw error;
  });
  return isOther;
}

/** An asynchronous archiver finishes out of order. A hole that production has yet to fill is the archive's end, and no gap. */
function withoutSegmentsInFlight(line: PhysicalRepository, route: Route, production: Production): ReadonlySet<string> {
  const { geometry, catalogue, backups } = line;
  const hole = route.firstAbsent(lastSegmentOwed(production, route) + 1);
  const isNeeded = backups.some(
    (backup) => descendsFrom(route.lineage, backup) && geometry.segmentAt(backup.endLsn ?? backup.startLsn) >= hole,
  );
  if (hole > route.last || isNeeded || !production.archiver.waiting) return catalogue.wal;
  const isInFlight = (name: string): boolean =>
    !name.endsWith(".history") && timelineOf(name) === route.timeline && geometry.numberOf(name) > hole;
  return new Set([...catalogue.wal].filter((name) => !isInFlight(name)));
}
