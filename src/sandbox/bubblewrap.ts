import { lstatSync, readlinkSync } from "node:fs";
import { dirname } from "node:path";
import { PassThrough } from "node:stream";
import { execa } from "execa";
import { sandboxUnavailable } from "../core/errors.ts";
import { SYSTEM_FOLDERS } from "./binaries.ts";
import type { ExecOptions, Jail, JailLayout, SandboxProcess } from "./sandbox.ts";
import { runnerIsRoot, SANDBOX_USER } from "./user.ts";

/** These would also choose what runs outside, perhaps as root, to make the jail. Any other may be a secret, and is no argument. */
const CHOOSES_CODE = /^(PATH|LD_\w+|GCONV_PATH)$/;

/** The command that runs another in the private network of that process. */
export function enterNetwork(pid: number, privileged: boolean): string[] {
  return ["nsenter", `--target=${pid}`, "--net", ...(privileged ? [] : ["--user", "--preserve-credentials"])];
}

function commandFor({ bwrap, privileged, mounts, scratch = [], networkOf, mountsOf }: JailLayout): string[] {
  const roots = ["/bin", "/sbin", "/lib", "/lib64"].flatMap((path) =>
    lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()
      ? ["--symlink", readlinkSync(path), path]
      : ["--ro-bind-try", path, path],
  );
  const { uid, gid } = SANDBOX_USER;
  return [
    ...(mountsOf === undefined ? [] : ["nsenter", `--target=${mountsOf}`, "--mount"]),
    ...(mountsOf === undefined || privileged ? [] : [`--setuid=${uid}`, `--setgid=${gid}`]),
    ...(networkOf === undefined ? [bwrap, "--unshare-net"] : [...enterNetwork(networkOf, privileged), bwrap]),
    ...["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"],
    ...["--die-with-parent", "--hostname", "pgrehearse", "--proc", "/proc", "--dev", "/dev"],
    // They belong to whoever starts bubblewrap. Only root's need opening up, by a flag that 0.4 lacks.
    ...scratch.flatMap((path) => ["--dir", dirname(path)]),
    ...["/tmp", "/dev/shm", ...scratch].flatMap((path) => [
      ...(privileged ? ["--perms", "1777"] : []),
      "--tmpfs",
      path,
    ]),
    ...["/usr", "/etc"].flatMap((path) => ["--dir", path]),
    ...SYSTEM_FOLDERS.flatMap((path) => ["--ro-bind-try", path, path]),
    ...roots,
    // Parents that bubblewrap makes unasked are closed to everyone but their owner.
    ...mounts.flatMap(({ from, to, writable }) => ["--dir", dirname(to), writable ? "--bind" : "--ro-bind", from, to]),
    ...["--remount-ro", "/", "--chdir", "/", "--cap-drop", "ALL"],
    ...(privileged
      ? [
          "--cap-add",
          "CAP_SETUID",
          "--cap-add",
          "CAP_SETGID",
          "setpriv",
          `--reuid=${uid}`,
          `--regid=${gid}`,
          "--clear-groups",
          "--inh-caps=-all",
        ]
      : ["--unshare-user", "--uid", `${uid}`, "--gid", `${gid}`]),
  ];
}

/** Each program gets namespaces of its own, all laid out alike. */
export class Bubblewrap implements Jail {
  private readonly running = new Map<number, Promise<number>>();
  private command: string[];
  private closed = false;

  constructor(private layout: JailLayout) {
    this.command = commandFor(layout);
  }

  get isPrivileged(): boolean {
    return this.layout.privileged;
  }

  /** Whether that process of the host is one that this started. */
  started(pid: number): boolean {
    return this.running.has(pid);
  }

  /** For the programs that start from now on. */
  addMounts(mounts: JailLayout["mounts"]): void {
    this.layout = { ...this.layout, mounts: [...this.layout.mounts, ...mounts] };
    this.command = commandFor(this.layout);
  }

  async exec(argv: readonly string[], { env, cwd = "/tmp" }: ExecOptions = {}): Promise<SandboxProcess> {
    if (this.closed) throw sandboxUnavailable("The sandbox has been closed.");
    const [program = "", ...flags] = this.command;
    const variables = Object.entries(env ?? {});
    const setInside = variables.filter(([name]) => CHOOSES_CODE.test(name)).map((pair) => pair.join("="));
    const inherited = Object.fromEntries(variables.filter(([name]) => !CHOOSES_CODE.test(name)));
    const child = execa(program, [...flags, "env", "-C", cwd, ...setInside, ...argv], {
      env: { PATH: this.layout.PATH, HOME: "/tmp", ...inherited },
      extendEnv: false,
      cwd: "/",
      // A session of its own keeps it from the terminal, and the terminal's Ctrl-C from it.
      detached: true,
      buffer: false,
      reject: false,
      ...(runnerIsRoot && !this.layout.privileged && this.layout.mountsOf === undefined && SANDBOX_USER),
    });
    const { pid } = child;
    const exited = child.then(({ exitCode }) => exitCode ?? 137);
    if (pid !== undefined) {
      this.running.set(pid, exited);
      void exited.then(() => this.running.delete(pid));
    }
    // execa discards output that nobody is reading yet.
    const [stdout, stderr] = [child.stdout.pipe(new PassThrough()), child.stderr.pipe(new PassThrough())];
    child.stdout.on("close", () => stdout.end());
    child.stderr.on("close", () => stderr.end());
    return { stdin: child.stdin, stdout, stderr, exited };
  }

  async close(): Promise<void> {
    this.closed = true;
    for (const pid of this.running.keys()) {
      try {
        process.kill(-pid, "SIGKILL");
      } catch {
        // It had just ended by itself.
      }
    }
    await Promise.all(this.running.values());
  }
}
