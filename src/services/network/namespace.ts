import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { execa } from "execa";
import which from "which";
import { DrillError, keepThrown, sandboxUnavailable } from "../../core/errors.ts";
import { shellJoin } from "../../core/shell.ts";
import { type Bubblewrap, enterNetwork } from "../../sandbox/bubblewrap.ts";
import { proveIsolation } from "../../sandbox/isolation.ts";
import { firstThatWorks, identityFiles } from "../../sandbox/namespace.ts";
import type { JailLayout } from "../../sandbox/sandbox.ts";
import { MOUNT_POINTS } from "../../sandbox/shared-folders.ts";
import { runnerIsRoot, SANDBOX_USER } from "../../sandbox/user.ts";
import { innerWorkspace } from "../../sandbox/workspace.ts";
import { argvOf } from "../../spec/program.ts";
import { Gateway, gatewayArguments } from "./gateway.ts";
import {
  type NetworkRequest,
  OWN_NODE,
  OWN_PROGRAMS,
  type PrivateNetwork,
  SCRATCH_FOLDERS,
  type ServicePlan,
  type ServiceProcess,
} from "./network.ts";
import { Overlays } from "./overlays.ts";
import { PrivateCopies } from "./private-copies.ts";

/**
 * Becomes the service, with all of its output on standard error. The ready command must see the service's /tmp and its
 * processes, so it is tried in the same jail, by an orphan that the service will not take for a child of its own.
 */
const LAUNCHER = `[ -z "$1" ] || ( { until (eval "$1") </dev/null >/dev/null 2>&1; do echo $?; command -p sleep 0.1; done; echo 0; } & )
shift; exec "$@" >&2`;

const OPEN_LOW_PORTS = "echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start";

/** The gateway holds a network namespace, which each service's own bubblewrap then joins. */
export async function openNamespaceNetwork(request: NetworkRequest, programs: JailLayout): Promise<PrivateNetwork> {
  const { scope, sandbox, workspace, hostnames } = request;
  const copies = await PrivateCopies.create(request);
  const overlays = runnerIsRoot ? await Overlays.create(request) : null;
  const identity = await identityFiles((await innerWorkspace(workspace, "names")).root, hostnames);
  const { gateway, pid } = await openGateway(request, programs);
  let loss: DrillError | undefined;
  void gateway.lost.then((error) => {
    loss = error;
  });

  async function jailWith(mounts: JailLayout["mounts"]): Promise<Bubblewrap> {
    const layout = {
      ...programs,
      PATH: `${programs.PATH}:/usr/sbin:/sbin:${OWN_PROGRAMS}`,
      mounts: [...programs.mounts, OWN_NODE, ...mounts, ...identity],
      scratch: SCRATCH_FOLDERS,
      networkOf: pid,
      mountsOf: overlays?.holder,
    };
    requireNetwork();
    const { jail } = await firstThatWorks(layout, ["true"]);
    scope.defer(() => jail.close());
    return jail;
  }

  /** Once the gateway is gone, its process number may be another's. */
  function requireNetwork(): void {
    if (loss) throw loss;
  }

  return {
    gateway,
    async prepare(plan) {
      const mounts = [];
      for (const { from, to } of plan.shown) {
        mounts.push({ from: (await overlays?.of(from)) ?? (await copies.of(from)), to, writable: true });
      }
      const jail = await jailWith(mounts);
      return {
        isolation: await proveIsolation(jail),
        imageId: null,
        start() {
          requireNetwork();
          return launch(jail, plan);
        },
        owns: ({ lineage }) => lineage.some((each) => jail.started(each)),
      };
    },
    companion: ({ files }) =>
      jailWith([{ from: sandbox.socketFolder?.Source ?? "", to: MOUNT_POINTS.sockets, writable: true }, ...files]),
  };
}

async function launch(
  jail: Bubblewrap,
  { run = [], readyCommand = [], env, cwd }: ServicePlan,
): Promise<ServiceProcess> {
  const child = await jail.exec(["/bin/sh", "-c", LAUNCHER, "sh", shellJoin(readyCommand), ...argvOf(run)], {
    env,
    cwd,
  });
  child.stdin.end();
  let status: number | null = null;
  createInterface(child.stdout).on("line", (line) => {
    status = Number(line);
  });
  return { output: child.stderr, exited: child.exited, readyStatus: async () => status };
}

/** Root has a second way, as it has for the copy, and for a Node.js that the sandbox's user cannot reach. */
async function openGateway(request: NetworkRequest, programs: JailLayout): Promise<{ gateway: Gateway; pid: number }> {
  if (!(await which("nsenter", { path: programs.PATH, nothrow: true })))
    throw sandboxUnavailable(
      "Services need nsenter, which is not installed.",
      "Install it: apt-get install util-linux",
    );
  const first = await startGateway(request, programs).catch(keepThrown(DrillError));
  if (!(first instanceof DrillError)) return first;
  if (!runnerIsRoot || programs.privileged) throw first;
  return startGateway(request, { ...programs, privileged: true });
}

/** It sees this machine's processes, and may look at the services', to tell which of them made a connection. */
async function startGateway(
  { scope, workspace }: NetworkRequest,
  { bwrap, privileged, PATH }: JailLayout,
): Promise<{ gateway: Gateway; pid: number }> {
  const flags = [
    ...["--unshare-net", "--unshare-ipc", "--die-with-parent"],
    // As root of its user namespace, whoever enters it may also enter the network.
    ...(privileged ? [] : ["--unshare-user", "--uid", "0", "--gid", "0"]),
    ...["--ro-bind", "/", "/", "--dev", "/dev"],
    ...["--cap-drop", "ALL", "--cap-add", "CAP_SYS_PTRACE", "--cap-add", "CAP_DAC_READ_SEARCH"],
  ];
  const options = { env: { PATH }, cwd: "/", ...(runnerIsRoot && !privileged && SANDBOX_USER) };
  const child = spawn(bwrap, [...flags, process.execPath, ...(await gatewayArguments())], {
    ...options,
    detached: true,
  });
  const exited = new Promise<number>((resolve) => {
    child.on("close", (status) => resolve(status ?? 137)).on("error", () => resolve(127));
  });
  scope.defer(() => {
    child.kill("SIGKILL");
    return exited;
  });
  // Node discards what a program that has ended printed, unless somebody is reading it.
  const [stdout, stderr] = [child.stdout.pipe(new PassThrough()), child.stderr.pipe(new PassThrough())];
  const gateway = await Gateway.of({ stdin: child.stdin, stdout, stderr, exited }, workspace.folder("gateway"));
  const pid = await gateway.pid();
  const [nsenter = "", ...target] = enterNetwork(pid, privileged);
  const inside = { ...options, extendEnv: false, reject: false };
  const opening = await execa(nsenter, [...target, "sh", "-c", OPEN_LOW_PORTS], inside);
  if (opening.failed) throw sandboxUnavailable(`The services' private network cannot be set up: ${opening.stderr}`);
  return { gateway, pid };
}
