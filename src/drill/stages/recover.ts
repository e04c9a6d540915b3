import { SoundTables } from "../../checks/integrity/sound-tables.ts";
import { roundMs } from "../../core/clock.ts";
import type { LoadedBackup, RecoveredServer, Recovery, RecoveryTypes } from "../../recovery/recovery.ts";
import type { Run } from "../../result/run.ts";
import { requirePrivateNetwork } from "../../services/validate.ts";
import type { Target } from "../../spec/target.ts";
import { type Placement, RestoreSite } from "../restore-site.ts";
import type { TargetResult } from "../target-result.ts";
import type { Repository, UnlistedRepository } from "./open.ts";
import { divideChecks, serveCopy, withAllChecks } from "./serve.ts";
import { needsWritableCopy, syncIfWritten, type VerifiedCopy, verifyCopy } from "./verify.ts";

/** Targets that one restore can step through. */
interface PlannedRestore<T extends RecoveryTypes> {
  plans: T["plan"][];
  /** Finding them counts towards their RTO, and not towards that of the others. */
  planningMs: number;
}

interface RestoreOptions extends Placement {
  /** The services stay up, for a person to look at. */
  keepsServices?: boolean;
}

/** Plans, restores and verifies each target, one restore at a time. Results are in the order of the targets. */
export async function recoverTargets<T extends RecoveryTypes = RecoveryTypes>(
  repository: Repository<Recovery<T>> | UnlistedRepository,
  targets: readonly Target[],
  { backup, ...options }: RestoreOptions & { backup?: string } = {},
): Promise<TargetResult<T>[]> {
  if (!repository.recovery) return targets.map((target) => ({ target, repository, failure: repository.failure }));
  const { lifecycle, recovery, phases } = repository;
  const { run } = lifecycle;
  const listingMs = run.clock() - phases.startOf("fetch");
  const { restores, refusals } = await planRestores(run, recovery, targets, backup);
  const results: TargetResult<T>[] = refusals.map(({ target, error }) => ({
    target,
    repository,
    spans: phases.spans(),
    failure: lifecycle.failureOf(error),
  }));
  for (const { plans, planningMs } of restores) {
    const planned = { plans, planningMs: listingMs + planningMs };
    results.push(...(await restoreOnce(repository, planned, options, results.at(-1)?.site)));
  }
  return results.sort((a, b) => targets.indexOf(a.target) - targets.indexOf(b.target));
}

/** One restore, which steps through the targets that share it. It takes the place of the `previous` one. */
async function restoreOnce<T extends RecoveryTypes>(
  repository: Repository<Recovery<T>>,
  { plans, planningMs }: PlannedRestore<T>,
  { keepsServices = false, ...placement }: RestoreOptions,
  previous: RestoreSite | undefined,
): Promise<TargetResult<T>[]> {
  const { lifecycle, recovery } = repository;
  const { run } = lifecycle;
  const results: TargetResult<T>[] = [];
  const shared = plans.length > 1;
  const soundTables = shared ? new SoundTables() : undefined;
  let site: RestoreSite | undefined;
  let loaded: LoadedBackup<T> | undefined;
  try {
    requirePrivateNetwork(repository.drill);
    await previous?.discard();
    let rtoFrom = run.clock() - planningMs;
    site = await RestoreSite.create(repository);
    loaded = await site.restore((request) => recovery.fetch(plans, request), placement);
    for (const nth of plans.keys()) {
      const { reachedAt, ...found } = await reachAndVerify(site, loaded, {
        nth,
        of: plans.length,
        rtoFrom,
        soundTables,
        keepsServices,
      });
      const plan = loaded.planOf(nth);
      results.push({ target: plan.target, repository, plan, loaded, shared, ...found, ...site.observe() });
      // A recovery to a later target would not have stopped here.
      rtoFrom += run.clock() - reachedAt;
    }
  } catch (error) {
    for (const plan of plans.filter((each) => !results.some((result) => result.plan === each))) {
      const failure = lifecycle.failureOf(loaded?.faultOf(plan) ?? error);
      results.push({ target: plan.target, repository, plan, loaded, shared, failure, ...site?.observe() });
    }
  }
  return results;
}

type VerifiedTarget<T extends RecoveryTypes> = Pick<TargetResult<T>, "recovered" | "verified" | "served" | "wall">;

interface TargetTurn {
  nth: number;
  of: number;
  rtoFrom: number;
  soundTables?: SoundTables;
  keepsServices: boolean;
}

/** The last target is promoted. An earlier one is read where replay pauses, or on a fork if the checks must write. */
async function reachAndVerify<T extends RecoveryTypes>(
  site: RestoreSite,
  { copy, stopOf, planOf }: LoadedBackup<T>,
  { nth, of, rtoFrom, soundTables, keepsServices }: TargetTurn,
): Promise<VerifiedTarget<T> & { reachedAt: number }> {
  const { drill, lifecycle } = site.repository;
  const { run, watchdog } = lifecycle;
  const [stop, goesOn] = [stopOf(nth), nth < of - 1];
  // An RTO ends with the data on disk, and syncing at every point is worth its time only to judge an objective.
  const hasRto = of === 1 || drill.objectives.rto !== undefined;

  async function verify(recovered: T["server"]): Promise<VerifiedTarget<T>> {
    const writableMs = roundMs(run.clock() - rtoFrom);
    const atTarget: RecoveredServer = { ...recovered, recoveredTo: planOf(nth).time ?? recovered.recoveredTo };
    const checks = divideChecks(drill, planOf(nth).target);
    const checkData = (): Promise<VerifiedCopy> =>
      verifyCopy(site.repository, { ...drill, checks: checks.onData }, atTarget, soundTables);
    const ofData = await site.examine(recovered, checkData, { sync: hasRto, goesOn });
    if (hasRto) await syncIfWritten(recovered, ofData, watchdog);
    const checkedMs = run.clock() - rtoFrom;
    const serving = { verified: ofData, probes: checks.probes, isKept: keepsServices };
    const { served, startupMs } = await serveCopy(site, atTarget, serving);
    const wall = { writableMs, measuredMs: startupMs === null ? null : roundMs(checkedMs + startupMs) };
    return { recovered, verified: withAllChecks(drill, ofData, checks, served), served, ...(hasRto && { wall }) };
  }

  site.repository.phases.forget("startup");
  const recovered = await (goesOn ? copy.advance(stop) : copy.promote(stop));
  const reachedAt = run.clock();
  // Only a promoted server says which timeline it followed, and `latest` must show that.
  const mustPromote = hasRto || needsWritableCopy(drill) || planOf(nth).target.kind === "latest";
  const found = recovered && !(goesOn && mustPromote) ? await verify(recovered) : undefined;
  if (found && !(goesOn && found.verified?.needsPromotion)) return { ...found, reachedAt };
  const fork = await copy.fork();
  const onFork = await verify(await fork.promote(stop));
  await fork.discard();
  return { ...onFork, reachedAt };
}

/** Each target gets the backup that a real recovery to it would use, whatever the others need. */
async function planRestores<T extends RecoveryTypes>(
  run: Run,
  recovery: Recovery<T>,
  targets: readonly Target[],
  backup: string | undefined,
): Promise<{ restores: PlannedRestore<T>[]; refusals: { target: Target; error: unknown }[] }> {
  const restores: PlannedRestore<T>[] = [];
  const refusals = [];
  for (const target of targets) {
    try {
      const began = run.clock();
      const plan = await recovery.plan(target, { now: run.startedAt, backup });
      const shared = restores.find(({ plans: [first] }) => first && recovery.canShareRestore(first, plan));
      const restore = shared ?? { plans: [], planningMs: 0 };
      if (!shared) restores.push(restore);
      restore.plans.push(plan);
      restore.planningMs += run.clock() - began;
    } catch (error) {
      refusals.push({ target, error });
    }
  }
  return { restores, refusals };
}
