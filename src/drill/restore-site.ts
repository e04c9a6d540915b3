import { roundMs } from "../core/clock.ts";
import { Scope } from "../core/scope.ts";
import { lossOf } from "../postgres/lost-server.ts";
import { machineFault } from "../postgres/query-errors.ts";
import type { FetchedBackup, RecoveredServer, RestoreRequest } from "../recovery/recovery.ts";
import type { SandboxFacts } from "../result/report.ts";
import { proveIsolation } from "../sandbox/isolation.ts";
import { openSandbox } from "../sandbox/open.ts";
import type { Sandbox, SandboxRequest } from "../sandbox/sandbox.ts";
import { innerWorkspace, removeTree, type Workspace } from "../sandbox/workspace.ts";
import type { PhaseSpans } from "./phase-timer.ts";
import type { Repository } from "./stages/open.ts";

/** What only a real restore gives. */
export type Placement = Partial<Pick<RestoreRequest, "tablespaces" | "resumable">>;

/** Where one backup is restored: a folder and a sandbox. Nothing else starts or ends the phases of a recovery. */
export class RestoreSite {
  readonly scope = new Scope();
  /** Also known of a sandbox whose proof failed. */
  private sandboxFacts: SandboxFacts | undefined;

  private constructor(
    readonly repository: Repository,
    readonly workspace: Workspace,
  ) {
    repository.lifecycle.scope.defer(() => repository.lifecycle.close(this.scope));
  }

  static async create(repository: Repository): Promise<RestoreSite> {
    repository.phases.beginRestore();
    return new RestoreSite(repository, await innerWorkspace(repository.workspace, "restore"));
  }

  /** Fetches a backup while its sandbox is provisioned, and loads the one into the other. Replay begins there. */
  async restore<Loaded>(
    fetch: (request: RestoreRequest) => Promise<FetchedBackup<Loaded>>,
    placement: Placement = {},
  ): Promise<Loaded> {
    const { phases } = this.repository;
    const fetched = await this.fetch(fetch, placement);
    const loaded = await phases.time("load", () => fetched.load());
    phases.start("replay");
    return loaded;
  }

  /** The first half of a restore, which reads and verifies the backup. */
  async fetch<Loaded>(
    fetch: (request: RestoreRequest) => Promise<FetchedBackup<Loaded>>,
    { tablespaces = new Map(), resumable }: Placement = {},
  ): Promise<FetchedBackup<Loaded>> {
    const { scope, workspace } = this;
    const { lifecycle, drill, phases } = this.repository;
    let opened: Sandbox | undefined;
    let provisioning: Promise<Sandbox> | undefined;
    const provision = async (version: Pick<SandboxRequest, "major" | "takesNewer">): Promise<Sandbox> => {
      opened = await openSandbox({ ...drill.sandbox, ...version, workspace, outside: [...tablespaces.values()] });
      this.sandboxFacts = { ...opened.description, isolation: null };
      this.sandboxFacts = { ...opened.description, isolation: await proveIsolation(opened) };
      return opened;
    };
    const sandbox: RestoreRequest["sandbox"] = (major, leeway) => {
      provisioning ??= phases.time("provision", () => provision({ major, takesNewer: leeway !== undefined }));
      return provisioning;
    };
    scope.defer(() => Promise.allSettled([provisioning]).then(() => opened?.close()));

    const { run, logs } = lifecycle;
    const fetched = await fetch({ run, scope, workspace, tablespaces, resumable, sandbox, log: logs.postgres });
    phases.end("fetch", fetched.bytes);
    return fetched;
  }

  /**
   * Times `work` on a recovered copy as the verify phase. Replay ends here, unless it `goesOn` to a later target. With
   * `sync` it ends once the data is on disk: the disk works on that while the processors work on the checks.
   */
  async examine<T>(
    recovered: RecoveredServer,
    work: () => Promise<T>,
    { sync = false, goesOn = false } = {},
  ): Promise<T> {
    const { phases, lifecycle } = this.repository;
    const { run } = lifecycle;
    const finishReplay = async (): Promise<void> => {
      const from = run.clock();
      if (sync) {
        await recovered.sync();
        run.emit({ type: "step", phase: "replay", name: "syncing to disk", durationMs: roundMs(run.clock() - from) });
      }
      if (!goesOn) phases.end("replay", recovered.replayedBytes);
    };
    try {
      const [, found] = await Promise.all([finishReplay(), phases.time("verify", work)]);
      return found;
    } catch (error) {
      const { server, database } = recovered;
      const mayBeLost = machineFault(error, database)?.code === "sandbox-unavailable";
      throw (mayBeLost && (await lossOf(server, database))) || error;
    }
  }

  /** For work that only ever read the copy on its way. */
  finish(): void {
    this.repository.phases.end("replay");
  }

  /** What a report says of this restore, as it stands now. */
  observe(): { site: RestoreSite; sandbox: SandboxFacts | undefined; spans: PhaseSpans } {
    return { site: this, sandbox: this.sandboxFacts, spans: this.repository.phases.spans() };
  }

  /** Deletes the restore, to make room for another. */
  async discard(): Promise<void> {
    await this.repository.lifecycle.close(this.scope);
    await removeTree(this.workspace.root);
  }
}
