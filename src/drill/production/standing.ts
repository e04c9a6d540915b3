import { lastByteOf } from "../../backup/catalogue.ts";
import { DrillError, keepThrown, messageOf } from "../../core/errors.ts";
import type { Lsn } from "../../core/lsn.ts";
import { formatTime, type Micros } from "../../core/time.ts";
import { count, formatDuration } from "../../core/units.ts";
import type { Production } from "../../production/answer.ts";
import { type ArchiveEnd, gapAtEnd, lastSegmentOwed, oldestUnarchived } from "../../production/archive-end.ts";
import { COMPARABLE_WAL_BYTES, countBehind, readArchivedTransactions } from "../../production/transactions-behind.ts";
import { datedEndOf, newestOf, reachableFrom } from "../../recovery/physical/plan/audit.ts";
import { contenders } from "../../recovery/physical/plan/production.ts";
import type { PhysicalRepository } from "../../recovery/physical/plan/repository.ts";
import { partingOf, type TimelineFacts } from "../../recovery/physical/plan/timeline-table.ts";
import type { PhysicalRestore } from "../../recovery/physical/recovery.ts";
import type { LoadedBackup } from "../../recovery/recovery.ts";
import type { Candidates } from "../../result/assumptions.ts";
import { hasWalArchive } from "../../sources/registry.ts";
import { CLOCK_SLACK } from "../../wal/clock.ts";
import type { Drill } from "../file/schema.ts";
import { type MeasuredRpo, measuredRpo, objectiveOf } from "../report/objectives.ts";
import { isPhysical, type Repository, type UnlistedRepository } from "../stages/open.ts";
import { answered } from "./consult.ts";

/** How a physical repository stands against production, whatever the target. */
export interface ArchiveStanding {
  /** Null if the archive's end cannot be read. */
  transactionsBehind: number | null;
  walBytesBehind: number | null;
  /** Why it cannot pass: a gap at its end, or an end that could not be read. */
  fault: DrillError | null;
  findings: Candidates;
  /** Undefined if production adds nothing to what the repository shows. */
  rpo?: MeasuredRpo;
}

interface StandingRequest {
  repository: Repository | UnlistedRepository;
  results: readonly { loaded?: LoadedBackup }[];
  lostAt: Date;
  /** As written, without the default. */
  writtenRpoMs: Drill["objectives"]["rpo"];
}

/** Undefined unless production answered, and the repository is a physical one of its cluster. */
export async function holdAgainstProduction(request: StandingRequest): Promise<ArchiveStanding | undefined> {
  const { repository } = request;
  if (!isPhysical(repository)) return undefined;
  const { drill, lifecycle, recovery } = repository;
  const [production, line] = [answered(drill), recovery.contents.productionsLine];
  if (!production || !line) return undefined;
  try {
    return await lifecycle.watchdog.watch("reading the archive's end", standingOf(line, production, drill, request));
  } catch (error) {
    const { code, message, hint } = lifecycle.failureOf(error);
    const fault = new DrillError(code as DrillError["code"], message, hint);
    return { transactionsBehind: null, walBytesBehind: null, fault, findings: {} };
  }
}

async function standingOf(
  line: PhysicalRepository,
  production: Production,
  drill: Drill,
  { results, lostAt, writtenRpoMs }: StandingRequest,
): Promise<ArchiveStanding> {
  const { geometry } = line;
  const live = (await line.timeline(production.timeline)) as TimelineFacts;
  const { backup, route } = await newestOf(line);
  const time = await datedEndOf(line).catch(keepThrown(Error));
  const counted = await countFrom(line, live, production, results).catch(keepThrown(Error));
  line.supply.signal.throwIfAborted();
  const { transactionsBehind = null, end = 0n } = counted instanceof Error ? {} : counted;

  const hasPartial = [...live.route.files(live.route.last, live.route.last)].some(({ unfinished }) => unfinished);
  const firstLacking = Math.max(live.route.last + (hasPartial ? 0 : 1), geometry.segmentAt(backup.startLsn));
  const archiveEnd: ArchiveEnd = {
    route: live.route,
    firstLacking,
    hasPartial,
    time: time instanceof Error ? null : time,
    transactionsBehind,
  };
  const hasArchive = hasWalArchive(drill.source);
  const fault = hasArchive ? gapAtEnd(production, archiveEnd, writtenRpoMs) : null;
  const onTheWay = hasArchive && !fault ? lastSegmentOwed(production, live.route) - firstLacking + 1 : 0;
  const heldTo = [end, geometry.startOf(firstLacking), backup.endLsn ?? 0n].reduce((a, b) => (a > b ? a : b));
  const isUnbroken = hasArchive && route.timeline === live.timeline && reachableFrom(route, backup) >= firstLacking - 1;
  // The count has read the archive's last segment, and found it sound.
  const oldest = isUnbroken && transactionsBehind ? oldestUnarchived(production, archiveEnd) : null;
  const rpo = rpoOf(production, time, transactionsBehind, drill, lostAt);
  const boundMs = oldest !== null && oldest / 1000 < (rpo.rpo.ms ?? 0) ? oldest / 1000 : null;
  return {
    transactionsBehind,
    walBytesBehind: Math.max(0, Number(production.flushedLsn - heldTo)),
    fault,
    rpo:
      boundMs === null
        ? rpo
        : { lostAt, rpo: { ...rpo.rpo, ms: boundMs, objective: objectiveOf(drill.objectives.rpo, boundMs) } },
    findings: {
      "rpo-bounded":
        boundMs !== null &&
        `The RPO is an upper bound. The archive lacks only production's current segment, and under its archive_timeout no commit there is older than ${formatDuration(boundMs)}.`,
      "archive-lagging":
        onTheWay > 0 &&
        `Production has handed over ${count(onTheWay, "segment")}, from ${live.route.nameAt(firstLacking)}, that the repository does not have yet.`,
      "transactions-uncounted":
        hasArchive &&
        counted instanceof Error &&
        `The transactions that the archive lacks could not be counted: ${messageOf(counted)}`,
      "stray-timelines": await aboutStrays(line, live, drill),
    },
  };
}

/** It throws the reason if they cannot be counted. */
async function countFrom(
  line: PhysicalRepository,
  live: TimelineFacts,
  { transactions, flushedLsn }: Production,
  results: StandingRequest["results"],
): Promise<{ transactionsBehind?: number; end?: Lsn }> {
  const archived = await newestOf(line);
  const { backup } = archived;
  // WAL that came inside the backup can be read only from a restore of it.
  const restore = results.findLast(({ loaded }) => loaded)?.loaded as PhysicalRestore | undefined;
  const isBundled = archived.route.last < line.geometry.segmentAt(lastByteOf(backup));
  const prefetcher = isBundled && restore?.context.prefetcher;
  const { supply, route } =
    prefetcher && prefetcher.backup.label === backup.label ? prefetcher : { ...archived, supply: line.supply };
  const range = { first: line.geometry.segmentAt(backup.startLsn), last: reachableFrom(route, backup) };
  const found = await readArchivedTransactions({ supply, route }, range, partingOf(live, { route }));
  if (!found) throw new Error("the WAL since the newest backup has no list of running transactions.");
  if (flushedLsn - found.end >= COMPARABLE_WAL_BYTES) throw new Error("it is too far behind.");
  return { transactionsBehind: countBehind(transactions, found), end: found.end };
}

/** Both of its ends are by production's clock, so this machine's does not matter. */
function rpoOf(
  { askedAt }: Production,
  time: Micros | Error,
  transactionsBehind: number | null,
  { objectives }: Drill,
  lostAt: Date,
): MeasuredRpo {
  if (transactionsBehind === 0) {
    const newestRecordAt = time instanceof Error ? null : formatTime(time);
    return { lostAt, rpo: { ms: 0, basis: "measured", newestRecordAt, objective: objectiveOf(objectives.rpo, 0) } };
  }
  const asked = new Date(askedAt / 1000);
  const unmeasured = { lostAt, rpo: measuredRpo(asked, null, objectives.rpo) };
  if (time instanceof Error) return { ...unmeasured, whyNot: time.message };
  if (time > askedAt + CLOCK_SLACK)
    return {
      ...unmeasured,
      whyNot: `the newest data is dated ${formatTime(time)}, so production's clock was set back.`,
    };
  return { lostAt, rpo: measuredRpo(asked, time, objectives.rpo) };
}

/** A real restore does not ask production, so it must be told what this drill was. */
async function aboutStrays(
  { whole }: PhysicalRepository,
  live: TimelineFacts,
  { timeline: pinned }: Drill,
): Promise<string | false> {
  const isOwn = (number: number): boolean => live.route.lineage.some(({ timeline }) => timeline === number);
  const later = whole.index.timelines.filter((timeline) => timeline > live.timeline);
  const standing = pinned === undefined ? contenders(await whole.timelines()).map(({ timeline }) => timeline) : [];
  const isUnclear = standing.length > 1 || !standing.every(isOwn);
  const strayBackup = whole.backups.find(({ timeline }) => timeline > live.timeline);
  const sentences = [
    later.length > 0 && `another server has archived timeline ${later.toReversed().join(", ")} here`,
    strayBackup && `the backup ${strayBackup.label} is not of production`,
    isUnclear &&
      `pgrehearse restore, which does not obey production, would ${standing.length > 1 ? "stop at timeline-conflict" : `follow timeline ${standing[0]}`} without timeline: ${live.timeline} in the drill file`,
  ].filter(Boolean);
  return sentences.length > 0 && `Production is on timeline ${live.timeline}, but ${sentences.join("; and ")}.`;
}
