import type { BaseWriter } from "../../backup/base-writer.ts";
import { DrillError } from "../../core/errors.ts";
import type { Micros } from "../../core/time.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import type { Target } from "../../spec/target.ts";
import type {
  FetchedBackup,
  LoadedBackup,
  PlanOptions,
  Recovery,
  RecoveryAccount,
  RestoreSite,
  ServerReader,
} from "../recovery.ts";
import type { Watchdog } from "../watchdog.ts";
import { describeRecovery, type PhysicalProgress } from "./account.ts";
import type { ReplayedServer } from "./cluster.ts";
import type { WalPrefetcher } from "./feed/prefetcher.ts";
import { stageBackup } from "./fetch.ts";
import { type LoadedBase, loadBase } from "./load.ts";
import { olderBackupHint } from "./plan/choose.ts";
import { planRecovery, type ReplayPlan } from "./plan/plan.ts";
import type { PhysicalRepository } from "./plan/repository.ts";
import { routeFrom } from "./plan/timelines.ts";

export interface PhysicalRestore extends LoadedBackup, LoadedBase {
  promote(nth: number): Promise<ReplayedServer>;
  inspect<T>(nth: number, read: ServerReader<T, ReplayedServer>): Promise<T>;
}

/** A base backup, and WAL replayed on top of it. */
export class PhysicalRecovery implements Recovery {
  private prefetcher: WalPrefetcher | undefined;

  constructor(
    readonly repository: PhysicalRepository,
    private readonly source: BaseWriter,
    private readonly drill: DrillSpec,
    private readonly watchdog: Watchdog,
  ) {}

  plan(target: Target, options: PlanOptions): Promise<ReplayPlan> {
    const planning = planRecovery(this.repository, target, { ...options, timeline: this.drill.timeline });
    return this.watchdog.watch("searching the WAL", planning);
  }

  canShareRestore(a: ReplayPlan, b: ReplayPlan): boolean {
    return a.backup === b.backup && a.route.timeline === b.route.timeline;
  }

  async fetch(plans: readonly ReplayPlan[], site: RestoreSite): Promise<FetchedBackup<PhysicalRestore>> {
    const { repository, source, drill, watchdog } = this;
    const plan = plans[0] as ReplayPlan;
    const request = { ...site, drill, watchdog, source, repository, plan, conditions: plans.map(({ until }) => until) };
    const points = [...new Set(plans.map(({ resolved, target }) => resolved ?? target.requested))].join(", ");
    site.run.emit({ type: "note", level: "info", text: `Restoring ${plan.backup.label} to ${points}` });

    const suggestOlder = (error: unknown): never => {
      if (!(error instanceof DrillError) || error.code !== "backup-damaged") throw error;
      const older = repository.backups[repository.backups.indexOf(plan.backup) + 1];
      throw new DrillError(error.code, error.message, olderBackupHint(older, plan.backup));
    };
    const staged = await stageBackup(request).catch(suggestOlder);
    return {
      bytes: staged.base.storedBytes ?? staged.base.restoredBytes,
      load: async () => {
        const loaded = await loadBase(request, staged).catch(suggestOlder);
        this.prefetcher = loaded.context.prefetcher;
        return steppingThrough(plans, loaded);
      },
    };
  }

  async newestDataAt(): Promise<Micros> {
    const { repository, prefetcher } = this;
    const [newest] = repository.backups;
    if (!newest) throw new Error("the repository holds no backup");
    const route = await routeFrom(repository, newest, this.drill.timeline);
    const sameWal = prefetcher?.backup.label === newest.label && prefetcher.route.timeline === route.timeline;
    if (sameWal && prefetcher.endTime !== null) return prefetcher.endTime;
    const reading = repository.newestTime(route, newest, route.last);
    const archived = await this.watchdog.watch("reading the archive's end", reading);
    // WAL that came inside the backup may be newer than any in the archive.
    const bundled = archived === null || prefetcher?.route.bundled.size ? prefetcher?.lastTime : null;
    const time = Math.max(archived ?? 0, bundled ?? 0);
    if (time === 0) throw new Error("no readable WAL since the newest backup has a record with a time");
    return time;
  }

  describe(progress: PhysicalProgress): RecoveryAccount {
    return describeRecovery(progress, this.repository, this.drill);
  }
}

function steppingThrough(plans: readonly ReplayPlan[], loaded: LoadedBase): PhysicalRestore {
  const { cluster, context } = loaded;
  const { stops } = context.prefetcher;
  return {
    ...loaded,
    async promote(nth) {
      const promoted = await cluster.promoteAt(() => stops.stopAt(nth));
      context.meter.reportSteps();
      return promoted;
    },
    inspect: (nth, read) => cluster.inspectAt(() => stops.stopAt(nth), read),
    planOf: (nth) => plans.find(({ until }) => until === stops.found[nth]?.condition) as ReplayPlan,
    faultOf: ({ until }: ReplayPlan) => stops.faults.get(until),
  };
}
