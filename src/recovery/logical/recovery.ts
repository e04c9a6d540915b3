import { join } from "node:path";
import type { DumpListing, DumpStore } from "../../backup/dump/dump.ts";
import { asText } from "../../backup/dump/identifiers.ts";
import { DrillError } from "../../core/errors.ts";
import { formatTime, type Interval, type Micros } from "../../core/time.ts";
import { queryOnce } from "../../postgres/server.ts";
import { OLDEST_MAJOR } from "../../sandbox/binaries.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import type { Target } from "../../spec/target.ts";
import { isInFuture } from "../../wal/clock.ts";
import type {
  FetchedBackup,
  LoadedBackup,
  PlanOptions,
  RecoveredServer,
  Recovery,
  RecoveryAccount,
  RecoveryProgress,
  RecoveryTypes,
  RestoreRequest,
} from "../recovery.ts";
import { syncDisks, unwrittenBytes } from "../server/disk.ts";
import type { Watchdog } from "../watchdog.ts";
import { describeLoad } from "./account.ts";
import { createCluster } from "./empty-server.ts";
import { type LoadedDump, loadDump } from "./load.ts";
import { ofDatabase } from "./own-dumps.ts";
import { type DumpPlan, planDump, stillBeingWritten } from "./plan.ts";

export interface Logical extends RecoveryTypes {
  plan: DumpPlan;
  loaded: LoadedDump;
}

/** A dump, loaded into an empty cluster. */
export class LogicalRecovery implements Recovery<Logical> {
  /** Those of the drill's database. */
  readonly own: DumpListing;

  constructor(
    readonly listing: DumpListing,
    private readonly source: DumpStore,
    private readonly drill: DrillSpec,
    private readonly watchdog: Watchdog,
  ) {
    this.own = ofDatabase(listing, drill.database);
  }

  async plan(target: Target, options: PlanOptions): Promise<DumpPlan> {
    return planDump(options.backup === undefined ? this.own : this.listing, target, options);
  }

  /** Each is timed by itself, even if two targets come to one dump. */
  canShareRestore(): boolean {
    return false;
  }

  async fetch([first]: readonly DumpPlan[], site: RestoreRequest): Promise<FetchedBackup<LoadedBackup<Logical>>> {
    const { source, drill, watchdog } = this;
    const plan = first as DumpPlan;
    const { dump } = plan;
    const { run, workspace } = site;
    run.emit({ type: "note", level: "info", text: `Restoring the dump ${dump.label}` });
    await watchdog.requireSpace(workspace.root, 2 * dump.storedBytes, []);
    const provision = async (major: number | null): Promise<Sandbox> => {
      const sandbox = await site.sandbox(Math.max(major ?? 0, OLDEST_MAJOR), "or newer");
      await createCluster(sandbox);
      return sandbox;
    };
    const unlessChanged = async (error: unknown): Promise<never> => {
      const isDamage = error instanceof DrillError && error.code === "backup-damaged";
      if (!isDamage || !(await source.hasChanged(dump, watchdog.signal))) throw error;
      throw stillBeingWritten(dump.label);
    };
    const onProgress = (done: number): void => {
      watchdog.touch();
      run.emit({ type: "progress", phase: "fetch", unit: "bytes", done, total: dump.storedBytes });
    };
    const fetching = source.fetchDump(dump, join(workspace.folder("dump"), "dump"), onProgress, watchdog.signal);
    const provisioning = dump.postgresMajor
      ? provision(dump.postgresMajor)
      : fetching.then(({ postgresMajor }) => provision(postgresMajor));
    // If the fetch fails, the sandbox must not be removed just as initdb starts: that can hang a container engine.
    site.scope.defer(() => Promise.allSettled([provisioning]));
    // A sandbox that cannot be had ends the wait at once.
    const either = Promise.race([fetching, provisioning.then(() => fetching)]);
    const fetched = await watchdog.watch("fetching the dump", either).catch(unlessChanged);
    return {
      bytes: dump.storedBytes,
      unverified: [fetched.path],
      load: async () => {
        const sandbox = await watchdog.watch("making an empty cluster", provisioning);
        return this.opened(
          plan,
          await loadDump({ ...site, drill, watchdog, dump }, fetched, sandbox).catch(unlessChanged),
        );
      },
    };
  }

  async newestDataAt(): Promise<Micros> {
    const [newest] = this.own.dumps;
    if (!newest) throw new Error("there is no dump.");
    if (isInFuture(newest.takenAt))
      throw new Error(`${newest.label} is dated in the future, ${formatTime(newest.takenAt)}.`);
    return newest.takenAt;
  }

  async listedTimes(): Promise<Interval[]> {
    const moments = new Set(this.own.dumps.map(({ takenAt }) => takenAt));
    return [...moments].sort((a, b) => a - b).map((time) => ({ from: time, to: time }));
  }

  describe({ plan, loaded }: RecoveryProgress<Logical>): RecoveryAccount {
    return describeLoad(plan, loaded, { all: this.listing, own: this.own });
  }

  private opened(plan: DumpPlan, loaded: LoadedDump): LoadedBackup<Logical> {
    const { server, survey } = loaded;
    const sync = async (): Promise<void> => {
      await queryOnce(server, "template1", "checkpoint");
      await syncDisks(server.sandbox, [server.dataDir]);
    };
    const recovered: RecoveredServer = {
      server,
      database: "template1",
      recoveredTo: plan.dump.takenAt,
      replayedBytes: 0,
      lacksRole: (role) => !survey.createsRoles || survey.lacks("ROLE").map(asText).includes(role),
      sync: () => this.watchdog.watch("syncing to disk", sync(), unwrittenBytes),
    };
    const hasOnePoint = (): Promise<never> => Promise.reject(new Error("A dump is never shared between targets."));
    const copy = { promote: async () => recovered, advance: hasOnePoint, fork: hasOnePoint, discard: hasOnePoint };
    return { ...loaded, copy, stopOf: () => undefined, planOf: () => plan, faultOf: () => undefined };
  }
}
