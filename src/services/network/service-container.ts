import { basename, dirname } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import { pack } from "tar-fs";
import { ImageName } from "testcontainers";
import { messageOf, sandboxUnavailable } from "../../core/errors.ts";
import { contains } from "../../core/paths.ts";
import type { Scope } from "../../core/scope.ts";
import { requireOnlyNetwork } from "../../sandbox/container.ts";
import { connectEngine, type Handle, LABEL, type Mount, remove } from "../../sandbox/engine.ts";
import { unproven } from "../../sandbox/isolation.ts";
import { SANDBOX_USER } from "../../sandbox/user.ts";
import { argvOf } from "../../spec/program.ts";
import {
  SCRATCH_FOLDERS,
  type ServicePlan,
  type ServiceProcess,
  type ServiceSandbox,
  type ShownPath,
} from "./network.ts";

/** What an entrypoint needs that starts as root, prepares its folders and then becomes another user. */
const ENTRYPOINT_CAPABILITIES = [
  "CHOWN",
  "DAC_OVERRIDE",
  "FOWNER",
  "KILL",
  "SETGID",
  "SETUID",
  "SETPCAP",
  "NET_BIND_SERVICE",
];
const NOT_RUNNABLE = /exec: .*(not found|no such file|permission denied)|no command specified/i;

interface ContainerPlace {
  /** Lies under this machine's programs, for a service with no image. */
  anyImage: string;
  /** `container:ID` of the gateway. */
  network: string;
  mounts: Mount[];
  /** Copied in through the engine. */
  uploads: ShownPath[];
  /** For a service with no image. The kernel shows a process's variables and files only to the same user and group. */
  gid: number;
}

/** It shares the gateway's processes, so the kernel ends it with the gateway, which in turn ends with the runner. */
export async function createServiceContainer(
  scope: Scope,
  plan: ServicePlan,
  { anyImage, network, mounts, uploads, gid }: ContainerPlace,
): Promise<Omit<ServiceSandbox, "isolation"> & { uid: number | null }> {
  const { image = anyImage, env } = plan;
  const engine = await connectEngine();
  const unavailable = (error: unknown): never => {
    const hint = "Check that the image exists or can be pulled, and that it has a command or the service a run.";
    throw sandboxUnavailable(`No container can be made from ${image}: ${messageOf(error).trim()}`, hint);
  };
  await engine.image.pull(ImageName.fromString(image)).catch(unavailable);
  const scratch = ["/tmp", ...SCRATCH_FOLDERS].filter(
    (path) => !mounts.some(({ Target }) => Target === path) && !uploads.some(({ to }) => contains(path, to)),
  );
  const handle = await engine.container
    .create({
      Image: image,
      ...commandOf(plan, gid),
      Env: Object.entries(env).map(([name, value]) => `${name}=${value}`),
      Labels: { [LABEL]: "true" },
      Healthcheck: { Test: ["NONE"] },
      HostConfig: {
        NetworkMode: network,
        PidMode: network,
        AutoRemove: true,
        Mounts: mounts,
        Tmpfs: Object.fromEntries((plan.image ? [] : scratch).map((path) => [path, "exec,mode=1777"])),
        CapDrop: ["ALL"],
        CapAdd: plan.image ? ENTRYPOINT_CAPABILITIES : [],
        SecurityOpt: ["no-new-privileges"],
        // The engine's log would keep rows, or send them elsewhere.
        LogConfig: { Type: "none", Config: {} },
      },
    })
    .catch(unavailable);
  scope.defer(() => remove(handle));
  for (const path of uploads) await upload(handle, path).catch(unavailable);

  const inspection = await handle.inspect();
  requireOnlyNetwork(inspection, network);
  if (inspection.HostConfig.Privileged) throw unproven("it is privileged");
  const user = inspection.Config.User.replace(/:.*/, "").replace(/^(root)?$/, "0");
  return {
    uid: /^\d+$/.test(user) ? Number(user) : null,
    imageId: plan.image ? inspection.Image : null,
    start: () => start(handle, plan).catch(unavailable),
    owns: ({ cgroup }) => cgroup.includes(inspection.Id),
  };
}

/** As with `docker run`, a list goes to the image's entrypoint. A shell command takes its place. */
function commandOf({ image, run, cwd }: ServicePlan, gid: number): object {
  if (image && typeof run !== "string") return { Cmd: run, WorkingDir: run && cwd };
  const Entrypoint = argvOf(run ?? []);
  if (image) return { Entrypoint, WorkingDir: cwd };
  return { Entrypoint, WorkingDir: cwd ?? "/tmp", User: `${SANDBOX_USER.uid}:${gid}` };
}

/** Which user will read them is the image's secret, so they are open to any. */
async function upload(handle: Handle, { from, to }: ShownPath): Promise<void> {
  const entry = basename(from);
  const archive = pack(dirname(from), {
    entries: [entry],
    strict: false,
    map: (header) => ({
      ...header,
      name: to.slice(1) + header.name.slice(entry.length),
      mode: (header.mode ?? 0) & 0o100 ? 0o777 : 0o666,
    }),
  });
  await handle.putArchive(Readable.from(archive, { objectMode: false }), { path: "/" });
}

async function start(handle: Handle, { readyCommand }: ServicePlan): Promise<ServiceProcess> {
  const output = new PassThrough();
  const attached = await handle.attach({ stream: true, stdout: true, stderr: true });
  handle.modem.demuxStream(attached, output, output);
  // The container's end is reported by its status.
  attached.on("error", () => {});
  // Asked first, since a container that ends at once is removed with its status.
  const wait = { path: `/containers/${handle.id}/wait?`, method: "POST", options: { condition: "next-exit" } };
  const answer = await new Promise<Readable>((resolve, reject) => {
    const call = { ...wait, isStream: true, statusCodes: { 200: true } };
    handle.modem.dial(call, (error: unknown, stream: Readable) => (error ? reject(error) : resolve(stream)));
  });
  const status = json(answer).then(
    (ended) => (ended as { StatusCode: number }).StatusCode,
    () => 137,
  );
  const isStarted = await handle.start().then(
    () => true,
    (error: unknown) => (NOT_RUNNABLE.test(messageOf(error)) ? false : Promise.reject(error)),
  );
  const exited = isStarted ? status : Promise.resolve(127);
  return {
    output,
    exited,
    readyStatus: () => statusOf(handle, readyCommand).catch(() => exited.then(() => null)),
  };
}

async function statusOf(handle: Handle, Cmd: string[] | undefined): Promise<number | null> {
  const exec = await handle.exec({ Cmd, AttachStdout: true, AttachStderr: true });
  await finished((await exec.start({})).resume(), { writable: false });
  return (await exec.inspect()).ExitCode;
}
