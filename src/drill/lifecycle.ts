import { messageOf, UsageError } from "../core/errors.ts";
import { Scope } from "../core/scope.ts";
import { claimReportFolders, type ReportFolders } from "../evidence/report-folders.ts";
import { refuseOutputsInRepository } from "../evidence/repository-guard.ts";
import { RunLogs } from "../evidence/run-logs.ts";
import { Watchdog } from "../recovery/watchdog.ts";
import type { Failure, Report } from "../result/report.ts";
import { newRunId, startRun, type TimedRun } from "../result/start-run.ts";
import type { Drill } from "./file/schema.ts";
import { acquireDrillLock } from "./lock.ts";
import type { PipelineOptions, PublishedReport } from "./options.ts";
import { failureOf } from "./report/assemble.ts";
import { publishReports } from "./stages/publish.ts";
import { type DrillTurn, failToStart, takeTurn, withTurn } from "./turn.ts";

/** What a run holds from its first moment to its last: its folder, lock, clock, logs and clean-up. */
export class RunLifecycle {
  /** What the run has started; `cleanUp` ends it in reverse order. */
  readonly scope = new Scope();
  readonly watchdog: Watchdog;
  readonly logs: RunLogs;
  private keepsFolder = false;

  private constructor(
    readonly run: TimedRun,
    private readonly drill: Drill,
    private readonly options: PipelineOptions,
    private readonly folders: ReportFolders,
    readonly unlock: () => void,
    /** Only a drill as written has one. */
    readonly turn: DrillTurn | undefined,
  ) {
    const warn = (text: string): void => run.emit({ type: "note", level: "warn", text });
    this.watchdog = new Watchdog(run.signal, drill.sandbox.stallAfter, warn);
    this.logs = new RunLogs(run, drill, (error) => this.watchdog.abort(error));
  }

  /** Claims the report's folder, starts the clock, and cleans up after `task` however that ends. */
  static async around<T>(
    drill: Drill,
    options: PipelineOptions,
    task: (begun: RunLifecycle) => Promise<T>,
  ): Promise<T> {
    const { signal, observer } = options;
    await refuseOutputsInRepository(drill);
    const id = newRunId();
    const folders = await claimReportFolders(drill, id, options.out).catch((error) =>
      failToStart(options.isRehearsal ? [drill] : [], error, signal, observer.warn),
    );
    const unlock = options.exclusive ? await acquireDrillLock(drill, signal, observer.tell) : () => {};
    let turn: DrillTurn | undefined;
    let lifecycle: RunLifecycle | undefined;
    try {
      turn = options.isRehearsal ? await takeTurn(drill, id, signal, observer.warn) : undefined;
      lifecycle = new RunLifecycle(startRun(id, folders.path, signal), drill, options, folders, unlock, turn);
      observer.started(lifecycle.run);
      for (const { text } of drill.warnings ?? []) lifecycle.run.emit({ type: "note", level: "warn", text });
      return await task(lifecycle);
    } catch (error) {
      if (error instanceof UsageError && !lifecycle?.keepsFolder) await turn?.withdraw();
      throw error;
    } finally {
      turn?.release();
      await lifecycle?.cleanUp();
      lifecycle?.logs.close([]);
      unlock();
      if (!lifecycle?.keepsFolder) await folders.discard();
    }
  }

  /** What ended a stage. If the watchdog did, that is the cause, not what it broke. Bad input is thrown on. */
  failureOf(error: unknown): Failure {
    if (error instanceof UsageError) throw error;
    const { signal } = this.watchdog;
    return failureOf(this.run, signal.aborted ? signal.reason : error);
  }

  /** Stops the sandbox and deletes the scratch data. */
  async cleanUp(): Promise<void> {
    this.watchdog.abort();
    await this.close(this.scope);
  }

  /** A clean-up that fails is a warning, so that it never hides the run's own outcome. */
  async close(scope: Scope): Promise<void> {
    for (const fault of await scope.close()) {
      const text = `Clean-up failed; run pgrehearse clean. ${messageOf(fault)}`;
      this.run.emit({ type: "note", level: "warn", text });
    }
  }

  /** Writes and seals the reports, keeps them in the history, and sends them wherever the drill says. */
  async publish(judged: Report[], { keepsLock = false } = {}): Promise<PublishedReport[]> {
    const { turn } = this;
    await turn?.stopRenewing();
    const reports = turn ? judged.map((report) => withTurn(report, turn.turn)) : judged;
    const publishing = this.conclude(reports, (folders) => publishReports(this.drill, reports, folders, this.options));
    // A copy left up for inspection must not keep tonight's scheduled run waiting.
    return keepsLock ? publishing : publishing.finally(this.unlock);
  }

  /** Ends the logs and has `write` fill the folder, which is otherwise deleted. */
  async conclude<T>(reports: readonly Report[], write: (folders: ReportFolders) => Promise<T>): Promise<T> {
    this.keepsFolder = true;
    this.logs.close(reports);
    return write(this.folders);
  }
}
