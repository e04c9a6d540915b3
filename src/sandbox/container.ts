import { readFile } from "node:fs/promises";
import { sandboxUnavailable } from "../core/errors.ts";
import { usualBinDirs, versionIn } from "./binaries.ts";
import { capture } from "./capture.ts";
import { Container, connectEngine, type Mount } from "./engine.ts";
import { engineProgram } from "./engine-address.ts";
import { transferThroughEngine } from "./engine-transfer.ts";
import { unproven } from "./isolation.ts";
import type { CompanionOptions, IsolationProof, Jail, Sandbox, SandboxRequest, SocketFolder } from "./sandbox.ts";
import { MOUNT_POINTS, shareFolders } from "./shared-folders.ts";

const BOOT_ID = "/proc/sys/kernel/random/boot_id";
/** We read what our own programs print. A companion runs the user's, and keeps the image's language. */
const UNTRANSLATED = { LC_ALL: "C", LANGUAGE: "" };

interface Started extends Pick<Sandbox, "put" | "take" | "connect" | "hostView"> {
  container: Container;
  transfer: "mount" | "copy";
  socketFolder: SocketFolder;
}

/** Any PostgreSQL image, run by testcontainers with its entrypoint bypassed. */
export async function openContainer(request: SandboxRequest): Promise<Sandbox> {
  const image = request.image ?? `postgres:${request.major}`;
  const engine = await connectEngine();
  const started = (await startMounted(image, request)) ?? (await startCopying(image, request));
  const { container, transfer, socketFolder, ...files } = started;
  const { stdout, stderr } = await capture(container, ["postgres", "--version"]);
  const postgresVersion = versionIn(stdout.toString());
  if (!postgresVersion) {
    await container.close();
    throw sandboxUnavailable(
      `The image ${image} has no PostgreSQL server: ${stderr}`,
      "Set sandbox.image to a PostgreSQL image.",
    );
  }
  const { Id, Image } = container.inspection;
  return {
    description: { type: "container", image, imageId: Image, postgresVersion, transfer },
    paths: MOUNT_POINTS,
    cores: engine.info.containerRuntime.cpus,
    memoryBytes: engine.info.containerRuntime.memory,
    exec: (argv, options) => container.exec(argv, { ...options, env: { ...UNTRANSLATED, ...options?.env } }),
    close: () => container.close(),
    ...files,
    psqlCommand: [engineProgram(process.env), "exec", "-it", Id.slice(0, 12), "psql", "-h", MOUNT_POINTS.sockets],
    companion: (options) => openCompanionContainer(options.image ?? image, options.files, socketFolder),
    socketFolder,
  };
}

/** Undefined where a bind mount will not do: sockets need the same kernel, and PostgreSQL must own its files. */
async function startMounted(image: string, request: SandboxRequest): Promise<Started | undefined> {
  if (request.transfer === "copy" || (request.transfer === "auto" && process.platform !== "linux")) return undefined;
  const { box, sockets, ...files } = await shareFolders(request);
  const binds: [string, string][] = [
    [box, MOUNT_POINTS.work],
    [sockets, MOUNT_POINTS.sockets],
    ...request.outside.map((path): [string, string] => [path, path]),
  ];
  const mounts = binds.map(([Source, Target]): Mount => ({ Type: "bind", Source, Target }));
  const container = await Container.start(image, mounts, usualBinDirs(request.major)).catch((error: unknown) => {
    // An engine on another machine cannot find our folders.
    if (request.transfer === "auto" && /mount/i.test(String(error))) return undefined;
    throw error;
  });
  if (!container) return undefined;
  if (request.transfer === "auto") {
    const { stdout } = await capture(container, [
      "sh",
      "-c",
      `test -O ${MOUNT_POINTS.work} && test -w ${MOUNT_POINTS.work} && cat ${BOOT_ID}`,
    ]);
    if (stdout.toString() !== (await readFile(BOOT_ID, "utf8"))) return container.close().then(() => undefined);
  }
  return { container, transfer: "mount", socketFolder: { Type: "bind", Source: sockets }, ...files };
}

async function startCopying(image: string, request: SandboxRequest): Promise<Started> {
  if (request.outside.length > 0) {
    const hint = "Restore on Linux with a local engine or the namespace sandbox, or leave the tablespaces unmapped.";
    throw sandboxUnavailable("This engine cannot mount the folders to which tablespaces are mapped.", hint);
  }
  const mounts = Object.values(MOUNT_POINTS).map((Target): Mount => ({ Type: "volume", Source: "", Target }));
  const container = await Container.start(image, mounts, usualBinDirs(request.major));
  const Source =
    container.inspection.Mounts.find(({ Destination }) => Destination === MOUNT_POINTS.sockets)?.Name ?? "";
  try {
    const files = await transferThroughEngine(container, request.workspace);
    return { container, transfer: "copy", socketFolder: { Type: "volume", Source }, ...files };
  } catch (error) {
    await container.close();
    throw error;
  }
}

/** The image may be the user's own, with no bash for the probe, so the engine is asked instead. */
export async function openCompanionContainer(
  image: string,
  files: CompanionOptions["files"],
  sockets: SocketFolder,
  { binDirs, network }: { binDirs?: string[]; network?: string } = {},
): Promise<Jail> {
  const shown = files.map(({ from, to }): Mount => ({ Type: "bind", Source: from, Target: to, ReadOnly: true }));
  const mounts = [{ ...sockets, Target: MOUNT_POINTS.sockets }, ...shown];
  const container = await Container.start(image, mounts, binDirs, { network });
  const proveIsolation = async (): Promise<IsolationProof> => proveByEngine(await container.handle.inspect(), network);
  return Object.assign(container, { proveIsolation });
}

/** From what the engine says of the running container, which need not be what it was asked for. */
export function proveByEngine(inspection: Container["inspection"], network = "none"): IsolationProof {
  const { HostConfig, Config } = inspection;
  const uid = Number.parseInt(Config.User, 10);
  requireOnlyNetwork(inspection, network);
  if (HostConfig.Privileged || !(uid > 0)) throw unproven("it runs as root");
  return { interfaces: [], hostConnection: "not tried: the engine shows no network", uid };
}

/** `network` is "none", or the `container:ID` of one that has none. */
export function requireOnlyNetwork({ HostConfig, NetworkSettings }: Container["inspection"], network: string): void {
  const networks = [HostConfig.NetworkMode, ...Object.keys(NetworkSettings.Networks ?? {})];
  const open = networks.filter((name) => name !== network);
  if (open.length > 0) throw unproven(`it is on the network ${open[0]}`);
}
