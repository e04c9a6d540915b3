import { validateChecks } from "../checks/verify.ts";
import { roundMs } from "../core/clock.ts";
import { messageOf, UsageError } from "../core/errors.ts";
import { Scope } from "../core/scope.ts";
import { claimReportFolders, type ReportFolders } from "../evidence/report-folders.ts";
import { refuseOutputsInRepository } from "../evidence/repository-guard.ts";
import { RunLogs } from "../evidence/run-logs.ts";
import type { FetchedBackup, LoadedBackup, Recovery, RecoveryPlan, RestoreSite } from "../recovery/recovery.ts";
import { NEEDS_PROMOTION, type RecoveredServer } from "../recovery/recovery.ts";
import { Watchdog } from "../recovery/watchdog.ts";
import type { Failure, Report } from "../result/report.ts";
import type { Run } from "../result/run.ts";
import { newRunId, startRun, type TimedRun } from "../result/start-run.ts";
import { innerWorkspace, removeTree, type Workspace } from "../sandbox/workspace.ts";
import type { Drill } from "./file/schema.ts";
import { acquireDrillLock } from "./lock.ts";
import type { Attendant, DrillOptions, PipelineOptions, PublishedReport, RecoverOptions } from "./options.ts";
import { PhaseTimer } from "./phase-timer.ts";
import { assembleReport } from "./report/assemble.ts";
import { failureOf } from "./report/failure.ts";
import { withDefaultRpo } from "./report/objectives.ts";
import { judge } from "./stages/judge.ts";
import { clearLeftovers, type OpenedSource, openRepository } from "./stages/open.ts";
import { planRestores } from "./stages/plan.ts";
import { SandboxProvider } from "./stages/provision.ts";
import { publishReports } from "./stages/publish.ts";
import { needsWritableCopy, syncIfWritten, type VerifiedCopy, verifyCopy } from "./stages/verify.ts";
import { findingsOf, measureRpo, type TargetResult } from "./target-result.ts";

type ReachedTarget = Pick<TargetResult, "recovered" | "verified" | "wall"> & { pausedAt: number };

/** One drill, with a report for each of its targets whatever happens. It throws only a UsageError. */
export function runDrill(written: Drill, options: DrillOptions): Promise<PublishedReport[]> {
  const drill = { ...written, objectives: withDefaultRpo(written.objectives) };
  const { backup, attendant, keep } = options;
  return Pipeline.run(drill, options, async (pipeline) => {
    await validateChecks(drill);
    if (attendant) await pipeline.attend(attendant, "detect", "decide");
    const results = await pipeline.recoverTargets({ backup });
    if (attendant && results.every(({ verified }) => verified?.failure === null))
      await pipeline.attend(attendant, "cutover");
    const reports = await pipeline.judge("drill", results);
    const kept = keep && !options.signal.aborted ? results[0]?.recovered : undefined;
    if (!kept) await pipeline.cleanUp();
    const published = await pipeline.publish(reports);
    if (kept) await keep?.(kept.server);
    return published;
  });
}

/**
 * The stages of a run, in their order: open, plan, recover, verify, judge, publish. Every command that restores
 * anything goes through them, and only this class starts and ends phases.
 */
export class Pipeline {
  /** What the run has started; `cleanUp` ends it in reverse order. */
  readonly scope = new Scope();
  readonly watchdog: Watchdog;
  readonly run: Run;
  private readonly phases: PhaseTimer;
  private readonly logs: RunLogs;
  private opened: OpenedSource | undefined;
  /** A run holds one restore at a time. */
  private restoreScope = new Scope();
  private provider: SandboxProvider | undefined;
  private interruption: Failure | undefined;
  private publishing = false;

  private constructor(
    run: TimedRun,
    readonly drill: Drill,
    private readonly folders: ReportFolders,
    private readonly options: PipelineOptions,
    private readonly unlock: () => void,
  ) {
    this.run = run;
    this.watchdog = new Watchdog(run.signal, drill.sandbox.stallAfter);
    this.phases = new PhaseTimer(run);
    this.logs = new RunLogs(run, drill, (error) => this.watchdog.abort(error));
  }

  /** Claims the report's folder, starts the clock, and cleans up after `task` however that ends. */
  static async run<T>(drill: Drill, options: PipelineOptions, task: (pipeline: Pipeline) => Promise<T>): Promise<T> {
    const { signal, observer } = options;
    await refuseOutputsInRepository(drill);
    const id = newRunId();
    const folders = await claimReportFolders(drill, id, options.out);
    const unlock = options.exclusive ? await acquireDrillLock(drill, signal, observer.tell) : () => {};
    const pipeline = new Pipeline(startRun(id, folders.path, signal), drill, folders, options, unlock);
    observer.started(pipeline.run);
    try {
      return await task(pipeline);
    } finally {
      await pipeline.cleanUp();
      pipeline.logs.close([]);
      unlock();
      if (!pipeline.publishing) await folders.discard();
    }
  }

  /** Open, plan, recover and verify, for all the drill's targets. Results are in the order of the drill file. */
  async recoverTargets(options: RecoverOptions): Promise<TargetResult[]> {
    const { run, drill } = this;
    const results: TargetResult[] = [];
    try {
      const recovery: Recovery = await this.open(options);
      const { restores, refusals } = await planRestores(recovery, drill.targets, { ...options, now: run.startedAt });
      for (const { target, error } of refusals) results.push(this.failed({ target }, error));
      const planningMs = run.clock() - this.phases.startOf("fetch");
      for (const plans of restores) results.push(...(await this.recoverTogether(recovery, plans, planningMs, options)));
    } catch (error) {
      return drill.targets.map((target) => this.failed({ target }, error));
    }
    return results.sort((a, b) => drill.targets.indexOf(a.target) - drill.targets.indexOf(b.target));
  }

  /** One restore, which steps through the targets that share it. */
  private async recoverTogether(
    recovery: Recovery,
    plans: RecoveryPlan[],
    planningMs: number,
    options: RecoverOptions,
  ): Promise<TargetResult[]> {
    const results: TargetResult[] = [];
    const shared = plans.length > 1;
    let loaded: LoadedBackup | undefined;
    try {
      await this.discardRestore();
      let rtoFrom = this.run.clock() - planningMs;
      loaded = await this.restore((site) => recovery.fetch(plans, site), options);
      for (let nth = 0; nth < plans.length; nth++) {
        const { pausedAt, ...reached } = await this.reach(loaded, nth, plans.length, rtoFrom);
        const plan = loaded.planOf(nth);
        results.push(this.settled({ target: plan.target, plan, loaded, shared, ...reached }));
        // A recovery to a later target would not have stopped here.
        rtoFrom += this.run.clock() - pausedAt;
      }
    } catch (error) {
      for (const plan of plans.filter((each) => !results.some((result) => result.plan === each)))
        results.push(this.failed({ target: plan.target, plan, loaded, shared }, loaded?.faultOf(plan) ?? error));
    }
    return results;
  }

  /** Replays to one target and verifies the copy there. The last is promoted; earlier ones leave the restore going. */
  private async reach(loaded: LoadedBackup, nth: number, targets: number, rtoFrom: number): Promise<ReachedTarget> {
    const { run, drill } = this;
    const last = nth === targets - 1;
    // An RTO ends with the data on disk, and syncing at every point is worth its time only to judge an objective.
    const timed = targets === 1 || drill.objectives.rto !== undefined;
    let pausedAt: number | undefined;
    const read = async (recovered: RecoveredServer): Promise<ReachedTarget | typeof NEEDS_PROMOTION> => {
      pausedAt ??= run.clock();
      if (recovered.server.paused && (timed || needsWritableCopy(drill))) return NEEDS_PROMOTION;
      const writableMs = roundMs(run.clock() - rtoFrom);
      const replayed = (timed ? this.sync(recovered) : Promise.resolve()).then(() => last && this.endReplay(recovered));
      // The disk works on the sync while the processors work on the checks.
      const [verified] = await Promise.all([this.verify(recovered, drill, loaded.planOf(nth).time), replayed]);
      if (verified.needsPromotion && recovered.server.paused) return NEEDS_PROMOTION;
      if (timed) await syncIfWritten(recovered, verified, this.watchdog);
      const wall = timed ? { writableMs, measuredMs: roundMs(run.clock() - rtoFrom) } : undefined;
      return { recovered, verified, wall, pausedAt };
    };
    return last ? (read(await loaded.promote(nth)) as Promise<ReachedTarget>) : loaded.inspect(nth, read);
  }

  /** Opens the source and lists its repository, which is where fetching begins. */
  async open({ workspace }: RecoverOptions = {}): ReturnType<OpenedSource["list"]> {
    await clearLeftovers(this.run, this.drill);
    this.watchdog.signal.throwIfAborted();
    this.phases.start("fetch");
    this.opened = await openRepository(this.drill, this.scope, this.watchdog, workspace);
    return this.opened.list();
  }

  /** Fetches a backup while its sandbox is provisioned, and loads the one into the other. Replay begins there. */
  async restore<Loaded>(
    fetch: (site: RestoreSite) => Promise<FetchedBackup<Loaded>>,
    { tablespaces = new Map() }: RecoverOptions = {},
  ): Promise<Loaded> {
    const { run, drill, phases, restoreScope: scope } = this;
    const workspace = await innerWorkspace(this.workspace, "restore");
    const provider = new SandboxProvider({ ...drill.sandbox, workspace, outside: [...tablespaces.values()] }, scope);
    this.provider = provider;
    const sandbox: RestoreSite["sandbox"] = (major) =>
      provider.opening ?? phases.time("provision", () => provider.open(major));
    const fetched = await fetch({ run, scope, workspace, tablespaces, sandbox, log: this.logs.postgres });
    phases.end("fetch", fetched.bytes);
    const loaded = await phases.time("load", () => fetched.load());
    phases.start("replay");
    return loaded;
  }

  get hasBegunRestore(): boolean {
    return this.provider !== undefined;
  }

  /** Deletes the current restore, if there is one, to make room for another. */
  async discardRestore(): Promise<void> {
    if (!this.provider) return;
    await this.close(this.restoreScope);
    await removeTree(this.provider.request.workspace.root);
    this.provider = undefined;
    this.phases.forgetMachinePhases();
    this.phases.start("fetch");
  }

  endReplay(recovered?: RecoveredServer): void {
    this.phases.end("replay", recovered?.replayedBytes);
  }

  private async sync(recovered: RecoveredServer): Promise<void> {
    const from = this.run.clock();
    await recovered.sync();
    const durationMs = roundMs(this.run.clock() - from);
    this.run.emit({ type: "step", phase: "replay", name: "syncing to disk", durationMs });
  }

  /** For a command that works on the copy before it has the checks run. */
  beginVerify(): void {
    this.phases.start("verify");
  }

  /** Runs a drill's checks on a copy that stands at `time`, or else at the last thing that happened in it. */
  verify(recovered: RecoveredServer, drill: Drill, time: number | null = null): Promise<VerifiedCopy> {
    const copy = { ...recovered, recoveredTo: time ?? recovered.recoveredTo };
    return this.phases.time("verify", () =>
      verifyCopy(this.run, drill, copy, this.watchdog, this.workspace.folder("checks")),
    );
  }

  /** Scratch space that goes when the run ends; there is none before `open`. */
  get workspace(): Workspace {
    return (this.opened as OpenedSource).workspace;
  }

  /** Times the phases that people do. If they break off, so does the run. */
  async attend(attendant: Attendant, ...phases: Parameters<Attendant>[1][]): Promise<void> {
    try {
      for (const phase of phases) await this.phases.time(phase, () => attendant(this.run, phase));
    } catch (error) {
      this.watchdog.abort(error);
      this.interruption = failureOf(this.run, error);
    }
  }

  /** The result of a target that `error` ended. If the watchdog ended it, that is the cause, not what it broke. */
  failed(result: TargetResult, error: unknown): TargetResult {
    if (error instanceof UsageError) throw error;
    const { signal } = this.watchdog;
    return this.settled({ ...result, failure: failureOf(this.run, signal.aborted ? signal.reason : error) });
  }

  /** Adds what belongs to the current restore, which the next one will replace. */
  settled(result: TargetResult): TargetResult {
    return { ...result, sandbox: this.provider?.facts, spans: this.phases.spans() };
  }

  /** A report for each result, with the verdict that its evidence supports. */
  async judge(kind: Report["kind"], results: readonly TargetResult[]): Promise<Report[]> {
    const { run, drill, opened, phases } = this;
    const lostAt = new Date(run.startedAt.getTime() + phases.humanMsBeforeRecovery());
    const rpo = kind === "drill" || kind === "restore" ? await measureRpo(opened?.recovery, lostAt, drill) : undefined;
    return results.map((result) => {
      const timeline = phases.describe(result.spans, drill.tabletop.phases);
      const { findings, evidence } = findingsOf(kind, drill, result, { opened, phases: timeline, rpo });
      return assembleReport(run, drill, findings, judge(kind, evidence, result.failure ?? this.interruption));
    });
  }

  /** Stops the sandbox and deletes the scratch data. */
  async cleanUp(): Promise<void> {
    this.watchdog.abort();
    await this.close(this.restoreScope);
    await this.close(this.scope);
  }

  private async close(scope: Scope): Promise<void> {
    for (const fault of await scope.close()) {
      const text = `Clean-up failed; run pgrehearse clean. ${messageOf(fault)}`;
      this.run.emit({ type: "note", level: "warn", text });
    }
  }

  /** For a command whose result is no report: what it wrote into its folder stays there. */
  async keepFolder(): Promise<void> {
    this.publishing = true;
    await this.folders.finish();
  }

  /** Writes and seals the reports, keeps them in the history, and sends them wherever the drill says. */
  async publish(reports: Report[]): Promise<PublishedReport[]> {
    this.publishing = true;
    this.logs.close(reports);
    const published = await publishReports(this.drill, reports, this.folders, this.options);
    // A copy left up for inspection must not keep tonight's scheduled run waiting.
    this.unlock();
    return published;
  }
}
