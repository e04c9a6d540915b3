import { dirname } from "node:path";
import { messageOf } from "../../core/errors.ts";
import type { Scope } from "../../core/scope.ts";
import { refuseInsideRepository } from "../../evidence/repository-guard.ts";
import { findMainFile } from "../../postgres/configuration.ts";
import type { LogicalRecovery } from "../../recovery/logical/recovery.ts";
import { listContents } from "../../recovery/physical/plan/listing.ts";
import { PhysicalRecovery } from "../../recovery/physical/recovery.ts";
import type { Recovery } from "../../recovery/recovery.ts";
import { Watchdog } from "../../recovery/watchdog.ts";
import type { Failure } from "../../result/report.ts";
import type { Run } from "../../result/run.ts";
import { defaultScratch } from "../../sandbox/scratch.ts";
import { createWorkspace, sweepWorkspaces, type Workspace } from "../../sandbox/workspace.ts";
import { hasWalArchive, openSource } from "../../sources/registry.ts";
import type { DumpRepository, Source, SourceContext } from "../../sources/source.ts";
import type { WalArchive } from "../../wal/archive.ts";
import { recallDumps } from "../dump-dates.ts";
import type { Drill } from "../file/schema.ts";
import type { RunLifecycle } from "../lifecycle.ts";
import { PhaseTimer } from "../phase-timer.ts";
import { alongProduction } from "../production/line.ts";

/** A repository as it was listed when the run looked. */
export interface Repository<R extends Recovery = Recovery> {
  lifecycle: RunLifecycle;
  drill: Drill;
  source: Source | DumpRepository;
  /** Scratch space that goes when the run ends. */
  workspace: Workspace;
  recovery: R;
  /** Fetching began with the listing. */
  phases: PhaseTimer;
}

/** What a report can still say of one that could not be listed. */
export type UnlistedRepository = Partial<Pick<Repository, "source" | "workspace">> &
  Pick<Repository, "phases"> & { recovery?: undefined; failure: Failure };

/** Opens the drill's source and lists it. A real restore gives a `workspace` inside its destination. */
export async function openRepository(
  lifecycle: RunLifecycle,
  drill: Drill,
  workspace?: Workspace,
): Promise<Repository | UnlistedRepository> {
  const { run, scope, watchdog } = lifecycle;
  const phases = new PhaseTimer(run);
  let opened: OpenedSource | undefined;
  try {
    if (drill.config) await findMainFile(drill.config);
    await clearLeftovers(run, drill);
    watchdog.signal.throwIfAborted();
    const earlierDumps = await recallDumps(drill, watchdog.signal, (text) =>
      run.emit({ type: "note", level: "warn", text }),
    );
    phases.start("fetch");
    opened = await openDrillSource(drill, scope, watchdog, { workspace, earlierDumps });
    return { ...opened, lifecycle, drill, phases, recovery: await list(opened, drill, watchdog) };
  } catch (error) {
    return { ...opened, phases, failure: lifecycle.failureOf(error) };
  }
}

/** For the commands that have refused a dump with `requirePhysical`. */
export function isPhysical(repository: Repository | UnlistedRepository): repository is Repository<PhysicalRecovery> {
  return repository.recovery instanceof PhysicalRecovery;
}

type OpenedSource = Pick<Repository, "source" | "workspace">;

async function openDrillSource(
  drill: Drill,
  scope: Scope,
  watchdog: Watchdog,
  { workspace: given, earlierDumps }: { workspace?: Workspace } & Pick<SourceContext, "earlierDumps">,
): Promise<OpenedSource> {
  const workspace = given ?? (await makeWorkspace(drill, scope));
  const context = {
    scratchDir: workspace.folder("source"),
    drillDir: dirname(drill.file.path),
    outages: watchdog.outages,
    earlierDumps,
  };
  const source = await openSource(drill.source, context);
  scope.defer(() => source.close());
  scope.defer(() => watchdog.abort());
  watchdog.watchDisk(workspace.root);
  return { source, workspace };
}

function list(
  { source, workspace }: OpenedSource,
  drill: Drill,
  watchdog: Watchdog,
): Promise<ListedSource["recovery"]> {
  const listing =
    "listDumps" in source ? listDumps(source, drill, watchdog) : listPhysical(source, drill, watchdog, workspace);
  return watchdog.watch<ListedSource["recovery"]>("listing the repository", listing);
}

async function listPhysical(
  source: Source,
  drill: Drill,
  watchdog: Watchdog,
  workspace: Workspace,
): Promise<PhysicalRecovery> {
  const supply = { archive: watched(source, watchdog), scratchDir: workspace.folder("wal"), signal: watchdog.signal };
  const listed = await listContents(supply, async () => {
    const catalogue = await source.catalogue(watchdog.signal);
    const superseded = catalogue.superseded?.map((each) => ({ ...each, archive: watched(each.archive, watchdog) }));
    return { ...catalogue, superseded };
  });
  const contents = await alongProduction(listed, drill, watchdog.signal);
  const highestTimeline = Math.max(contents.highestTimeline, drill.highestTimeline ?? 0);
  return new PhysicalRecovery({ ...contents, highestTimeline }, hasWalArchive(drill.source), source, drill, watchdog);
}

function watched(archive: WalArchive, watchdog: Watchdog): WalArchive {
  return {
    get walPace() {
      return archive.walPace;
    },
    storedBy: archive.storedBy?.bind(archive),
    stampWal: archive.stampWal?.bind(archive),
    fetchWal: (names, folder, signal) => archive.fetchWal(names, folder, signal).then(() => watchdog.touch()),
  };
}

async function listDumps(source: DumpRepository, drill: Drill, watchdog: Watchdog): Promise<LogicalRecovery> {
  const { LogicalRecovery } = await import("../../recovery/logical/recovery.ts");
  return new LogicalRecovery(await source.listDumps(watchdog.signal), source, drill, watchdog);
}

export interface ListedSource extends OpenedSource {
  recovery: PhysicalRecovery | LogicalRecovery;
  watchdog: Watchdog;
}

/** For the commands that read a repository and restore nothing. `tell` hears of a wait for the store. */
export async function readRepository(
  drill: Drill,
  scope: Scope,
  signal: AbortSignal,
  { tell, workspace }: { tell?(text: string): void; workspace?: Workspace } = {},
): Promise<ListedSource> {
  const watchdog = new Watchdog(signal, drill.sandbox.stallAfter, tell);
  const earlierDumps = await recallDumps(drill, signal, tell);
  const opened = await openDrillSource(drill, scope, watchdog, { workspace, earlierDumps });
  return { ...opened, recovery: await list(opened, drill, watchdog), watchdog };
}

async function makeWorkspace(drill: Drill, scope: Scope): Promise<Workspace> {
  const parent = drill.sandbox.workDir ?? defaultScratch();
  await refuseInsideRepository([drill], parent, "point sandbox.workDir or TMPDIR elsewhere");
  return createWorkspace(scope, parent);
}

/** Done before the RTO's clock starts: another run's leftovers are no part of this recovery's time. */
async function clearLeftovers(run: Run, drill: Drill): Promise<void> {
  try {
    for (const path of await sweepWorkspaces(drill.sandbox.workDir))
      run.emit({ type: "note", level: "info", text: `Removed ${path}, left by a run that was killed.` });
  } catch (error) {
    run.emit({ type: "note", level: "warn", text: `What killed runs left was not removed: ${messageOf(error)}` });
  }
}
