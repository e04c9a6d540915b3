import { tmpdir } from "node:os";
import { dirname } from "node:path";
import { DrillError } from "../core/errors.ts";
import type { Scope } from "../core/scope.ts";
import { refuseInsideRepository } from "../evidence/repository-guard.ts";
import { olderBackupHint } from "../recovery/physical/plan/choose.ts";
import { planRecovery, type ReplayPlan } from "../recovery/physical/plan/plan.ts";
import { PhysicalRepository } from "../recovery/physical/plan/repository.ts";
import { type Restoration, restore } from "../recovery/physical/restoration.ts";
import type { StopCondition } from "../recovery/physical/stop.ts";
import { Provision } from "../recovery/provision.ts";
import { Watchdog } from "../recovery/watchdog.ts";
import type { Run } from "../result/run.ts";
import { createWorkspace, sweepWorkspaces, type Workspace } from "../sandbox/workspace.ts";
import { openSource } from "../sources/registry.ts";
import type { Source } from "../sources/source.ts";
import type { Target } from "../spec/target.ts";
import type { WalArchive } from "../wal/archive.ts";
import type { Drill } from "./file/schema.ts";

export interface SessionOptions {
  /** A real restore works inside its destination instead of a scratch folder. */
  workspace?: Workspace;
  /** Folders for tablespaces, by oid. */
  mapped?: ReadonlyMap<string, string>;
}

/** One reading of a drill's repository, and at most one restore from it. Its scope ends everything it started. */
export class Session {
  /** Each is set as soon as it exists, so that a failed run can still report how far it got. */
  source: Source | undefined;
  repository: PhysicalRepository | undefined;
  provision: Provision | undefined;
  restoration: Restoration | undefined;
  readonly guard: Watchdog;
  private opened: { source: Source; repository: PhysicalRepository; workspace: Workspace } | undefined;

  constructor(
    readonly drill: Drill,
    private readonly scope: Scope,
    signal: AbortSignal,
    private readonly options: SessionOptions = {},
  ) {
    this.guard = new Watchdog(signal, drill.sandbox.stallAfter);
  }

  /** Makes scratch space and reads the catalogue. */
  async open(): Promise<{ source: Source; repository: PhysicalRepository; workspace: Workspace }> {
    if (this.opened) return this.opened;
    const { drill, scope, guard } = this;
    guard.signal.throwIfAborted();
    const workspace = this.options.workspace ?? (await this.makeWorkspace());
    const source = await openSource(drill.source, {
      scratchDir: workspace.folder("source"),
      drillDir: dirname(drill.file.path),
    });
    this.source = source;
    scope.defer(() => source.close());
    scope.defer(() => guard.abort());
    guard.watchDisk(workspace.root);
    const archive: WalArchive = {
      get walPace() {
        return source.walPace;
      },
      fetchWal: (names, folder, signal) => source.fetchWal(names, folder, signal).then(() => guard.touch()),
    };
    const supply = { archive, scratchDir: workspace.folder("wal"), signal: guard.signal };
    const listing = PhysicalRepository.open(supply, () => source.catalogue(guard.signal));
    this.repository = await guard.watch("listing the repository", listing);
    this.opened = { source, repository: this.repository, workspace };
    return this.opened;
  }

  private async makeWorkspace(): Promise<Workspace> {
    const parent = this.drill.sandbox.workDir ?? tmpdir();
    await refuseInsideRepository(this.drill, parent, "point sandbox.workDir or TMPDIR elsewhere");
    return createWorkspace(this.scope, parent);
  }

  /** `backup` is a label that overrides the choice. */
  async plan(target: Target, now: Date, backup?: string): Promise<ReplayPlan> {
    const { repository } = await this.open();
    const planning = planRecovery(repository, target, { now, backup, timeline: this.drill.timeline });
    return this.guard.watch("searching the WAL", planning);
  }

  /** The caller has emitted the start of `fetch`; this goes on to the start of `load`, and replay does the rest. */
  async restore(run: Run, plan: ReplayPlan, goals: readonly StopCondition[] = [plan.goal]): Promise<Restoration> {
    const { drill, scope, guard } = this;
    const opened = await this.open();
    const mapped = this.options.mapped ?? new Map<string, string>();
    const provision = new Provision(
      run,
      { ...drill.sandbox, workspace: opened.workspace, outside: [...mapped.values()] },
      scope,
    );
    this.provision = provision;
    try {
      this.restoration = await restore({ ...opened, run, drill, scope, guard, provision, plan, goals, mapped });
      return this.restoration;
    } catch (error) {
      if (!(error instanceof DrillError) || error.code !== "backup-damaged") throw error;
      const { backups } = opened.repository;
      throw new DrillError(
        error.code,
        error.message,
        olderBackupHint(backups[backups.indexOf(plan.backup) + 1], plan.backup),
      );
    }
  }
}

/** Done before any clock starts: another run's leftovers are no part of this recovery's time. */
export async function clearLeftovers(run: Run, drill: Drill): Promise<void> {
  for (const path of await sweepWorkspaces(drill.sandbox.workDir).catch(() => [])) {
    run.emit({ type: "note", level: "info", text: `Removed ${path}, left by a run that was killed.` });
  }
}
