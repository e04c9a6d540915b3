import { existsSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import which from "which";
import { DrillError, sandboxUnavailable } from "../core/errors.ts";
import { neededElsewhere } from "./libraries.ts";
import type { SandboxRequest } from "./sandbox.ts";

export const OLDEST_MAJOR = 13;
export const NEWEST_MAJOR = 18;
export const MAJORS: number[] = Array.from({ length: NEWEST_MAJOR - OLDEST_MAJOR + 1 }, (_, at) => OLDEST_MAJOR + at);

/** Programs and libraries only. The rest of /usr (local, src) and of /etc may hold anything. */
export const SYSTEM_FOLDERS = [
  ...["bin", "sbin", "lib", "lib64", "libexec", "share"].map((name) => `/usr/${name}`),
  ...["alternatives", "ld.so.cache", "locale.alias"].map((name) => `/etc/${name}`),
];

/** Shown as well to a command or a service, which is the user's own program. */
export const LOCAL_FOLDERS = ["/usr/local/bin", "/usr/local/lib"];

const ALWAYS_SHOWN = [...SYSTEM_FOLDERS, "/lib", "/lib64"];

/** Where packages for Debian and Red Hat, and a build from source, put one major version's programs. */
export function usualBinDirs(major: number): string[] {
  return [`/usr/lib/postgresql/${major}/bin`, `/usr/pgsql-${major}/bin`, "/usr/local/pgsql/bin"];
}

/** `15.4` from what `postgres --version` prints. */
export function versionIn(printed: string): string | undefined {
  return /\(PostgreSQL\) (\S+)/.exec(printed)?.[1];
}

/** The folder on this machine that holds that major version's server. */
export async function findBinDir(major: number): Promise<string | undefined> {
  const onPath = (await which("postgres", { all: true, nothrow: true })) ?? [];
  const servers = [...usualBinDirs(major).map((folder) => join(folder, "postgres")), ...onPath].filter(existsSync);
  for (const server of servers) {
    const { stdout } = await execa(server, ["--version"], { reject: false });
    if (Number.parseInt(versionIn(stdout) ?? "", 10) === major) return dirname(realpathSync(server));
  }
  return undefined;
}

/** The folders that a server needs to see; never its whole prefix, which may hold data. */
export interface Installation {
  /** For the PATH. The second is where a linked `postgres` really lies, from which it finds the rest. */
  binDirs: string[];
  /** Some are single files. */
  folders: string[];
}

/** For a sandbox around this machine's own programs. */
export async function localInstallation(
  request: Pick<SandboxRequest, "major" | "takesNewer" | "binDir">,
): Promise<{ binDir: string; PATH: string; folders: string[]; server: string; shown: string[] }> {
  const { major } = request;
  let binDir = request.binDir ?? (await findBinDir(major));
  for (const newer of MAJORS.filter((each) => request.takesNewer && each > major)) binDir ??= await findBinDir(newer);
  if (!binDir || !existsSync(join(binDir, "postgres"))) {
    throw new DrillError(
      "version-unsupported",
      `The backup needs PostgreSQL ${major}, which is not installed ${binDir ? `in ${binDir}` : "on this machine"}.`,
      `Install postgresql-${major}, set sandbox.binDir, or use sandbox: { type: container, image: "postgres:${major}" }.`,
    );
  }
  const { binDirs, folders } = await installationOf(binDir);
  const PATH = `${binDirs.join(":")}:/usr/local/bin:/usr/bin:/bin`;
  return { binDir, PATH, folders, server: join(binDir, "postgres"), shown: [...ALWAYS_SHOWN, ...folders] };
}

async function installationOf(binDir: string): Promise<Installation> {
  const home = dirname(realpathSync(join(binDir, "postgres")));
  const binDirs = [...new Set([realpathSync(binDir), home])];
  const usual = ["lib", "lib64", "share"].map((name) => join(dirname(home), name));
  const folders = [...new Set([...binDirs, ...usual, ...(await askForFolders(home))])];
  const own = folders.filter((folder) => existsSync(folder));
  const shown = [...ALWAYS_SHOWN, ...own];
  return { binDirs, folders: [...own, ...(await neededElsewhere(join(home, "postgres"), own, shown))] };
}

/** pg_config works them out from its own place, as the server does, so it is right about a tree that was moved. */
async function askForFolders(binDir: string): Promise<string[]> {
  const program = join(binDir, "pg_config");
  if (!existsSync(program)) return [];
  const flags = ["--sharedir", "--pkglibdir", "--libdir"];
  const { failed, stdout, stderr } = await execa(program, flags, { env: {}, extendEnv: false, reject: false });
  const hint = "Set sandbox.binDir to the programs of a whole PostgreSQL installation.";
  if (failed) throw sandboxUnavailable(`${program} cannot tell where its installation lies: ${stderr}`, hint);
  const folders = stdout.split("\n");
  const lost = folders.slice(0, 2).find((folder) => !existsSync(folder));
  if (lost !== undefined)
    throw sandboxUnavailable(`The PostgreSQL in ${binDir} needs ${lost}, which does not exist.`, hint);
  return folders;
}
