import { basename, join } from "node:path";
import { execa } from "execa";
import { diskFull, isDiskFull, sandboxUnavailable } from "../../core/errors.ts";
import { giveToSandboxUser } from "../../sandbox/user.ts";
import { innerWorkspace, removeTree, type Workspace } from "../../sandbox/workspace.ts";
import type { NetworkRequest } from "./network.ts";

/**
 * Copies of this machine's files for the services to change. Unlike a mount, a copy leads to no live socket and can be
 * given to another user. Services that name the same path share its copy, as they share the original in production.
 */
export class PrivateCopies {
  private readonly made = new Map<string, string>();

  private constructor(
    private readonly workspace: Workspace,
    private readonly signal: AbortSignal,
  ) {}

  static async create({ scope, workspace, signal }: NetworkRequest): Promise<PrivateCopies> {
    const own = await innerWorkspace(workspace, "copies");
    scope.defer(async () => {
      // A service may have closed a folder to its own user.
      await execa("chmod", ["-R", "u+rwX", own.root]);
      await removeTree(own.root);
    });
    return new PrivateCopies(own, signal);
  }

  /** Each lies alone in a folder that no service sees, so none can swap it for a link before it is mounted again. */
  async of(original: string, { forAnyUser = false } = {}): Promise<string> {
    const copy = this.made.get(original) ?? (await this.make(original));
    this.made.set(original, copy);
    if (forAnyUser) await execa("chmod", ["-R", "a+rwX", copy]);
    return copy;
  }

  private async make(original: string): Promise<string> {
    const folder = this.workspace.folder("copy");
    const copy = join(folder, basename(original));
    const flags = ["-R", "--no-dereference", "--reflink=auto", "--preserve=mode,timestamps"];
    const options = { reject: false, cancelSignal: this.signal, env: { LC_ALL: "C" } };
    const { failed, stderr } = await execa("cp", [...flags, original, copy], options);
    this.signal.throwIfAborted();
    // The application may be running here, and deleting files as it goes.
    const complaint = stderr.split("\n").find((line) => !line.endsWith("No such file or directory"));
    if (failed && isDiskFull(stderr)) throw diskFull(`${original} could not be copied for the services.`);
    if (failed && complaint !== undefined) {
      const hint = "Run the drill as a user who may read all of it, or mount only the parts that the service needs.";
      throw sandboxUnavailable(`${original} could not be copied for the services: ${complaint}`, hint);
    }
    await giveToSandboxUser(folder);
    return copy;
  }
}
