import { existsSync } from "node:fs";
import { appendFile } from "node:fs/promises";
import { hostname, release } from "node:os";
import { sandboxUnavailable } from "../../core/errors.ts";
import { LOCAL_FOLDERS, SYSTEM_FOLDERS, usualBinDirs } from "../../sandbox/binaries.ts";
import { openCompanionContainer, requireOnlyNetwork } from "../../sandbox/container.ts";
import { Container, connectEngine, type Mount } from "../../sandbox/engine.ts";
import { proveIsolation } from "../../sandbox/isolation.ts";
import { identityFiles } from "../../sandbox/namespace.ts";
import type { SocketFolder } from "../../sandbox/sandbox.ts";
import { runnerIsRoot } from "../../sandbox/user.ts";
import { Gateway, gatewayArguments } from "./gateway.ts";
import { type NetworkRequest, OWN_NODE, OWN_PROGRAMS, type PrivateNetwork, type ShownPath } from "./network.ts";
import { PrivateCopies } from "./private-copies.ts";
import { createServiceContainer } from "./service-container.ts";

/** For an engine on another machine or in a virtual one, which cannot be shown our own Node.js. */
const GATEWAY_IMAGE = "node:22-slim";

/** Each service has a group of its own, counted from here. */
const FIRST_GID = 61_000;

/** Mounted over any image, these make it a container of this machine's programs. */
function machinePrograms(): ShownPath[] {
  const folders = ["/bin", "/sbin", "/lib", "/lib64", ...SYSTEM_FOLDERS, ...LOCAL_FOLDERS].filter(existsSync);
  return [...folders.map((path) => ({ from: path, to: path })), OWN_NODE];
}

function readOnly({ from, to }: ShownPath): Mount {
  return { Type: "bind", Source: from, Target: to, ReadOnly: true };
}

/** The gateway's container has no network, and each service's shares that. `anyImage` is one that the drill uses. */
export async function openContainerNetwork(request: NetworkRequest, anyImage: string): Promise<PrivateNetwork> {
  const { scope, sandbox, workspace, hostnames } = request;
  const engine = await connectEngine();
  const { Name, KernelVersion } = await engine.container.dockerode.info();
  const isLocal = Name === hostname() && KernelVersion === release();
  const seesScratch = isLocal && sandbox.description.transfer === "mount";
  const programs = isLocal ? machinePrograms() : [];
  const major = Number.parseInt(sandbox.description.postgresVersion, 10);
  const binDirs = [...usualBinDirs(major), "/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin", OWN_PROGRAMS];
  const copies = await PrivateCopies.create(request);

  const holder = await Container.start(isLocal ? anyImage : GATEWAY_IMAGE, programs.map(readOnly), binDirs, {
    hostnames,
    capabilities: ["SYS_PTRACE", "DAC_READ_SEARCH"],
  });
  scope.defer(() => holder.close());
  requireOnlyNetwork(holder.inspection, "none");
  const { interfaces, hostConnection } = await proveIsolation(holder);
  const node = isLocal ? OWN_NODE.to : "node";
  const program = await holder.exec([node, ...(await gatewayArguments())], { asRoot: true });
  const gateway = await Gateway.of(program, workspace.folder("gateway"));
  await gateway.pid();
  const network = `container:${holder.inspection.Id}`;
  // The engine writes /etc/hosts itself.
  const users = (await identityFiles(workspace.folder("names"))).filter(({ to }) => to !== "/etc/hosts");
  let nextGid = FIRST_GID;

  return {
    gateway,
    async prepare(plan) {
      if (!plan.image && !isLocal) {
        const message = "The container engine is not on this machine, so a service cannot run this machine's programs.";
        throw sandboxUnavailable(message, "Give each service an image.");
      }
      // Only root could delete what an image's own user had written here, so otherwise its files go into the container.
      const isMounted = seesScratch && (runnerIsRoot || !plan.image);
      const own = plan.image ? [] : [...programs, ...(isMounted ? users : [])];
      const mounts = new Map(own.map((path) => [path.to, readOnly(path)]));
      for (const { from, to } of isMounted ? plan.shown : []) {
        const copy = await copies.of(from, { forAnyUser: plan.image !== undefined });
        mounts.set(to, { Type: "bind", Source: copy, Target: to });
      }
      const env = plan.image ? plan.env : { PATH: binDirs.join(":"), HOME: "/tmp", ...plan.env };
      const uploads = isMounted ? [] : [...plan.shown, ...(plan.image ? [] : users)];
      const gid = nextGid++;
      for (const { from, to } of users) if (to === "/etc/group") await appendFile(from, `service${gid}:x:${gid}:\n`);
      const place = { anyImage, network, mounts: [...mounts.values()], uploads, gid };
      const { uid, ...container } = await createServiceContainer(scope, { ...plan, env }, place);
      return { ...container, isolation: { interfaces, hostConnection, uid } };
    },
    companion({ image = sandbox.description.image ?? undefined, files }) {
      const sockets = sandbox.socketFolder as SocketFolder;
      if (image) return openCompanionContainer(image, files, sockets, { network });
      return openCompanionContainer(anyImage, [...programs, ...files], sockets, { network, binDirs });
    },
  };
}
