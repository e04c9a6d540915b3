import { type Duplex, PassThrough } from "node:stream";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { type ContainerRuntimeClient, GenericContainer, getContainerRuntimeClient, Wait } from "testcontainers";
import { messageOf, sandboxUnavailable } from "../core/errors.ts";
import { DOCKER_SOCKET, engineCandidates, firstListening } from "./engine-address.ts";
import type { ExecOptions, Jail, SandboxProcess } from "./sandbox.ts";
import { PASSWD, SANDBOX_USER } from "./user.ts";

export const LABEL = "org.pgrehearse.sandbox";
export const USER = `${SANDBOX_USER.uid}:${SANDBOX_USER.gid}`;

export type Handle = ReturnType<ContainerRuntimeClient["container"]["getById"]>;
type Inspection = Awaited<ReturnType<ContainerRuntimeClient["container"]["inspect"]>>;

/** A volume with no `Source` is anonymous, and goes when its container does. */
export interface Mount {
  Type: "bind" | "volume";
  Source: string;
  Target: string;
  ReadOnly?: boolean;
}

/** For the containers of the services' private network. */
interface NetworkOptions {
  /** `container:ID` to share another's, in place of having none. */
  network?: string;
  /** Names that lead to its loopback. */
  hostnames?: string[];
  /** For a program that is started `asRoot`; no other has any. */
  capabilities?: string[];
}

export async function connectEngine(): Promise<ContainerRuntimeClient> {
  // No port is ever published, and without this testcontainers insists on finding a bridge network.
  process.env.TESTCONTAINERS_HOST_OVERRIDE ??= "localhost";
  const { sockets, remoteContext } = await engineCandidates(process.env);
  const socket = await firstListening(sockets);
  // This is the only way to tell testcontainers. It finds the usual socket itself, after its own settings file.
  if (socket && socket !== DOCKER_SOCKET) process.env.DOCKER_HOST = `unix://${socket}`;
  try {
    return await getContainerRuntimeClient();
  } catch {
    const passedOver = remoteContext
      ? ` The docker context ${remoteContext} is not a local socket, so it was not used.`
      : "";
    throw sandboxUnavailable(
      `No container engine answers.${passedOver}`,
      "Start Docker, or Podman's socket (systemctl --user start podman.socket), or set DOCKER_HOST to an engine that you may use.",
    );
  }
}

/** Its first process only waits on a pipe that the runner holds, so the container cannot outlive the runner. */
class TetheredContainer extends GenericContainer {
  tether: NodeJS.ReadWriteStream | undefined;
  handle: Handle | undefined;

  constructor(
    private readonly engine: ContainerRuntimeClient,
    image: string,
    mounts: Mount[],
    { network = "none", hostnames, capabilities = [] }: NetworkOptions,
  ) {
    super(image);
    // `; :` keeps the shell alive as process 1, where it reaps orphans.
    this.withEntrypoint(["sh", "-c", "cat >/dev/null; :"])
      // The engine gives capabilities only in a container whose first process is root.
      .withUser(capabilities.length > 0 ? "0" : USER)
      .withNetworkMode(network)
      .withAddedCapabilities(...capabilities)
      .withDroppedCapabilities("ALL")
      .withSecurityOpt("no-new-privileges")
      .withTmpFs({ "/tmp": "exec,mode=1777" })
      .withSharedMemorySize(2 ** 33)
      .withCopyContentToContainer([{ content: PASSWD, target: "/etc/passwd", mode: 0o644 }])
      .withLabels({ [LABEL]: "true" })
      .withAutoCleanup(false)
      .withWaitStrategy(Wait.forAll([]));
    if (hostnames) {
      const hosts = ["pgrehearse", ...hostnames].map((host) => ({ host, ipAddress: "127.0.0.1" }));
      this.withHostname("pgrehearse").withExtraHosts(hosts);
    }
    Object.assign(this.createOpts, {
      OpenStdin: true,
      StdinOnce: true,
      AttachStdin: true,
      Healthcheck: { Test: ["NONE"] },
    });
    Object.assign(this.hostConfig, { AutoRemove: true, Mounts: mounts });
  }

  protected override async containerCreated(id: string): Promise<void> {
    this.handle = this.engine.container.getById(id);
    this.tether = await this.handle.attach({ stream: true, stdin: true, stdout: true, hijack: true });
    this.tether.on("error", () => {}).resume();
  }
}

/** A running container with no network and no capabilities. */
export class Container implements Jail {
  private closing: Promise<void> | undefined;
  /** The engine may never close that of a program which started just as its container was removed. */
  private readonly openStreams = new Set<Duplex>();

  private constructor(
    readonly handle: Handle,
    readonly inspection: Inspection,
    private readonly PATH: string,
  ) {}

  /** `binDirs` go in front of the image's own PATH. */
  static async start(
    image: string,
    mounts: Mount[],
    binDirs: string[] = [],
    options: NetworkOptions = {},
  ): Promise<Container> {
    const engine = await connectEngine();
    const builder = new TetheredContainer(engine, image, mounts, options);
    try {
      const handle = engine.container.getById((await builder.start()).getId());
      const inspection = await handle.inspect();
      const own = inspection.Config.Env?.find((entry) => entry.startsWith("PATH="))?.slice(5);
      return new Container(handle, inspection, [...binDirs, own ?? "/usr/local/bin:/usr/bin:/bin"].join(":"));
    } catch (error) {
      if (builder.handle) await remove(builder.handle);
      const hint = "Check that the image exists or can be pulled, and that it has sh.";
      throw sandboxUnavailable(`No container can be started from ${image}: ${messageOf(error).trim()}`, hint);
    }
  }

  async exec(
    argv: readonly string[],
    { env, cwd = "/tmp", asRoot }: ExecOptions & { asRoot?: boolean } = {},
  ): Promise<SandboxProcess> {
    const Env = Object.entries({ PATH: this.PATH, HOME: "/tmp", ...env }).map(([name, value]) => `${name}=${value}`);
    try {
      // The shell changes folder because the engine would try before it has become our user.
      const Cmd = ["sh", "-c", 'cd "$0" && exec "$@"', cwd, ...argv];
      const exec = await this.handle.exec({
        Cmd,
        Env,
        User: asRoot ? "0" : USER,
        AttachStdin: true,
        AttachStdout: true,
        AttachStderr: true,
      });
      const stream = await exec.start({ hijack: true, stdin: true });
      this.openStreams.add(stream.once("close", () => this.openStreams.delete(stream)));
      if (this.closing) stream.destroy();
      const [stdin, stdout, stderr] = [new PassThrough(), new PassThrough(), new PassThrough()];
      // A feed that fails must end the program's input, as it does for a child process.
      stdin.once("close", () => stream.end()).pipe(stream);
      this.handle.modem.demuxStream(stream, stdout, stderr);
      const wait = async (): Promise<number> => {
        await finished(stream, { writable: false }).finally(() => [stdout.end(), stderr.end(), stream.destroy()]);
        // The engine may close the output a moment before it records the status.
        for (let state = await exec.inspect(); ; state = await exec.inspect()) {
          if (!state.Running) return state.ExitCode ?? 137;
          await sleep(5);
        }
      };
      return { stdin, stdout, stderr, exited: wait().catch(() => 137) };
    } catch (error) {
      throw sandboxUnavailable(`The container has gone: ${messageOf(error).trim()}`);
    }
  }

  close(): Promise<void> {
    this.closing ??= remove(this.handle).then(() => {
      for (const stream of this.openStreams) stream.destroy();
    });
    return this.closing;
  }
}

/** The engine may be removing it already, so what counts is that it is gone. */
export async function remove(handle: Handle): Promise<void> {
  await handle.remove({ force: true, v: true }).catch(() => handle.wait({ condition: "removed" }).catch(() => {}));
}

/** Containers of ours that are not running. A living run's container is stopped only for an instant after it is made. */
export async function sweepContainers(): Promise<string[]> {
  const { container } = await connectEngine();
  const found = await container.dockerode.listContainers({ all: true, filters: { label: [LABEL] } });
  const left = found.filter(({ State, Created }) => State !== "running" && Date.now() / 1000 - Created > 60);
  await Promise.all(left.map(({ Id }) => remove(container.getById(Id))));
  return left.map(({ Id }) => Id.slice(0, 12));
}
