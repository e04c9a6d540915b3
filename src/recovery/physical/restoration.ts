import { writeFile } from "node:fs/promises";
import { freemem } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { BaseWriter } from "../../backup/base-writer.ts";
import { backupDamaged } from "../../core/errors.ts";
import type { Lsn } from "../../core/lsn.ts";
import type { Scope } from "../../core/scope.ts";
import { type Configuration, readConfiguration } from "../../postgres/configuration.ts";
import { readControl } from "../../postgres/control-file.ts";
import type { Run } from "../../result/run.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { handOver } from "../../sandbox/user.ts";
import { removeTree, type Workspace } from "../../sandbox/workspace.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import type { WalArchive } from "../../wal/archive.ts";
import type { Route } from "../../wal/route.ts";
import type { Provision } from "../provision.ts";
import type { Watchdog } from "../watchdog.ts";
import { type FetchedBase, fetchBase } from "./base.ts";
import { type RestoreContext, RestoredCluster } from "./cluster.ts";
import { mustAwaitBase, setBundledWalAside, withBundledWal } from "./feed/bundled.ts";
import type { StopLookup } from "./feed/feed.ts";
import { WalPrefetcher } from "./feed/prefetcher.ts";
import { ReplayMeter } from "./meter.ts";
import type { ReplayPlan } from "./plan/plan.ts";
import type { PhysicalRepository } from "./plan/repository.ts";
import { prepareDataDirectory, readMajor } from "./server/data-directory.ts";
import { profileFor } from "./server/profile.ts";
import type { StopCondition } from "./stop.ts";

/** More only takes processor time from unpacking the base, and memory from replay. */
const MOST_SPOOL_BYTES = 2 ** 29;
/** How long clean-up waits for aborted reads; one stuck on a dead mount never returns. */
const SETTLE_MS = 5000;
/** Only the sandbox can reach the server, so it asks for no password. */
const HBA = "local all all trust\nhost all all 127.0.0.1/32 trust\n";

export interface RestoreRequest {
  run: Run;
  drill: DrillSpec;
  scope: Scope;
  guard: Watchdog;
  workspace: Workspace;
  provision: Provision;
  source: BaseWriter;
  repository: PhysicalRepository;
  plan: ReplayPlan;
  /** The plan's own goal, or several along its route. */
  goals: readonly StopCondition[];
  mapped: ReadonlyMap<string, string>;
}

/** A base backup in its sandbox, not yet started, with its WAL on the way. */
export interface Restoration {
  copy: RestoredCluster;
  site: RestoreContext;
  base: FetchedBase;
  configuration: Configuration;
  wasStandby: boolean;
  /** The nth goal that replay will come to. */
  destination(nth: number): StopLookup;
}

/** Fetches the base, stages WAL and opens the sandbox, all at once, and then loads the base into it. */
export async function restore(request: RestoreRequest): Promise<Restoration> {
  const { run, drill, scope, guard, workspace, provision, repository, plan, goals } = request;
  const { backup } = plan;
  const { segmentBytes } = repository.geometry;
  const tuned = drill.recovery === "tuned";
  const memoryBytes = Math.min(
    drill.sandbox.memory ?? freemem(),
    process.constrainedMemory() || Number.POSITIVE_INFINITY,
  );
  const inside = request.mapped.size > 0 ? 0 : (backup.restoredBytes ?? backup.storedBytes ?? 0);
  const room = await guard.requireSpace(workspace.root, inside + 3 * segmentBytes);
  const budget = tuned ? Math.max(1, Math.min(MOST_SPOOL_BYTES, room / 8, memoryBytes / 8)) : 0;

  const background: Promise<unknown>[] = [];
  scope.defer(() => {
    guard.abort();
    return Promise.race([Promise.allSettled(background), sleep(SETTLE_MS, undefined, { ref: false })]);
  });
  function startSurvey({ archive, route }: { archive: WalArchive; route: Route }, endLsn: Lsn | null): WalPrefetcher {
    const supply = { archive, scratchDir: workspace.folder("spool"), signal: guard.signal };
    const survey = new WalPrefetcher(supply, route, { ...backup, endLsn }, goals, budget);
    background.push(survey.finished);
    return survey;
  }

  // A damaged PG_VERSION must not pass for a version that this machine lacks.
  async function openFor(major: number): Promise<Sandbox> {
    return provision.sandbox(major).catch(async (error: unknown) => {
      const inWal = (await repository.majorInWal(backup)) ?? major;
      if (inWal === major) throw error;
      throw backupDamaged(
        `In the backup ${backup.label}, PG_VERSION says ${major}, but its WAL is from PostgreSQL ${inWal}.`,
      );
    });
  }

  // A tar says nothing of its version until it is unpacked, but its first segment does.
  const opening = Promise.resolve(backup.postgresMajor ?? repository.majorInWal(backup)).then((major) =>
    major === null ? null : openFor(major),
  );
  const { archive } = repository.supply;
  const early = mustAwaitBase(plan.route, backup)
    ? undefined
    : startSurvey({ archive, route: plan.route }, backup.endLsn);
  const fetching = fetchBase(run, guard, { ...request, backup, runTool: provision.runTool });
  background.push(fetching);
  // A sandbox that cannot be had ends the wait for the base at once; one that is merely slow does not prolong it.
  const base = await guard.watch("fetching the base backup", Promise.race([fetching, opening.then(() => fetching)]));
  run.emit({ type: "phase-ended", phase: "fetch", bytes: base.storedBytes ?? base.restoredBytes });

  run.emit({ type: "phase-started", phase: "load" });
  const bundleDir = workspace.folder("bundled");
  const bundled = await setBundledWalAside(base.dataDir, bundleDir);
  if (early) background.push(removeTree(bundleDir).catch(() => {}));
  const major = await readMajor(base.dataDir);
  const configuration = await readConfiguration(base.dataDir);
  const { standby } = await prepareDataDirectory(base.dataDir, base.folders);
  const sandbox = await guard.watch("opening the sandbox", openFor(major));
  await guard.race(load(sandbox, workspace, base));

  const first = repository.geometry.segmentAt(backup.startLsn);
  const walBytes = (plan.route.firstAbsent(first) - first) * segmentBytes;
  const sizes = tuned ? { memoryBytes, dataBytes: base.restoredBytes, walBytes, segmentBytes } : null;
  const dataDir = `${sandbox.paths.work}/data`;
  const reading = Promise.all([
    readControl(sandbox, dataDir),
    profileFor(sandbox, dataDir, major, configuration.settings, sizes),
  ]);
  const [control, profile] = await guard.watch("reading the backup's settings", reading);
  const survey =
    early ??
    startSurvey(withBundledWal(archive, plan.route, bundleDir, bundled), backup.endLsn ?? control.consistentAt);

  // Over TCP, a foreign server at localhost:5432 must not find the copy itself.
  const port = profile.overTcp ? 15_432 : 5432;
  let forks = 0;
  const site: RestoreContext = {
    ...{ sandbox, workspace, repository, survey, guard, control, profile, database: drill.database },
    meter: new ReplayMeter(run, guard, survey, goals.some(({ kind }) => kind === "end") ? walBytes : null),
    allot: () => ({ name: `fork${++forks}`, port: port + forks }),
  };
  const copy = new RestoredCluster(site, { name: "data", port }, first);
  return { copy, site, base, configuration, wasStandby: standby, destination: (nth) => () => survey.stopOf(nth) };
}

async function load(sandbox: Sandbox, workspace: Workspace, base: FetchedBase): Promise<void> {
  const hba = join(workspace.root, "hba.conf");
  await writeFile(hba, HBA);
  await Promise.all([
    sandbox.put(base.dataDir, "data"),
    sandbox.put(hba, "hba.conf"),
    ...base.folders.filter(({ outside }) => outside).map(({ path }) => handOver(path)),
  ]);
}
