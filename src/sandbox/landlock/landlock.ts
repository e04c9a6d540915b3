import { mkdir, symlink } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { dirname, join } from "node:path";
import which from "which";
import { sandboxUnavailable } from "../../core/errors.ts";
import { LOCAL_FOLDERS, localInstallation, SYSTEM_FOLDERS, versionIn } from "../binaries.ts";
import { capture } from "../capture.ts";
import { extensionFiles } from "../extension-files.ts";
import type { CompanionOptions, Jail, Sandbox, SandboxRequest } from "../sandbox.ts";
import { shareFolders } from "../shared-folders.ts";
import { giveToSandboxUser } from "../user.ts";
import { LandlockJail, type LandlockLayout } from "./jail.ts";
import { ACCESS, type Confinement, SOCKETS_FD } from "./launcher.ts";
import { proveLandlock } from "./proof.ts";

/** Programs expect their user to have a name. Landlock itself hides other processes' memory and environment in /proc. */
const ALSO_READ = ["/bin", "/sbin", "/lib", "/lib64", "/proc", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf"];
const DEVICES = ["null", "zero", "random", "urandom"].map((name) => `/dev/${name}`);
/** What a socket's path leaves for its folder. */
const MOST_FOLDER_BYTES = 90;
const HINT =
  "It needs Linux 6.2 with Landlock switched on, and a scratch folder that the sandbox's user can reach. See docs/sandboxes.md.";

const rulesFor = (rights: number, paths: readonly string[]): Confinement["rules"] =>
  paths.map((path) => [rights, path]);

/** Landlock and seccomp around this machine's own PostgreSQL programs, for where no namespace can be made. */
export async function openLandlock(request: SandboxRequest): Promise<Sandbox> {
  const { workspace } = request;
  const perl = await which("perl", { nothrow: true });
  if (!perl) throw sandboxUnavailable("The landlock sandbox needs Perl.", "Install it: apt-get install perl-base");
  const installation = await localInstallation(request);
  const { binDir, PATH, folders } = installation;
  const { box, sockets: socketFolder, ...transfer } = await shareFolders(request);
  const sockets = Buffer.byteLength(socketFolder) > MOST_FOLDER_BYTES ? `/proc/self/fd/${SOCKETS_FD}` : socketFolder;

  async function ownFolder(purpose: string): Promise<string> {
    const path = workspace.folder(purpose);
    await giveToSandboxUser(path);
    return path;
  }

  async function jailWith(
    more: Confinement["rules"],
    place?: LandlockLayout["place"],
  ): Promise<Jail & Pick<LandlockJail, "addRules">> {
    const home = await ownFolder("home");
    const rules = [
      ...rulesFor(ACCESS.read, [...SYSTEM_FOLDERS, ...ALSO_READ, ...folders]),
      ...rulesFor(ACCESS.device, DEVICES),
      ...rulesFor(ACCESS.sockets, [socketFolder]),
      ...rulesFor(ACCESS.own, [home]),
    ];
    const jail = new LandlockJail({
      perl: perl as string,
      PATH,
      home,
      sockets,
      socketFolder,
      rules: [...rules, ...more],
      place,
    });
    return {
      exec: (argv, options) => jail.exec(argv, options),
      close: () => jail.close(),
      addRules: (added) => jail.addRules(added),
      proveIsolation: async () => proveLandlock(jail, await ownFolder("outside"), sockets),
    };
  }

  /** Nothing can be mounted, so the files are linked into a folder that stands for the root. */
  async function companion({ image, files }: CompanionOptions): Promise<Jail> {
    if (image)
      throw sandboxUnavailable(
        `The landlock sandbox cannot run the image ${image}.`,
        "Install the check's program beside pgrehearse, and leave out its image.",
      );
    const root = workspace.folder("shown");
    for (const { from, to } of files) {
      await mkdir(dirname(join(root, to)), { recursive: true });
      await symlink(from, join(root, to));
    }
    await giveToSandboxUser(root);
    const shown = [...LOCAL_FOLDERS, root, ...files.map(({ from }) => from)];
    return jailWith(rulesFor(ACCESS.read, shown), (cwd) => join(root, cwd));
  }

  const { addRules, ...jail } = await jailWith(rulesFor(ACCESS.own, [box, ...request.outside]));
  const { exitCode, stdout, stderr } = await capture(jail, ["postgres", "--version"]);
  if (exitCode !== 0) throw sandboxUnavailable(`The landlock sandbox cannot be made here: ${stderr}`, HINT);
  const postgresVersion = versionIn(stdout.toString()) ?? stdout.toString();
  return {
    description: { type: "landlock", image: null, imageId: null, postgresVersion, transfer: "mount" },
    paths: { work: box, sockets },
    cores: availableParallelism(),
    memoryBytes: null,
    // /dev/shm is shared with whatever else runs here.
    serverSettings: { dynamic_shared_memory_type: "mmap" },
    ...jail,
    ...transfer,
    psqlCommand: [join(binDir, "psql"), "-h", socketFolder],
    companion,
    async showExtensions(wanted) {
      const { usable, paths } = await extensionFiles(wanted, installation);
      addRules(rulesFor(ACCESS.read, paths));
      return usable;
    },
  };
}
