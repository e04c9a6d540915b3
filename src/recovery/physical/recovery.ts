import type { BaseWriter } from "../../backup/base-writer.ts";
import { DamagedFile } from "../../backup/damage.ts";
import { DrillError } from "../../core/errors.ts";
import type { Interval, Micros } from "../../core/time.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import type { Target } from "../../spec/target.ts";
import type {
  FetchedBackup,
  LoadedBackup,
  PlanOptions,
  Recovery,
  RecoveryAccount,
  RecoveryProgress,
  RestoreRequest,
} from "../recovery.ts";
import type { Watchdog } from "../watchdog.ts";
import { describeRecovery } from "./account.ts";
import { unverifiedIn } from "./base.ts";
import type { ReplayedServer } from "./cluster.ts";
import type { StopLookup } from "./feed/feed.ts";
import { type RestoreHooks, stageBackup } from "./fetch.ts";
import { type LoadedBase, loadBase } from "./load.ts";
import { newestDataIn } from "./plan/audit.ts";
import { olderBackupHint } from "./plan/choose.ts";
import type { RepositoryContents } from "./plan/listing.ts";
import { planRecovery, type ReplayPlan } from "./plan/plan.ts";
import { refuseOutdatedPin } from "./plan/production.ts";
import { pinnedTimeline } from "./plan/routes.ts";
import { standInFor } from "./plan/stand-in.ts";
import type { TimelineFacts } from "./plan/timeline-table.ts";
import { listedTimes } from "./plan/windows.ts";

export interface Physical {
  plan: ReplayPlan;
  loaded: LoadedBase;
  stop: StopLookup;
  server: ReplayedServer;
}

export type PhysicalRestore = LoadedBackup<Physical>;

/** A base backup, and WAL replayed on top of it. */
export class PhysicalRecovery implements Recovery<Physical> {
  constructor(
    readonly contents: RepositoryContents,
    readonly hasArchive: boolean,
    readonly source: BaseWriter,
    private readonly drill: DrillSpec,
    private readonly watchdog: Watchdog,
  ) {}

  plan(target: Target, options: PlanOptions): Promise<ReplayPlan> {
    const planning = planRecovery(this.contents, target, {
      ...options,
      timeline: this.drill.timeline,
      hasArchive: this.hasArchive,
    });
    return this.watchdog.watch("searching the WAL", planning);
  }

  /** Production's timeline, if it has been named. */
  async namedTimeline(): Promise<TimelineFacts | undefined> {
    const [[newest], { timeline }] = [this.contents.clusters, this.drill];
    if (timeline === undefined) return undefined;
    const pinned = await pinnedTimeline(newest, timeline);
    refuseOutdatedPin(await newest.timelines(), pinned);
    return pinned;
  }

  canShareRestore(a: ReplayPlan, b: ReplayPlan): boolean {
    return a.backup === b.backup && a.route.timeline === b.route.timeline;
  }

  async fetch(
    plans: readonly ReplayPlan[],
    site: RestoreRequest,
    hooks?: RestoreHooks,
  ): Promise<FetchedBackup<PhysicalRestore>> {
    const { source, drill, watchdog } = this;
    const { highestTimeline } = this.contents;
    const plan = plans[0] as ReplayPlan;
    const { repository } = plan;
    const request = {
      ...site,
      drill,
      watchdog,
      source,
      repository,
      highestTimeline,
      plan,
      hooks,
      conditions: plans.map(({ until }) => until),
    };
    const points = [...new Set(plans.map(({ resolved, target }) => resolved ?? target.requested))].join(", ");
    site.run.emit({ type: "note", level: "info", text: `Restoring ${plan.backup.label} to ${points}` });

    const suggestOlder = (error: unknown): never => {
      if (!(error instanceof DrillError) || error.code !== "backup-damaged") throw error;
      const suspects = error instanceof DamagedFile ? [error.label] : undefined;
      const older = standInFor(plan.backup.label, repository.backups, suspects);
      throw new DrillError(error.code, error.message, olderBackupHint(older));
    };
    const staged = await stageBackup(request).catch(suggestOlder);
    return {
      bytes: staged.base.storedBytes ?? staged.base.restoredBytes,
      unverified: unverifiedIn(staged.base),
      load: async () => steppingThrough(plans, await loadBase(request, staged).catch(suggestOlder)),
    };
  }

  newestDataAt(): Promise<Micros> {
    return this.watchdog.watch("reading the archive's end", newestDataIn(this.contents, this.drill.timeline));
  }

  listedTimes(): Promise<Interval[]> {
    return listedTimes(this.contents, this.drill.timeline);
  }

  describe(progress: RecoveryProgress<Physical>): RecoveryAccount {
    return describeRecovery(progress, this.contents, this.drill);
  }
}

function steppingThrough(plans: readonly ReplayPlan[], loaded: LoadedBase): PhysicalRestore {
  const { stops } = loaded.context.prefetcher;
  return {
    ...loaded,
    stopOf: (nth) => () => stops.stopAt(nth),
    planOf: (nth) => plans.find(({ until }) => until === stops.found[nth]?.condition) as ReplayPlan,
    faultOf: ({ until }) => stops.faults.get(until),
  };
}
