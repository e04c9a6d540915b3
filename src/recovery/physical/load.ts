import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { blameFile } from "../../backup/damage.ts";
import { parseLabel } from "../../backup/label.ts";
import { DrillError } from "../../core/errors.ts";
import type { Lsn } from "../../core/lsn.ts";
import { type Configuration, completeFrom, readConfiguration } from "../../postgres/configuration.ts";
import { readControl } from "../../postgres/control-file.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { giveToSandboxUser } from "../../sandbox/user.ts";
import { removeTree, type Workspace } from "../../sandbox/workspace.ts";
import { profileFor, usableMemory } from "../server/profile.ts";
import { HBA, portFor } from "../server/settings.ts";
import type { FetchedBase } from "./base.ts";
import { MAIN_COPY, type RestoreContext, RestoredCluster } from "./cluster.ts";
import { setBundledWalAside, withBundledWal } from "./feed/bundled.ts";
import { type PhysicalRestoreRequest, type StagedBackup, sandboxFor } from "./fetch.ts";
import { ReplayMeter } from "./meter.ts";
import { readHeader } from "./plan/repository.ts";
import { prepareDataDirectory, readMajor } from "./server/data-directory.ts";

/** A base backup in its sandbox, not yet started, with its WAL on the way. */
export interface LoadedBase {
  copy: RestoredCluster;
  context: RestoreContext;
  base: FetchedBase;
  configuration: Configuration;
  wasStandby: boolean;
  /** Where its own backup_label says that replay starts. */
  labelStart: Lsn;
}

/** Makes the base safe to start, hands it to the sandbox, and settles the settings that it will run on. */
export async function loadBase(request: PhysicalRestoreRequest, staged: StagedBackup): Promise<LoadedBase> {
  const { run, drill, watchdog, workspace, repository, conditions, log } = request;
  const { backup, route } = request.plan;
  const { base } = staged;
  const bundleDir = workspace.folder("bundled");
  const bundled = await setBundledWalAside(base.dataDir, bundleDir);
  const major = await readMajor(base.dataDir);
  const written = await readConfiguration(base.dataDir, { main: drill.config });
  const configuration =
    drill.productionSettings?.major === major ? completeFrom(drill.productionSettings, written) : written;
  const { standby } = await prepareDataDirectory(base.dataDir, base.folders);
  const labelText = await readFile(join(base.dataDir, "backup_label"), "utf8");
  const label = await blameFile(backup.label, "backup_label", async () => parseLabel(labelText));
  const sandbox = await watchdog.watch("opening the sandbox", sandboxFor(request, major));
  await watchdog.race(
    Promise.all([handToSandbox(sandbox, workspace, base), staged.prefetcher && removeTree(bundleDir)]),
  );

  const { segmentBytes } = route.geometry;
  const first = route.geometry.segmentAt(backup.startLsn);
  const walBytes = (route.firstAbsent(first) - first) * segmentBytes;
  const sizes = { memoryBytes: usableMemory(drill), dataBytes: base.restoredBytes, walBytes, segmentBytes };
  const dataDir = `${sandbox.paths.work}/data`;
  const [control, profile] = await watchdog.watch(
    "reading the backup's settings",
    Promise.all([
      readControl(sandbox, dataDir),
      profileFor(sandbox, dataDir, major, configuration.settings, drill.recovery === "tuned" ? sizes : null),
    ]),
  );
  if (!staged.prefetcher) await requireOwnArchive(request, control.systemId);
  const prefetcher =
    staged.prefetcher ??
    staged.startPrefetch(
      ...withBundledWal(repository.supply.archive, route, bundleDir, bundled),
      backup.endLsn ?? control.consistentAt,
    );

  const port = portFor(profile);
  let forks = 0;
  const context: RestoreContext = {
    sandbox,
    workspace,
    repository,
    prefetcher,
    watchdog,
    control,
    profile,
    log,
    database: drill.database,
    highestTimeline: request.highestTimeline,
    infersLibraries: configuration.absent.length > 0 && !configuration.isCompleted,
    onQueryError: request.hooks?.onQueryError,
    outside: base.folders.filter(({ outside }) => outside).map(({ path }) => path),
    meter: new ReplayMeter(run, conditions.some(({ kind }) => kind === "end") ? walBytes : null),
    nextFork: () => ({ name: `fork${++forks}`, port: port + forks }),
  };
  const copy = new RestoredCluster(context, { name: MAIN_COPY, port }, first);
  return { copy, context, base, configuration, wasStandby: standby, labelStart: label.startLsn };
}

/** A tar tells its cluster only now. If it brings its own WAL, replay may never read the archive that it was filed with. */
async function requireOwnArchive({ repository, plan }: PhysicalRestoreRequest, systemId: bigint): Promise<void> {
  const { route, backup, target } = plan;
  if (backup.systemId !== null || target.kind !== "latest") return;
  const [last] = route.files(route.last, route.last);
  const archived = last && (await readHeader(repository.supply, last.listedAs))?.systemId;
  if (!last || !archived || archived === systemId) return;
  throw new DrillError(
    "archive-unusable",
    `The archive ends with ${last.listedAs}, which is WAL of another cluster than the backup ${backup.label}'s, such as pg_upgrade or initdb makes.`,
    "If production was upgraded or made anew, take a base backup of it, and give it an archive of its own.",
  );
}

async function handToSandbox(sandbox: Sandbox, workspace: Workspace, base: FetchedBase): Promise<void> {
  const hba = join(workspace.root, "hba.conf");
  await writeFile(hba, HBA);
  await Promise.all([
    sandbox.put(base.dataDir, "data"),
    sandbox.put(hba, "hba.conf"),
    ...base.folders.filter(({ outside }) => outside).map(({ path }) => giveToSandboxUser(path)),
  ]);
}
