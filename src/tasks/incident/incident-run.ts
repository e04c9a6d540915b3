import { validateChecks } from "../../checks/verify.ts";
import type { Drill } from "../../drill/file/schema.ts";
import type { PipelineOptions, PublishedReport } from "../../drill/options.ts";
import { type Pipeline, withPipeline } from "../../drill/pipeline.ts";
import type { TargetResult } from "../../drill/target-result.ts";
import type { ReplayPlan } from "../../recovery/physical/plan/plan.ts";
import type { PhysicalRecovery, PhysicalRestore } from "../../recovery/physical/recovery.ts";
import type { Assumption } from "../../result/report.ts";
import type { Target } from "../../spec/target.ts";

/** Of a drill's assumptions, those that bear on what the data was; the rest are about the time of a recovery. */
const ABOUT_THE_DATA = ["unverified", "other-timelines", "abandoned-timeline", "timezone"];

/** One look into the past, which steers the replay itself, and what it has found so far. */
export class IncidentRun {
  readonly limits: Assumption[] = [];
  /** A report can be made of it at any moment. */
  result: TargetResult;

  constructor(
    readonly pipeline: Pipeline,
    readonly recovery: PhysicalRecovery,
    target: Target,
  ) {
    this.result = { target };
  }

  plan(target: Target): Promise<ReplayPlan> {
    return this.recovery.plan(target, { now: this.pipeline.run.startedAt });
  }

  /** Replaces the current restore. `others` are further stops along the plan's route. */
  async restore(plan: ReplayPlan, ...others: ReplayPlan[]): Promise<PhysicalRestore> {
    await this.pipeline.discardRestore();
    this.record({ plan });
    const loaded = await this.pipeline.restore((site) => this.recovery.fetch([...others, plan], site));
    this.record({ loaded });
    return loaded;
  }

  record(found: Partial<TargetResult>): void {
    this.result = { ...this.result, ...found };
  }

  note(level: "info" | "warn", text: string): void {
    this.pipeline.run.emit({ type: "note", level, text });
  }
}

/** Runs `work` and publishes its report, whatever happens. It throws only a UsageError. */
export function investigate(
  { kind, drill, target }: { kind: "bisect" | "salvage"; drill: Drill; target: Target },
  options: PipelineOptions,
  work: (incident: IncidentRun) => Promise<void>,
): Promise<PublishedReport[]> {
  return withPipeline({ ...drill, tabletop: { phases: {} } }, options, async (pipeline) => {
    await validateChecks(drill);
    let incident: IncidentRun | undefined;
    let result: TargetResult;
    try {
      incident = new IncidentRun(pipeline, await pipeline.open(), target);
      await work(incident);
      result = pipeline.withRestoreFacts(incident.result);
    } catch (error) {
      result = pipeline.failed(incident?.result ?? { target }, error);
    }
    const reports = (await pipeline.judge(kind, [result])).map((report) => ({
      ...report,
      assumptions: [...(incident?.limits ?? []), ...report.assumptions.filter(({ id }) => ABOUT_THE_DATA.includes(id))],
    }));
    await pipeline.lifecycle.cleanUp();
    return pipeline.publish(reports);
  });
}
