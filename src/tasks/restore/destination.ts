import { mkdir, readdir, rm, rmdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { codeOf, messageOf, UsageError } from "../../core/errors.ts";
import { contains } from "../../core/paths.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { realLocation, repositoriesOf } from "../../evidence/repository-guard.ts";

/** Present for as long as the directory must not be trusted. */
const MARKER = "DO-NOT-USE.pgrehearse.txt";

export interface RestoreRequest {
  to: string;
  /** New folders for tablespaces, by oid, name or path in production. */
  tablespaces: ReadonlyMap<string, string>;
  /** Who is to own the files when root restores. */
  owner?: string;
  backup?: string;
}

/** The folders that a real restore writes to. All were new or empty. */
export interface RestoreDestination {
  dataDir: string;
  tablespaces: ReadonlyMap<string, string>;
  /** `uid:gid`, or null to leave the files to the runner's user. */
  owner: string | null;
  mark(reason: string): Promise<void>;
  unmark(): Promise<void>;
  /** Leaves things as they were found; only while nothing has been restored. */
  release(): Promise<void>;
}

export async function claimDestination(
  drill: Drill,
  outDir: string,
  request: RestoreRequest,
): Promise<RestoreDestination> {
  const dataDir = await realLocation(request.to);
  const tablespaces = new Map<string, string>();
  for (const [old, folder] of request.tablespaces) tablespaces.set(old, await realLocation(folder));
  const folders = [dataDir, ...tablespaces.values()];
  const others = [await realLocation(outDir), ...(await repositoriesOf([drill]))];
  for (const [at, folder] of folders.entries()) {
    const clash = [...folders.slice(at + 1), ...others].find(
      (other) => contains(other, folder) || contains(folder, other),
    );
    await requireEmpty(folder);
    if (clash) throw new UsageError(`${folder}: overlaps ${clash}; restore to a folder of its own`);
  }
  const owner = await findOwner(request.owner);

  const marker = join(dataDir, MARKER);
  const made: string[] = [];
  const text = (reason: string): string => `This is not a finished, checked restore.\n\n${reason}\n`;
  try {
    for (const folder of folders) {
      // PostgreSQL's user must be able to pass through the parents that we make.
      await execa("sh", ["-c", 'umask 022 && mkdir -p -- "$0"', dirname(folder)]);
      if (await mkdir(folder, { recursive: true, mode: 0o700 })) made.push(folder);
    }
    await writeFile(marker, text("pgrehearse is still restoring into it, or was killed while it did."), { flag: "wx" });
  } catch (error) {
    throw new UsageError(`${request.to}: cannot be restored into: ${messageOf(error)}`);
  }
  const unmark = (): Promise<void> => rm(marker);
  return {
    dataDir,
    tablespaces,
    owner,
    mark: (reason) => writeFile(marker, text(reason)),
    unmark,
    async release() {
      await unmark();
      for (const folder of made) await rmdir(folder);
    },
  };
}

async function requireEmpty(folder: string): Promise<void> {
  const names = await readdir(folder).catch((error: unknown) => {
    if (codeOf(error) === "ENOENT") return [];
    throw new UsageError(`${folder}: cannot be restored into: ${messageOf(error)}`);
  });
  if (names.length > 0)
    throw new UsageError(`${folder}: is not empty; give a new or empty folder, so that nothing is overwritten`);
}

/** PostgreSQL will not run as root, so root restores for `postgres` unless told otherwise. */
async function findOwner(name: string | undefined): Promise<string | null> {
  if (process.getuid?.() !== 0) {
    if (name !== undefined) throw new UsageError("--owner: only root can give the files to another user");
    return null;
  }
  const [uid, gid] = await Promise.all(
    ["-u", "-g"].map((flag) => execa("id", [flag, "--", name ?? "postgres"], { reject: false })),
  );
  if (uid && gid && !uid.failed) return `${uid.stdout}:${gid.stdout}`;
  if (name !== undefined) throw new UsageError(`--owner: there is no user "${name}"`);
  return "0:0";
}
