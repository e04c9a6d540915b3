import { randomInt } from "node:crypto";
import type { Backup } from "../../../backup/catalogue.ts";
import { formatLsn, type Lsn } from "../../../core/lsn.ts";
import { formatTime, type Micros, microsOf } from "../../../core/time.ts";
import type { Target } from "../../../spec/target.ts";
import { endedXid, endsTransaction, restorePointName } from "../../../wal/contents.ts";
import { walGap } from "../../../wal/faults.ts";
import type { WalRecord } from "../../../wal/record.ts";
import type { Route } from "../../../wal/route.ts";
import type { PlanOptions, RecoveryPlan } from "../../recovery.ts";
import type { StopCondition } from "../stop.ts";
import { backupBeforeLsn, backupBeforeTime, candidates, damagedBackup, targetBeforeBackup } from "./choose.ts";
import { type LocatedRecord, locate } from "./locate.ts";
import { pickRandom, pickWorst } from "./pick.ts";
import type { PhysicalRepository } from "./repository.ts";
import { routeAtTime, successorAt } from "./succession.ts";
import { descendsFrom, routeFrom } from "./timelines.ts";
import { reachOf } from "./windows.ts";

/** Which backup to restore, along which timelines, to where. */
export interface ReplayPlan extends RecoveryPlan {
  backup: Backup;
  route: Route;
  until: StopCondition;
}

interface ReplayOptions extends PlanOptions {
  timeline?: number;
}

export async function planRecovery(
  repository: PhysicalRepository,
  target: Target,
  options: ReplayOptions,
): Promise<ReplayPlan> {
  const plan = await resolve(repository, target, options);
  if (options.backup === undefined) refuseToSkipDamage(repository, plan, target);
  await refuseKnownHole(repository, plan);
  return plan;
}

async function resolve(repository: PhysicalRepository, target: Target, options: ReplayOptions): Promise<ReplayPlan> {
  const named = candidates(repository, options.backup);
  const backups = await onTimeline(repository, named, options.timeline);
  const oldest = backups.at(-1) ?? named[0];
  const blank = { target, resolved: null, time: null, seed: null };

  const fromBackup = async (backup: Backup, until: StopCondition): Promise<ReplayPlan> => ({
    ...blank,
    backup,
    route: await routeFrom(repository, backup, options.timeline),
    until,
  });
  const immediately = (backup: Backup): Promise<ReplayPlan> =>
    fromBackup(backup, backup.endLsn === null ? { kind: "consistent" } : { kind: "up-to", lsn: backup.endLsn });

  async function atTime(time: Micros, given?: Backup): Promise<ReplayPlan> {
    const backup = given ?? (await backupBeforeTime(repository, backups, time));
    if (!backup) throw targetBeforeBackup(formatTime(time), oldest);
    const plan = { ...(await fromBackup(backup, { kind: "time", time })), time, resolved: formatTime(time) };
    if (options.timeline) return plan;
    const route = await routeAtTime(repository, backup, plan.route, time);
    const successor = await successorAt(repository, backup, route, time);
    const ancestors = successor ? backups.filter((each) => descendsFrom(successor.lineage, each)) : [];
    const ancestor = await backupBeforeTime(repository, ancestors, time);
    return successor && ancestor ? { ...plan, backup: ancestor, route: successor } : { ...plan, route };
  }

  /** Between an abandoned timeline's end and the next promotion nothing ran, so a time there moves back to that end. */
  async function atPickedTime(time: Micros, given?: Backup): Promise<ReplayPlan> {
    const plan = await atTime(time, given);
    const end = await repository.newestTime(plan.route, plan.backup, plan.route.last);
    if (end === null || end >= time) return plan;
    return end < (plan.backup.endedBy ?? plan.backup.startedBy) ? immediately(plan.backup) : atTime(end, plan.backup);
  }

  async function atRecord(matches: (record: WalRecord) => boolean, inclusive: boolean): Promise<ReplayPlan> {
    const { route, start, end, time }: LocatedRecord = await locate(
      repository,
      target.requested,
      matches,
      options.timeline,
    );
    const backup = backupBeforeLsn(
      backups.filter((each) => descendsFrom(route.lineage, each)),
      start,
    );
    if (!backup) throw targetBeforeBackup(`${target.requested} (${formatLsn(start)})`, oldest);
    const until: StopCondition = inclusive ? { kind: "up-to", lsn: end } : { kind: "before", lsn: start };
    return { ...blank, backup, route, until, time, resolved: inclusive ? `lsn:${formatLsn(start)}` : null };
  }

  switch (target.kind) {
    case "latest":
      return fromBackup(backups[0] ?? named[0], { kind: "end" });
    case "immediate":
      return immediately(backups[0] ?? named[0]);
    case "time":
      return atTime(target.time);
    case "ago":
      return atTime(microsOf(options.now) - Math.round(target.ms * 1000));
    case "xid":
      return atRecord((record) => endsTransaction(record) && endedXid(record) === target.xid, target.inclusive);
    case "name":
      return atRecord((record) => restorePointName(record) === target.name, true);
    case "lsn": {
      const backup = backupBeforeLsn(backups, target.lsn);
      if (!backup) throw targetBeforeBackup(formatLsn(target.lsn), oldest);
      return {
        ...(await fromBackup(backup, { kind: "through", lsn: target.lsn })),
        resolved: `lsn:${formatLsn(target.lsn)}`,
      };
    }
    case "random":
    case "worst": {
      const reaches = await Promise.all(backups.map((backup) => reachOf(repository, backup, options.timeline)));
      const seed = target.kind === "random" ? (target.seed ?? randomInt(2 ** 32)) : null;
      const { backup, time } = seed === null ? pickWorst(reaches) : pickRandom(reaches, seed);
      return { ...(await (time === null ? immediately(backup ?? oldest) : atPickedTime(time, backup))), seed };
    }
  }
}

async function onTimeline(
  repository: PhysicalRepository,
  backups: Backup[],
  pinned: number | undefined,
): Promise<Backup[]> {
  if (pinned === undefined) return backups;
  const lineage = await repository.lineage(pinned);
  return backups.filter((backup) => backup.timeline === pinned || (lineage !== null && descendsFrom(lineage, backup)));
}

/** Passing on an older backup would hide that the one which should have served is broken. */
function refuseToSkipDamage(
  { catalogue, backups }: PhysicalRepository,
  { backup, time }: ReplayPlan,
  target: Target,
): void {
  const newest = target.kind === "latest" || target.kind === "immediate";
  const limit =
    time ??
    (newest ? Number.POSITIVE_INFINITY : (backups[backups.indexOf(backup) - 1]?.startedBy ?? Number.POSITIVE_INFINITY));
  const skipped = catalogue.damaged.find(({ takenAt }) =>
    takenAt === null ? newest : takenAt >= backup.startedBy && takenAt <= limit,
  );
  if (skipped) throw damagedBackup(skipped, backup);
}

/** A hole that the listing shows on the way to the target fails the drill before a large backup is unpacked in vain. */
async function refuseKnownHole(repository: PhysicalRepository, { backup, route, until }: ReplayPlan): Promise<void> {
  if (backup.endLsn === null || until.kind === "time" || until.kind === "consistent") return;
  const { geometry } = repository;
  const lastByte = (lsn: Lsn): number => geometry.segmentAt(lsn - 1n);
  const needed = Math.min(route.last, until.kind === "end" ? route.last : lastByte(until.lsn));
  const hole = route.firstAbsent(lastByte(backup.endLsn) + 1);
  if (hole <= needed) throw walGap(route.nameAt(hole), await repository.newestTime(route, backup, hole - 1));
}
