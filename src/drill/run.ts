import { validateChecks } from "../checks/verify.ts";
import { blamesBackup, messageOf, UsageError } from "../core/errors.ts";
import { Scope } from "../core/scope.ts";
import { refuseInsideRepository } from "../evidence/repository-guard.ts";
import type { ReplayPlan } from "../recovery/physical/plan/plan.ts";
import type { Failure, Report } from "../result/report.ts";
import type { Run } from "../result/run.ts";
import { type Attempt, findNewestRecord, reportOf } from "./attempt.ts";
import type { Drill } from "./file/schema.ts";
import { type Recovered, type RecoverOptions, recover } from "./recover.ts";
import { failureOf } from "./report/assemble.ts";
import { clearLeftovers, Session, type SessionOptions } from "./session.ts";
import { stepThrough } from "./step.ts";
import { Timeline } from "./timeline.ts";

export interface DrillOptions extends RecoverOptions, SessionOptions {
  kind?: "drill" | "restore";
  /** Called when the recovery has failed or been interrupted, while its sandbox still exists. */
  rescue?(session: Session, attempt: Attempt): Promise<void>;
  /** Times the people's phases, before and after the machine's. */
  attendant?: { before(run: Run): Promise<void>; after(run: Run): Promise<void> };
  /** Gets the finished reports while the copy is still up; the copy goes when it resolves. */
  hold?(reports: Report[], psqlCommand: string[]): Promise<void>;
}

/** Runs a drill and returns a report for each of its targets, whatever happens. It throws only a UsageError. */
export async function runDrill(run: Run, drill: Drill, options: DrillOptions = {}): Promise<Report[]> {
  if (drill.targets.length > 1 && (options.hold || options.attendant)) {
    throw new UsageError("--keep and --attended need a single target; choose one with --target.");
  }
  await refuseInsideRepository(drill, run.outDir, "give --out a folder elsewhere");
  await validateChecks(drill);
  await clearLeftovers(run, drill);
  const attempts: Attempt[] = drill.targets.map((target) => ({ target }));
  const reports = new Map<Attempt, Report>();
  for (let open = attempts; open.length > 0; open = attempts.filter((attempt) => !reports.has(attempt))) {
    for (const [attempt, report] of await restoreOnce(run, drill, open, options)) reports.set(attempt, report);
  }
  return attempts.map((attempt) => reports.get(attempt) as Report);
}

/** One session. It reports on as many of the targets as its one restore can serve, and always on at least one. */
async function restoreOnce(
  run: Run,
  drill: Drill,
  attempts: Attempt[],
  options: DrillOptions,
): Promise<Map<Attempt, Report>> {
  const scope = new Scope();
  const timeline = new Timeline(run);
  const session = new Session(drill, scope, run.signal, options);
  // A plan from an earlier session belongs to that session's reading of the repository.
  for (const attempt of attempts) attempt.plan = undefined;
  const settle = (attempt: Attempt): void => {
    attempt.phases ??= timeline.phases(drill.tabletop.phases);
  };
  let recovered: Recovered | undefined;
  let lostAt: Date | undefined;
  try {
    try {
      const [only] = attempts;
      if (only && drill.targets.length === 1) {
        if (options.attendant) lostAt = await options.attendant.before(run).then(() => new Date());
        recovered = await recover(run, session, only, options);
        if (!only.verification?.failure) await options.attendant?.after(run);
        settle(only);
      } else await stepThrough(run, session, attempts, options.backup, settle);
    } catch (error) {
      if (error instanceof UsageError) throw error;
      const failure = failureOf(run, session.guard.signal.aborted ? session.guard.signal.reason : error);
      for (const attempt of struckBy(failure, attempts)) settle(Object.assign(attempt, { failure }));
      if (attempts[0]) await options.rescue?.(session, attempts[0]);
    }
    const context = {
      run,
      session,
      kind: options.kind ?? "drill",
      lostAt,
      newestRecord: await findNewestRecord(session),
    };
    const reports = new Map(
      attempts.flatMap((attempt) =>
        attempt.phases ? [[attempt, reportOf(attempt, attempt.phases, context)] as const] : [],
      ),
    );
    session.restoration?.site.meter.closeLog();
    if (recovered && options.hold && !run.signal.aborted) {
      const { sandbox, port, user } = recovered.arrival.server;
      const psql = [...sandbox.psqlCommand, "-p", String(port), "-U", user, "-d", drill.database];
      await options.hold([...reports.values()], psql);
    }
    return reports;
  } finally {
    for (const fault of await scope.close()) {
      run.emit({ type: "note", level: "warn", text: `Clean-up failed; run pgrehearse clean. ${messageOf(fault)}` });
    }
  }
}

/** Damage to one backup or its WAL says nothing of targets that have another; they are left for a restore of their own. */
function struckBy(failure: Failure, attempts: readonly Attempt[]): Attempt[] {
  const open = attempts.filter(({ phases }) => !phases);
  if (!blamesBackup(failure.code)) return open;
  const [restored] = attempts
    .flatMap(({ plan }) => plan ?? [])
    .sort((a, b) => Number(a.backup.startLsn - b.backup.startLsn));
  // The archive ends in the same place for every backup.
  const shares = (plan: ReplayPlan): boolean =>
    plan.route.timeline === restored?.route.timeline &&
    (plan.backup === restored.backup || failure.code === "target-not-reached");
  return open.filter(({ plan }) => !plan || shares(plan));
}
