import { randomInt } from "node:crypto";
import { type Backup, lastByteOf } from "../../../backup/catalogue.ts";
import { ifThrown, UsageError } from "../../../core/errors.ts";
import { formatLsn, type Lsn } from "../../../core/lsn.ts";
import { formatTime, type Micros, microsOf } from "../../../core/time.ts";
import type { PassEvidence } from "../../../result/pass-evidence.ts";
import type { Target } from "../../../spec/target.ts";
import { ColdObject } from "../../../storage/storage.ts";
import { endedXid, endsTransaction, restorePointName } from "../../../wal/contents.ts";
import { walCorrupt, walGap } from "../../../wal/faults.ts";
import type { WalRecord } from "../../../wal/record.ts";
import type { Route } from "../../../wal/route.ts";
import type { PlanOptions, RecoveryPlan } from "../../recovery.ts";
import { refuseTimeElsewhere } from "../clock-steps.ts";
import type { StopCondition } from "../stop.ts";
import { auditRepository } from "./audit.ts";
import {
  backupBeforeLsn,
  backupBeforeTime,
  blameDamaged,
  candidates,
  refuseToSkipDamage,
  targetBeforeBackup,
} from "./choose.ts";
import type { RepositoryContents } from "./listing.ts";
import { locate } from "./locate.ts";
import { pickRandom, pickWorst } from "./pick.ts";
import {
  contenders,
  productionAt,
  productionNow,
  refuseOutdatedPin,
  refusePinAgainstLive,
  successorAfter,
} from "./production.ts";
import type { PhysicalRepository } from "./repository.ts";
import {
  backupsLeadingTo,
  blameLostHistory,
  lostBeginning,
  noBackupLeadsTo,
  pinnedTimeline,
  refuseDamagedHistory,
  routeFrom,
} from "./routes.ts";
import { descendsFrom, type TimelineFacts } from "./timeline-table.ts";
import { type BackupReach, reachOf } from "./windows.ts";

/** Which backup to restore, along which timelines, to where. */
export interface ReplayPlan extends RecoveryPlan {
  /** The cluster that it is of. */
  repository: PhysicalRepository;
  backup: Backup;
  route: Route;
  until: StopCondition;
  /** What the rest of the repository says about a recovery to this target. */
  audit?: Pick<PassEvidence, "archive" | "unexplained">;
}

export interface ReplayOptions extends PlanOptions {
  timeline?: number;
  hasArchive: boolean;
}

export async function planRecovery(
  contents: RepositoryContents,
  target: Target,
  options: ReplayOptions,
): Promise<ReplayPlan> {
  if (target.kind === "latest") refusePinAgainstLive(options.timeline, contents.productionsLine?.liveTimeline);
  const repository = clusterFor(contents, timeOf(target, options), options.backup);
  const backups = candidates(repository, options.backup);
  const pinned = options.timeline === undefined ? undefined : await pinnedTimeline(repository, options.timeline);
  const plan = await new Planner(repository, target, backups, pinned).plan(options).catch(async (thrown: unknown) => {
    const error = blameLostHistory(thrown, pinned ? [pinned] : await repository.timelines(), backups);
    throw options.backup === undefined ? blameDamaged(error, repository, timeOf(target, options)) : error;
  });
  if (options.backup === undefined) refuseToSkipDamage(repository, plan.backup, plan);
  refuseDamagedHistory(await repository.timeline(plan.route.timeline));
  await refuseKnownHole(contents, plan);
  return { ...plan, audit: await auditRepository(contents, plan, options) };
}

function timeOf(target: Target, { now }: PlanOptions): Micros | null {
  if (target.kind === "ago") return microsOf(now) - Math.round(target.ms * 1000);
  return target.kind === "time" ? target.time : null;
}

/** The newest cluster, unless the backup that is named, or all that began before the time, are an earlier one's. */
function clusterFor({ clusters }: RepositoryContents, time: Micros | null, label?: string): PhysicalRepository {
  const suits = (backup: Backup): boolean => (label ? backup.label === label : backup.startedBy <= (time ?? Infinity));
  return clusters.find(({ backups }) => backups.some(suits)) ?? clusters[0];
}

/** Finds what a person who knew the repository's whole history would restore for one target. */
class Planner {
  constructor(
    private readonly repository: PhysicalRepository,
    private readonly target: Target,
    /** Newest first. */
    private readonly backups: [Backup, ...Backup[]],
    private readonly pinned: TimelineFacts | undefined,
  ) {}

  async plan(options: PlanOptions): Promise<ReplayPlan> {
    const { target } = this;
    switch (target.kind) {
      case "latest":
        return this.latest(options.backup);
      case "immediate":
        return this.atEndOf((await this.likeliestLine())[0] as Backup);
      case "time":
      case "ago":
        return this.atTime(timeOf(target, options) as Micros);
      case "xid":
        return this.atRecord((record) => endsTransaction(record) && endedXid(record) === target.xid);
      case "name":
        return this.atRecord((record) => restorePointName(record) === target.name);
      case "lsn":
        return this.atLsn(target.lsn);
      case "worst":
        return this.atPickedTime(null);
      case "random":
        return this.atPickedTime(target.seed ?? randomInt(2 ** 32));
    }
  }

  private planFor(backup: Backup, route: Route, until: StopCondition, known: Partial<RecoveryPlan> = {}): ReplayPlan {
    const { repository, target } = this;
    return { repository, target, backup, route, until, resolved: null, time: null, seed: null, ...known };
  }

  private async latest(label: string | undefined): Promise<ReplayPlan> {
    const timelines = await this.repository.timelines();
    if (this.pinned) refuseOutdatedPin(timelines, this.pinned);
    const production = this.pinned ?? productionNow(timelines);
    const [backup] = backupsLeadingTo(production, this.backups);
    if (!backup && label !== undefined && !production.historyFault) {
      const remedy = `to follow its own, set timeline: ${this.backups[0].timeline} in the drill file`;
      throw new UsageError(
        `--backup: production's timeline ${production.timeline} does not descend from ${label}; ${remedy}`,
      );
    }
    if (!backup) throw noBackupLeadsTo(production);
    return this.planFor(backup, production.route, { kind: "end" });
  }

  private async atEndOf(backup: Backup): Promise<ReplayPlan> {
    const until: StopCondition =
      backup.endLsn === null ? { kind: "consistent" } : { kind: "up-to", lsn: backup.endLsn };
    return this.planFor(backup, await routeFrom(this.repository, backup, this.pinned?.timeline), until);
  }

  private async atTime(time: Micros): Promise<ReplayPlan> {
    const { repository, backups } = this;
    const timelines = await repository.timelines();
    const production = this.pinned ?? productionAt(timelines, time);
    const successor = this.pinned ? null : successorAfter(timelines, production, time);
    const { route } = successor ?? production;
    const line = backupsLeadingTo(production, backups).filter((each) => descendsFrom(route.lineage, each));
    const backup = await backupBeforeTime(repository, route, line, time);
    if (!backup) {
      const oldest = line.at(-1);
      if (oldest) await refuseTimeElsewhere({ supply: repository.supply, route, backup: oldest }, time, "after");
      throw this.noBackupBefore(formatTime(time), line);
    }
    for (const later of this.pinned ? [] : timelines.filter(({ timeline }) => timeline > production.timeline)) {
      // One whose beginning is lost may have begun before the time, unless the WAL before it goes that far.
      const [lost, before] = [lostBeginning(later), later.timeline > route.timeline ? route : production.route];
      if (lost && ((await repository.newestTime(before, backup)) ?? 0) < time) throw lost;
    }
    const next = timelines.find(({ began, hasWal }) => !this.pinned && hasWal && (began ?? 0) > time);
    const until: StopCondition = {
      kind: "time",
      time,
      forkedAt: successor?.forkedAt,
      nextTimelineAt: next?.began ?? undefined,
    };
    return this.planFor(backup, route, until, { time, resolved: formatTime(time) });
  }

  private async atRecord(matches: (record: WalRecord) => boolean): Promise<ReplayPlan> {
    const { repository, target, backups } = this;
    const { route, start, end, time } = await locate(repository, target.requested, matches, this.pinned?.timeline);
    const line = backups.filter((each) => descendsFrom(route.lineage, each));
    const backup = await backupBeforeLsn(repository, route, line, start);
    if (!backup) throw this.noBackupBefore(`${target.requested} (${formatLsn(start)})`, line);
    if (target.kind === "xid" && !target.inclusive)
      return this.planFor(backup, route, { kind: "before", lsn: start, xid: target.xid }, { time });
    const until: StopCondition = { kind: "up-to", lsn: end, isMoment: true };
    return this.planFor(backup, route, until, { time, resolved: `lsn:${formatLsn(start)}` });
  }

  /** The same position can lie on several timelines, so it means production's. */
  private async atLsn(lsn: Lsn): Promise<ReplayPlan> {
    const { repository, backups } = this;
    const production = this.pinned ?? productionNow(await repository.timelines());
    const line = backupsLeadingTo(production, backups);
    const backup = await backupBeforeLsn(repository, production.route, line, lsn);
    if (!backup) throw this.noBackupBefore(formatLsn(lsn), line);
    return this.planFor(backup, production.route, { kind: "through", lsn }, { resolved: `lsn:${formatLsn(lsn)}` });
  }

  private noBackupBefore(what: string, line: readonly Backup[]): Error {
    return targetBeforeBackup(what, line.at(-1) ?? (this.backups.at(-1) as Backup));
  }

  /** At random, or without a seed at the point that needs the most WAL. */
  private async atPickedTime(seed: number | null): Promise<ReplayPlan> {
    const { repository, pinned } = this;
    const backups = pinned ? backupsLeadingTo(pinned, this.backups) : this.backups;
    const unlessCold = (backup: Backup): Promise<BackupReach | []> =>
      reachOf(repository, backup, pinned?.timeline).catch(ifThrown<[]>(ColdObject, []));
    const reaches = (await Promise.all(backups.map(unlessCold))).flat();
    const { backup = this.backups[0], time } = seed === null ? pickWorst(reaches) : pickRandom(reaches, seed);
    if (time === null) return { ...(await this.atEndOf(backup)), seed };
    const plan = await this.atTime(time);
    // Between a timeline's end and the next promotion nothing is known, so a time there moves back to that end.
    const timelines = await repository.timelines();
    const end = await repository.newestTime((pinned ?? productionAt(timelines, time)).route, plan.backup);
    if (end !== null && end >= time) return { ...plan, seed };
    const isPastBackup = end !== null && end >= (plan.backup.endedBy ?? plan.backup.startedBy);
    return { ...(await (isPastBackup ? this.atTime(end) : this.atEndOf(plan.backup))), seed };
  }

  /** The backups on production's line, or all of them if that is in doubt or has none. */
  private async likeliestLine(): Promise<Backup[]> {
    const leading = this.pinned ? [this.pinned] : contenders(await this.repository.timelines());
    const line = this.backups.filter((backup) => leading.some(({ route }) => descendsFrom(route.lineage, backup)));
    const live = leading.find(({ isVouchedFor }) => isVouchedFor);
    if (live && line.length === 0) throw noBackupLeadsTo(live);
    return line.length > 0 ? line : this.backups;
  }
}

/** A hole that the listing shows on the way to the target fails the drill before a large backup is unpacked in vain. */
async function refuseKnownHole(contents: RepositoryContents, plan: ReplayPlan): Promise<void> {
  const { repository, backup, route, until } = plan;
  const { geometry } = repository;
  const ownHole = route.firstAbsent(geometry.segmentAt(backup.startLsn));
  if (backup.bundlesWal === false && ownHole <= geometry.segmentAt(lastByteOf(backup)))
    refuseOverwritten(contents, route.nameAt(ownHole));
  if (backup.endLsn === null || until.kind === "time" || until.kind === "consistent") return;
  const lastByte = (lsn: Lsn): number => geometry.segmentAt(lsn - 1n);
  const needed = Math.min(route.last, until.kind === "end" ? route.last : lastByte(until.lsn));
  const hole = route.firstAbsent(lastByte(backup.endLsn) + 1);
  if (hole > needed) return;
  refuseOverwritten(contents, route.nameAt(hole));
  throw walGap(route.nameAt(hole), await repository.newestTime(route, backup, hole - 1));
}

/** A new cluster reuses the old one's file names, and "missing" would puzzle someone who can see the file. */
function refuseOverwritten({ clusters }: RepositoryContents, name: string): void {
  if (clusters.some(({ index, catalogue }) => !catalogue.isOneCluster && index.names.has(name)))
    throw walCorrupt(name, "it is from another cluster, such as pg_upgrade or initdb makes");
}
