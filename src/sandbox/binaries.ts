import { existsSync, readdirSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import which from "which";

export const OLDEST_MAJOR = 13;
export const NEWEST_MAJOR = 18;
export const MAJORS: number[] = Array.from({ length: NEWEST_MAJOR - OLDEST_MAJOR + 1 }, (_, at) => OLDEST_MAJOR + at);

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

/** The parts of an installation outside /usr that the server needs; never the whole prefix, which may hold data. */
export function installationOf(binDir: string): string[] {
  const prefix = dirname(binDir);
  const wanted = ["lib", "lib64", "share"];
  return [
    binDir,
    ...readdirSync(prefix)
      .filter((name) => wanted.includes(name))
      .map((name) => join(prefix, name)),
  ];
}
