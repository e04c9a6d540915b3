import { messageOf, UsageError } from "../../core/errors.ts";
import { Scope } from "../../core/scope.ts";
import { type Attempt, reportOf } from "../../drill/attempt.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { failureOf } from "../../drill/report/assemble.ts";
import { clearLeftovers, Session } from "../../drill/session.ts";
import { Timeline } from "../../drill/timeline.ts";
import type { Assumption, Report } from "../../result/report.ts";
import type { Run } from "../../result/run.ts";
import type { Target } from "../../spec/target.ts";

/** Of a drill's assumptions, those that bear on what the data was; the rest are about the time of a recovery. */
const ABOUT_THE_DATA = ["unverified", "other-timelines", "abandoned-timeline", "timezone"];

/** One look into the past: its current restore, and what it has found so far. */
export class IncidentRun {
  session: Session;
  readonly attempt: Attempt;
  readonly found: Pick<Report, "culprit" | "salvage"> = {};
  readonly limits: Assumption[] = [];
  private scope = new Scope();

  constructor(
    readonly run: Run,
    readonly drill: Drill,
    target: Target,
  ) {
    this.attempt = { target };
    this.session = new Session(drill, this.scope, run.signal);
  }

  note(level: "info" | "warn", text: string): void {
    this.run.emit({ type: "note", level, text });
  }

  /** Frees the current restore, to make room for one of another backup. */
  async startOver(): Promise<void> {
    await this.close();
    this.scope = new Scope();
    this.session = new Session(this.drill, this.scope, this.run.signal);
  }

  /** Runs `work` and cleans up. If the guard ended it, the reason is thrown rather than what that broke. */
  async conduct<T>(work: () => Promise<T>): Promise<T> {
    await clearLeftovers(this.run, this.drill);
    try {
      this.run.emit({ type: "phase-started", phase: "fetch" });
      return await work();
    } catch (error) {
      const { signal } = this.session.guard;
      throw signal.aborted ? signal.reason : error;
    } finally {
      await this.close();
    }
  }

  /** The same, ending in a report whatever happens. It throws only a UsageError. */
  async report(kind: Report["kind"], work: () => Promise<void>): Promise<Report> {
    const { run, attempt } = this;
    const timeline = new Timeline(run);
    await this.conduct(work).catch((error: unknown) => {
      if (error instanceof UsageError) throw error;
      attempt.failure = failureOf(run, error);
    });
    const report = reportOf(attempt, timeline.phases({}), { run, session: this.session, kind, newestRecord: null });
    const assumptions = [...this.limits, ...report.assumptions.filter(({ id }) => ABOUT_THE_DATA.includes(id))];
    return { ...report, assumptions, ...this.found };
  }

  private async close(): Promise<void> {
    this.session.restoration?.site.meter.closeLog();
    for (const fault of await this.scope.close()) {
      this.note("warn", `Clean-up failed; run pgrehearse clean. ${messageOf(fault)}`);
    }
  }
}
