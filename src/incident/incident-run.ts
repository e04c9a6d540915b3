import { validateChecks } from "../checks/verify.ts";
import { messageOf } from "../core/errors.ts";
import type { Drill } from "../drill/file/schema.ts";
import { RunLifecycle } from "../drill/lifecycle.ts";
import { onBestMirror } from "../drill/mirrors/best-mirror.ts";
import type { MirrorWish } from "../drill/mirrors/choice.ts";
import type { PipelineOptions, PublishedReport } from "../drill/options.ts";
import { ProductionOnlooker } from "../drill/production/onlooker.ts";
import { RestoreSite } from "../drill/restore-site.ts";
import type { Repository } from "../drill/stages/open.ts";
import { judgeTarget, type TargetResult } from "../drill/target-result.ts";
import { asDamage } from "../postgres/query-errors.ts";
import type { ReplayedServer } from "../recovery/physical/cluster.ts";
import type { ReplayPlan } from "../recovery/physical/plan/plan.ts";
import type { Physical, PhysicalRecovery, PhysicalRestore } from "../recovery/physical/recovery.ts";
import type { Watchdog } from "../recovery/watchdog.ts";
import { ACCEPTED_LOSS, assumes } from "../result/assumptions.ts";
import type { Assumption, Report } from "../result/report.ts";
import { requirePhysical } from "../sources/registry.ts";
import type { Target } from "../spec/target.ts";
import { LeftOut, mayBeDueToLeavingOut, reasonOf } from "./partial/left-out.ts";
import { PartialRestore } from "./partial/partial-restore.ts";
import type { TableSelection } from "./partial/selection.ts";
import { PendingFiles } from "./pending-files.ts";

/** Of a drill's assumptions, those that bear on what the data was; the rest are about the time of a recovery. */
const ABOUT_THE_DATA = ["unverified", "other-timelines", "abandoned-timeline", "timezone", ACCEPTED_LOSS];
const SET_ASIDE = ["host-lacks", "check-skipped", "erasures-skipped"];

const PARTIAL =
  "Only the catalogs and the tables that were needed were restored, so this says nothing about the rest of the backup.";
/** The second has the tables' own files, and the third those that a condition turned out to read. */
const MOST_PARTIAL_ATTEMPTS = 3;

/** One look into the past, which steers the replay itself, and what it has found so far. */
export class IncidentRun {
  readonly limits: Assumption[] = [];
  readonly drill: Drill;
  readonly watchdog: Watchdog;
  /** A report can be made of it at any moment. */
  result: TargetResult<Physical>;
  /** Set while the current restore holds only some tables. */
  partial: PartialRestore | undefined;
  private selection: TableSelection | undefined;
  private site: RestoreSite | undefined;

  constructor(
    readonly repository: Repository<PhysicalRecovery>,
    target: Target,
    readonly outputs: PendingFiles,
  ) {
    this.drill = repository.drill;
    this.watchdog = repository.lifecycle.watchdog;
    this.result = { target };
  }

  /** Does `work`, and returns what was found, with whatever ended it early. */
  async attempt(work: () => Promise<void>): Promise<TargetResult<Physical>> {
    await this.outputs.discard();
    const failure = await work().then(
      () => this.site?.finish() ?? undefined,
      (error: unknown) => this.repository.lifecycle.failureOf(asDamage(error)),
    );
    return { ...this.result, ...this.site?.observe(), assumptions: this.limits, failure };
  }

  plan(target: Target): Promise<ReplayPlan> {
    const { recovery, lifecycle } = this.repository;
    return recovery.plan(target, { now: lifecycle.run.startedAt });
  }

  /** Replaces the current restore. `others` are further stops along the plan's route. */
  async restore(plan: ReplayPlan, ...others: ReplayPlan[]): Promise<PhysicalRestore> {
    const { repository, selection } = this;
    await this.site?.discard();
    this.record({ plan, loaded: undefined });
    this.site = await RestoreSite.create(repository);
    this.partial = selection && new PartialRestore(plan, selection);
    const loaded = await this.site.restore((request) =>
      repository.recovery.fetch([...others, plan], request, this.partial),
    );
    this.record({ loaded });
    return loaded;
  }

  /** Does the command's own work on the promoted copy. */
  examine<T>(recovered: ReplayedServer, work: () => Promise<T>): Promise<T> {
    this.record({ recovered });
    return (this.site as RestoreSite).examine(recovered, work);
  }

  /**
   * Runs `work` with restores that hold only the catalogs and the selected tables. If that proves too little it is run
   * again: with the files that were missed, and failing that on a whole restore. A string is a reason to begin there.
   */
  async onPartOfCluster<T>(selection: TableSelection | string, work: () => Promise<T>): Promise<T> {
    const [limits, result] = [[...this.limits], this.result];
    let next = this.repository.recovery.source.writesWholeBecause ?? selection;
    for (let attempts = 1; typeof next !== "string"; attempts++) {
      this.selection = next;
      try {
        const answer = await work();
        this.limits.push({ id: "partial-restore", text: PARTIAL });
        return answer;
      } catch (error) {
        if (!this.result.loaded || this.watchdog.signal.aborted || !mayBeDueToLeavingOut(error)) throw error;
        const files = error instanceof LeftOut && attempts < MOST_PARTIAL_ATTEMPTS ? error.files : [];
        if (files.length > 0) this.note("info", `Restoring again: ${messageOf(error)}.`);
        next = files.length > 0 ? { ...next, files: [...(next.files ?? []), ...files] } : reasonOf(error);
        this.limits.splice(0, Infinity, ...limits);
        this.result = result;
        await this.outputs.discard();
      }
    }
    this.selection = undefined;
    const text = `The whole cluster had to be restored: ${next}.`;
    this.note("info", text);
    this.limits.push({ id: "whole-restore", text });
    return work();
  }

  /** Does work that only informs the command, and leaves its restores out of the report. */
  async offTheRecord<T>(work: () => Promise<T>): Promise<T> {
    const [limits, result] = [[...this.limits], this.result];
    try {
      return await work();
    } finally {
      this.limits.splice(0, Infinity, ...limits);
      this.result = result;
    }
  }

  record(found: Partial<TargetResult<Physical>>): void {
    this.result = { ...this.result, ...found };
  }

  /** A limit that the person at the terminal should also hear of. */
  warn(limit: Assumption): void {
    this.note("warn", limit.text);
    this.limits.push(limit);
  }

  note(level: "info" | "warn", text: string): void {
    this.repository.lifecycle.run.emit({ type: "note", level, text });
  }
}

export interface Investigation extends MirrorWish {
  kind: "bisect" | "salvage" | "extract";
  drill: Drill;
}

/** Runs `work` and publishes its report, whatever happens. It throws only a UsageError. */
export function investigate(
  { kind, drill, ...wish }: Investigation,
  options: PipelineOptions,
  work: (incident: IncidentRun) => Promise<void>,
): Promise<PublishedReport[]> {
  requirePhysical(drill.source, kind);
  const untimed = { ...drill, tabletop: { phases: {} } };
  return RunLifecycle.around(untimed, options, async (lifecycle) => {
    const { run } = lifecycle;
    await validateChecks(drill);
    const outputs = new PendingFiles(run.outDir, lifecycle.watchdog.signal);
    const onlooker = new ProductionOnlooker(lifecycle, drill);
    const { result: found } = await onBestMirror(lifecycle, untimed, wish, (repository) => {
      const incident = new IncidentRun(repository, wish.target, outputs);
      return incident.attempt(() => work(incident));
    });
    const result = { ...found, assumptions: [...(await onlooker.warnings(found)), ...(found.assumptions ?? [])] };
    const report = judgeTarget(run, kind, untimed, result);
    const assumptions = report.assumptions.filter(
      ({ id }) => ABOUT_THE_DATA.includes(id) || SET_ASIDE.includes(id) || assumes(result, id),
    );
    await (mayHandOut(report) ? outputs.release() : outputs.discard());
    await lifecycle.cleanUp();
    return lifecycle.publish([{ ...report, assumptions }]);
  });
}

/** A patch that applied is sound even if it mends too little for the checks, and its reader needs to see why. */
function mayHandOut({ failure, salvage }: Report): boolean {
  return !failure || (salvage?.applied === true && ["check-failed", "salvage-failed"].includes(failure.code));
}
