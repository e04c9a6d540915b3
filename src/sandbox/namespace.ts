import { existsSync } from "node:fs";
import { chmod, writeFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import which from "which";
import { sandboxUnavailable } from "../core/errors.ts";
import { LOCAL_FOLDERS, localInstallation, versionIn } from "./binaries.ts";
import { Bubblewrap } from "./bubblewrap.ts";
import { capture } from "./capture.ts";
import { extensionFiles } from "./extension-files.ts";
import type { CompanionOptions, Jail, JailLayout, Sandbox, SandboxRequest } from "./sandbox.ts";
import { MOUNT_POINTS, shareFolders } from "./shared-folders.ts";
import { PASSWD, runnerIsRoot, SANDBOX_USER } from "./user.ts";

const USERNS_HINT =
  "Allow unprivileged user namespaces (see docs/sandboxes.md), run as root, or use sandbox: { type: container }. Inside a container, use { type: landlock }.";

/** Bubblewrap around this machine's own PostgreSQL programs. */
export async function openNamespace(request: SandboxRequest): Promise<Sandbox> {
  const { workspace } = request;
  const bwrap = await which("bwrap", { nothrow: true });
  if (!bwrap) throw sandboxUnavailable("bubblewrap is not installed.", "Install it: apt-get install bubblewrap");
  const installation = await localInstallation(request);
  const { binDir, PATH, folders } = installation;
  const { box, sockets, ...transfer } = await shareFolders(request);
  const programs = folders.map((path) => ({ from: path, to: path }));
  const local = LOCAL_FOLDERS.filter(existsSync).map((path) => ({ from: path, to: path }));
  const socketFolder = { Type: "bind", Source: sockets } as const;
  const common = [
    ...programs,
    ...(await identityFiles(workspace.root)),
    { from: sockets, to: MOUNT_POINTS.sockets, writable: true },
  ];
  const writable = [{ from: box, to: MOUNT_POINTS.work }, ...request.outside.map((path) => ({ from: path, to: path }))];
  const mounts = [...common, ...writable.map((mount) => ({ ...mount, writable: true }))];
  const layout = { bwrap, PATH, mounts };
  const { jail, printed } = await firstThatWorks(layout, ["postgres", "--version"]);

  async function companion({ image, files }: CompanionOptions): Promise<Jail> {
    if (image) return (await import("./container.ts")).openCompanionContainer(image, files, socketFolder);
    return (await firstThatWorks({ ...layout, mounts: [...common, ...local, ...files] }, ["true"])).jail;
  }

  return {
    description: {
      type: "namespace",
      image: null,
      imageId: null,
      postgresVersion: versionIn(printed) ?? printed,
      transfer: "mount",
    },
    paths: MOUNT_POINTS,
    cores: availableParallelism(),
    memoryBytes: null,
    exec: (argv, options) => jail.exec(argv, options),
    close: () => jail.close(),
    ...transfer,
    psqlCommand: [join(binDir, "psql"), "-h", sockets],
    companion,
    socketFolder,
    programsLayout: { ...layout, privileged: jail.isPrivileged, mounts: [...programs, ...local] },
    async showExtensions(wanted) {
      const { usable, paths } = await extensionFiles(wanted, installation);
      jail.addMounts(paths.map((path) => ({ from: path, to: path })));
      return usable;
    },
  };
}

/** Root has a second way, for hosts without user namespaces and for folders that the sandbox's user cannot reach. */
export async function firstThatWorks(
  layout: Omit<JailLayout, "privileged">,
  probe: string[],
): Promise<{ jail: Bubblewrap; printed: string }> {
  let complaint = "";
  for (const privileged of runnerIsRoot ? [false, true] : [false]) {
    const jail = new Bubblewrap({ ...layout, privileged });
    const { exitCode, stdout, stderr } = await capture(jail, probe);
    if (exitCode === 0) return { jail, printed: stdout.toString() };
    if (/^bwrap: Unknown option/.test(stderr)) throw await tooOld(layout.bwrap, [complaint, stderr]);
    complaint = stderr;
  }
  throw sandboxUnavailable(`bubblewrap cannot make a sandbox here: ${complaint}`, USERNS_HINT);
}

async function tooOld(bwrap: string, complaints: string[]): Promise<Error> {
  const { stdout } = await execa(bwrap, ["--version"], { reject: false });
  return sandboxUnavailable(
    `${stdout || "bubblewrap"} is too old to make a sandbox here: ${complaints.filter(Boolean).join("; ")}`,
    "Install bubblewrap 0.5 or later, or use sandbox: { type: container }. With 0.4, see docs/sandboxes.md.",
  );
}

/** Programs expect their user and "localhost" to have names; the host's own lists stay hidden. */
export function identityFiles(folder: string, hostnames: string[] = []): Promise<JailLayout["mounts"]> {
  const files = {
    passwd: PASSWD,
    group: `pgrehearse:x:${SANDBOX_USER.gid}:\n`,
    hosts: ["localhost pgrehearse", ...hostnames].map((names) => `127.0.0.1 ${names}\n`).join(""),
  };
  return Promise.all(
    Object.entries(files).map(async ([name, content]) => {
      const from = join(folder, name);
      await writeFile(from, content);
      await chmod(from, 0o644);
      return { from, to: `/etc/${name}` };
    }),
  );
}
