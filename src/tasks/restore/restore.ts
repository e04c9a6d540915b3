import { mkdir } from "node:fs/promises";
import { validateChecks } from "../../checks/verify.ts";
import { roundMs } from "../../core/clock.ts";
import { messageOf } from "../../core/errors.ts";
import { withScope } from "../../core/scope.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { withoutServices } from "../../drill/file/without-services.ts";
import { RunLifecycle } from "../../drill/lifecycle.ts";
import { mayBeRotten, onBestMirror } from "../../drill/mirrors/best-mirror.ts";
import type { PipelineOptions, PublishedReport } from "../../drill/options.ts";
import { ProductionOnlooker } from "../../drill/production/onlooker.ts";
import type { Repository } from "../../drill/stages/open.ts";
import { recoverTargets } from "../../drill/stages/recover.ts";
import { judgeTarget, measureRpo } from "../../drill/target-result.ts";
import type { Physical, PhysicalRecovery } from "../../recovery/physical/recovery.ts";
import type { Report } from "../../result/report.ts";
import { giveToSandboxUser } from "../../sandbox/user.ts";
import { workspaceAt } from "../../sandbox/workspace.ts";
import { requirePhysical } from "../../sources/registry.ts";
import type { Target } from "../../spec/target.ts";
import { backupToResumeWith, beginAttempt } from "./attempt.ts";
import { formatStep } from "./cutover/step.ts";
import { claimDestination, isResuming, type RestoreArguments, type RestoreDestination } from "./destination.ts";
import { countDiscarded } from "./discarded.ts";
import { noteFinished } from "./finished.ts";
import { Installation, type RestoreResult } from "./installation.ts";
import { prepareResumption } from "./resume.ts";
import { defaultTarget, forgetRefusedTarget, noteRefusedTarget, requireNoRefusedTarget } from "./target.ts";

/** Nothing has been recovered, and the same command should work once the machine is put right. */
const UNFIT_MACHINE = ["version-unsupported", "sandbox-unavailable", "isolation-unproven", "disk-full"];

/** The repository has no such point, so the target is not one to go on with. */
const BAD_TARGET = ["target-before-backup", "target-not-reached", "target-ambiguous"];

/** The real recovery: a drill that works inside its destination, and hands the copy over instead of deleting it. */
export function runRestore(
  given: Drill,
  request: RestoreArguments,
  options: PipelineOptions,
): Promise<PublishedReport[]> {
  requirePhysical(given.source, "restore");
  const isResumed = isResuming(request);
  const unaimed = given.isAimed || isResumed ? undefined : defaultTarget(given);
  const drill = {
    ...withoutServices(given),
    checks: given.checks.filter(({ type }) => type !== "command" && type !== "http"),
    objectives: { ...given.objectives, ...(isResumed && { rto: undefined }) },
    warnings: [...(unaimed?.assumptions ?? []), ...(given.warnings ?? [])],
  };
  const asked = given.isAimed ? given.targets[0] : unaimed?.target;
  // The destination stays locked until the run has cleaned up and has labelled it.
  return withScope((scope) =>
    RunLifecycle.around(drill, options, async (lifecycle) => {
      await validateChecks(drill);
      if (request.resume && unaimed) await requireNoRefusedTarget(request.to);
      const destination = await claimDestination(drill, { outDir: lifecycle.run.outDir, scope }, request);
      return restoreInto(destination, lifecycle, drill, { ...request, asked });
    }),
  );
}

async function restoreInto(
  destination: RestoreDestination,
  lifecycle: RunLifecycle,
  drill: Drill,
  { asked, backup, mirror }: RestoreArguments & { asked: Target | undefined },
): Promise<PublishedReport[]> {
  const { run } = lifecycle;
  const onlooker = new ProductionOnlooker(lifecycle, drill);
  const workspace = workspaceAt(destination.workFolder);
  const installation = new Installation(drill, destination, workspace);
  lifecycle.scope.defer(() => installation.tidyUp());
  const attempt = await beginAttempt(run, destination, asked);
  const { target } = attempt;
  await mkdir(workspace.root);
  const tablespaces = new Map([...destination.tablespaces].filter(([old]) => /^\d+$/.test(old)));

  let isTouched = false;
  let hasWritten = false;
  async function recoverFrom(repository: Repository<PhysicalRecovery>): Promise<RestoreResult> {
    let label = backup;
    try {
      if (destination.isResumed) label = await backupToResumeWith(run, repository.recovery, attempt, backup);
    } catch (error) {
      return { target, failure: lifecycle.failureOf(error) };
    }
    if (destination.isResumed) installation.keep();
    isTouched = true;
    const resumable = await prepareResumption(lifecycle, destination, attempt, hasWritten);
    await Promise.all([...tablespaces.values()].map(giveToSandboxUser));
    const placement = { backup: label, tablespaces, resumable };
    const [recovered = { target }] = await recoverTargets<Physical>(repository, [target], placement);
    hasWritten ||= recovered.site !== undefined;
    // The damage may have been done on the way here, and the next attempt must inherit neither it nor the backup.
    if (recovered.failure?.code === "backup-damaged" || mayBeRotten(recovered)) {
      await resumable.downloads.giveUp();
      await attempt.noteBackup(undefined);
    }
    return { ...recovered, assumptions: resumable.describe() };
  }
  const wish = { target, mirror, backup, preferredBackup: backup ?? attempt.earlierBackup, workspace };
  const { result, isBehind } = await onBestMirror(lifecycle, drill, wish, recoverFrom);

  const isBadTarget = BAD_TARGET.includes(result.failure?.code ?? "");
  if (!isTouched && isBadTarget) await attempt.withdraw();
  await forgetRefusedTarget(destination.dataDir);
  // Left empty, the folder would let a --resume without --target go on to latest.
  if (result.failure && target.kind !== "latest") {
    if (!isBadTarget) destination.keepRecord(`Nothing has been restored yet. --resume goes on to ${target.requested}.`);
    else if (!hasWritten && !destination.isResumed) await noteRefusedTarget(run, destination.dataDir, target);
  }
  if (!isTouched) return conclude(lifecycle, drill, installation, await withProduction(onlooker, result));

  if (hasWritten && tablespaces.size > 0) installation.keep();
  const installed = await install(lifecycle, drill, installation, result);
  const discarded = await discardedBy(lifecycle, drill, result);
  const own = {
    ...installed.own,
    ...(discarded && { discarded: { ...discarded, isLowerBound: discarded.isLowerBound || isBehind } }),
  };
  const wall = destination.isResumed ? undefined : installed.wall;
  return conclude(lifecycle, drill, installation, await withProduction(onlooker, { ...installed, wall, own }));
}

/** Its answer is waited for only once the RTO's clock has stopped. */
async function withProduction(onlooker: ProductionOnlooker, result: RestoreResult): Promise<RestoreResult> {
  const fence = await onlooker.fencingStep(result);
  const assumptions = [
    ...(await onlooker.warnings(result, { replacesProduction: true })),
    ...(result.assumptions ?? []),
  ];
  const { own } = result;
  const cutover = fence && own?.cutover ? [formatStep({ text: fence }), ...own.cutover] : undefined;
  return { ...result, assumptions, own: cutover ? { ...own, cutover } : own };
}

/** Judges the restore, leaves the destination as the verdict requires, and publishes the report. */
async function conclude(
  lifecycle: RunLifecycle,
  drill: Drill,
  installation: Installation,
  result: RestoreResult,
): Promise<PublishedReport[]> {
  const { run } = lifecycle;
  const measured = await measureRpo(result.repository?.recovery, run.startedAt, drill);
  // An RPO that cannot be measured casts no doubt on the data, and nobody would restore again to learn it.
  const rpo = measured.rpo.ms === null ? { ...measured, rpo: { ...measured.rpo, objective: null } } : measured;
  const report = judgeTarget(run, "restore", drill, result, { rpo });
  await lifecycle.cleanUp();
  if (report.cutover && !report.failure) {
    await noteFinished(installation.destination, report).catch((error: unknown) => {
      const text = `Repeating this with --resume will not find the restore finished: ${messageOf(error)}`;
      run.emit({ type: "note", level: "warn", text });
    });
  }
  await installation.label(report.failure, run.id);
  return lifecycle.publish([report]);
}

/** Counted once the RTO's clock has stopped. A good restore stays good if the count fails or is interrupted. */
async function discardedBy(
  { run, watchdog }: RunLifecycle,
  drill: Drill,
  { plan, recovered }: RestoreResult,
): Promise<Report["discarded"]> {
  if (!plan || !recovered || plan.until.kind === "end" || watchdog.signal.aborted) return undefined;
  run.emit({ type: "note", level: "info", text: "Counting the later commits that this restore leaves behind" });
  try {
    return await watchdog.watch(
      "reading later WAL",
      countDiscarded(plan, recovered.stop, drill.timeline !== undefined),
    );
  } catch (error) {
    run.emit({ type: "note", level: "warn", text: `They could not be counted: ${messageOf(error)}` });
    return { commits: 0, ms: null, isLowerBound: true };
  }
}

/** Moves whatever was recovered to its place. For a finished restore, the time that takes is part of the RTO. */
async function install(
  lifecycle: RunLifecycle,
  drill: Drill,
  installation: Installation,
  result: RestoreResult,
): Promise<RestoreResult> {
  const { run } = lifecycle;
  const { failure, site, loaded, wall } = result;
  const nothingWritten = !site || UNFIT_MACHINE.includes(failure?.code ?? "");
  if (!loaded && nothingWritten && !installation.holdsData) return result;
  const kept = { ...result, own: { directory: installation.keep() } };
  const began = run.clock();
  try {
    if (failure || !wall?.measuredMs) return await installation.rescue(result).then(() => kept);
    const erasures = (drill.warnings ?? []).filter(({ id }) => id === "erasures-skipped");
    const cutover = [...erasures.map(({ text }) => text), ...(await installation.finish(result))];
    const measuredMs = roundMs(wall.measuredMs + run.clock() - began);
    return { ...kept, wall: { ...wall, measuredMs }, own: { ...kept.own, cutover } };
  } catch (error) {
    const cause = lifecycle.failureOf(error);
    run.emit({ type: "note", level: "warn", text: await installation.rescueAfter(error, result) });
    return { ...kept, wall: undefined, failure: failure ?? cause };
  }
}
