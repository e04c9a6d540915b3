import { once } from "node:events";
import { readFile, stat } from "node:fs/promises";
import { execa } from "execa";
import { contains } from "../../core/paths.ts";
import { SANDBOX_USER } from "../../sandbox/user.ts";
import { innerWorkspace, removeTree, type Workspace } from "../../sandbox/workspace.ts";
import type { NetworkRequest } from "./network.ts";

/** With `metacopy`, a file gets its new owner without its contents being copied. Short names need no escaping. */
const MOUNT = `cd "$1"; mkdir original changes work view
chmod --reference="$2" changes
mount --bind -o ro "$2" original
mount -t overlay -o lowerdir=original,upperdir=changes,workdir=work,metacopy=on overlay view
chown -hR "$3" view; chown "$3" .`;

/**
 * Folders of any size for the services to change, at the cost of what they do change. Only root can make these. They are
 * mounted in a namespace that ends with the runner, so this machine never sees them and no clean-up can reach through one.
 */
export class Overlays {
  private readonly made = new Map<string, string | null>();

  private constructor(
    /** The process in whose mount namespace they are. */
    readonly holder: number,
    private readonly workspace: Workspace,
    private readonly request: NetworkRequest,
  ) {}

  /** Null for a root that may not mount, as in most containers. */
  static async create(request: NetworkRequest): Promise<Overlays | null> {
    const workspace = await innerWorkspace(request.workspace, "overlays");
    request.scope.defer(() => removeTree(workspace.root));
    const options = { reject: false, detached: true, buffer: false, cwd: "/", stderr: "ignore" } as const;
    const holder = execa("unshare", ["--mount", "--propagation=private", "sh", "-c", "echo; read -r _"], options);
    request.scope.defer(() => {
      holder.kill("SIGKILL");
      return holder;
    });
    const isUp = await Promise.race([once(holder.stdout, "data").then(() => true), holder.then(() => false)]);
    return isUp ? new Overlays(holder.pid as number, workspace, request) : null;
  }

  /** Null for what must be copied instead: a single file, a folder with mounts in it, or a file system that refuses. */
  async of(original: string): Promise<string | null> {
    if (!this.made.has(original)) this.made.set(original, await this.mount(original));
    return this.made.get(original) ?? null;
  }

  private async mount(original: string): Promise<string | null> {
    if (!(await stat(original)).isDirectory() || (await holdsMounts(original))) return null;
    const { signal } = this.request;
    const folder = this.workspace.folder("overlay");
    const script = ["sh", "-ec", MOUNT, "sh", folder, original, `+${SANDBOX_USER.uid}:+${SANDBOX_USER.gid}`];
    const options = { reject: false, cancelSignal: signal, stdio: "ignore" } as const;
    const { failed } = await execa("nsenter", [`--target=${this.holder}`, "--mount", ...script], options);
    signal.throwIfAborted();
    return failed ? null : `${folder}/view`;
  }
}

/** An overlay shows only one file system, and uploads often have a disk of their own. */
async function holdsMounts(folder: string): Promise<boolean> {
  const unescaped = (path: string): string =>
    path.replace(/\\(\d{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
  const points = (await readFile("/proc/self/mountinfo", "utf8"))
    .split("\n")
    .flatMap((line) => line.split(" ")[4] ?? []);
  return points.map(unescaped).some((point) => point !== folder && contains(folder, point));
}
