import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, rename, rmdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { ExecaError, execa } from "execa";
import { codeOf, DrillError, ifUnreadable, isDiskFull, messageOf, UsageError } from "../../core/errors.ts";
import { contains } from "../../core/paths.ts";
import type { Scope } from "../../core/scope.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { realLocation, repositoriesOf } from "../../evidence/repository-guard.ts";
import { shortDigest } from "../../result/files.ts";
import { removeTree } from "../../sandbox/workspace.ts";
import { MARKER, Marker } from "./marker.ts";

export const ATTEMPT_FILE = "attempt.json";
export const FINISHED_FILE = "restore-finished.json";
const WORK_FOLDER = "pgrehearse-work";
const RESUME_PREFIX = "pgrehearse-resume-";
const UNDER_WAY = "pgrehearse is still restoring into it, or was killed while it did. Go on with restore --resume.";

export interface RestoreArguments {
  to: string;
  /** New folders for tablespaces, by oid, name or path in production. */
  tablespaces: ReadonlyMap<string, string>;
  /** Who is to own the files when root restores. */
  owner?: string;
  backup?: string;
  mirror?: number;
  /** Goes on from an interrupted restore, if `to` holds one. */
  resume?: boolean;
}

/** The folders that a real restore writes to. All were new or empty, or hold only an interrupted restore. */
export interface RestoreDestination {
  dataDir: string;
  tablespaces: ReadonlyMap<string, string>;
  /** `uid:gid`, or null to leave the files to the runner's user. */
  owner: string | null;
  isResumed: boolean;
  /** One inside each of the folders, for what a later attempt can use. It also shows that the folder is this restore's. */
  resumeFolders: [inDataDir: string, ...inTablespaces: string[]];
  /** Where this attempt works. It does not exist yet. */
  workFolder: string;
  /** Moves all else that the folders hold into those. Until then, what an earlier attempt recovered stays as it is. */
  setAside(): Promise<string[]>;
  mark(reason: string): Promise<void>;
  unmark(): Promise<void>;
  /** Deletes what was kept to save fetching, and leaves the record of the attempt. */
  dropLeftovers(): Promise<void>;
  /** Has `release` leave the record of the attempt, for a `--resume` that names no target. */
  keepRecord(reason: string): void;
  /** Leaves things as they were found; only while nothing has been restored. */
  release(): Promise<void>;
}

/** A backup has these if it was taken of a restore, most of them only if that was used in spite of its marker. */
export function isLeftByRestore(name: string): boolean {
  return [MARKER, WORK_FOLDER, FINISHED_FILE].includes(name) || name.startsWith(RESUME_PREFIX);
}

/** In a new or empty folder `--resume` starts afresh, so that one command can be repeated until it succeeds. */
export function isResuming({ resume, to }: RestoreArguments): boolean {
  return resume === true && existsSync(join(to, MARKER));
}

export async function claimDestination(
  drill: Drill,
  { outDir, scope }: { outDir: string; scope: Scope },
  request: RestoreArguments,
): Promise<RestoreDestination> {
  const dataDir = await realLocation(request.to);
  const tablespaces = new Map<string, string>();
  for (const [old, folder] of request.tablespaces) tablespaces.set(old, await realLocation(folder));
  const folders = [dataDir, ...tablespaces.values()];
  const others = [await realLocation(outDir), ...(await repositoriesOf([drill]))];
  const cannotRestore = (error: unknown): never => {
    if (error instanceof UsageError) throw error;
    const reason = (error instanceof ExecaError && String(error.stderr ?? "")) || messageOf(error);
    const message = `${request.to}: cannot be restored into: ${reason}`;
    if (!isDiskFull(error)) throw new UsageError(message);
    throw new DrillError("disk-full", message, "Free some space, or restore to a larger disk.");
  };
  const wasMarked = existsSync(join(dataDir, MARKER));
  const found = wasMarked ? await Marker.lock(dataDir, scope, { isNew: false }).catch(cannotRestore) : undefined;
  const isResumed = wasMarked && request.resume === true;
  if (isResumed) refuseStarted(dataDir);
  const held = wasMarked ? await readdir(dataDir).catch(cannotRestore) : [];
  // Another container may have had the same volume at another path.
  const name = held.find((each) => each.startsWith(RESUME_PREFIX)) ?? `${RESUME_PREFIX}${shortDigest(dataDir)}`;
  const resumeFolders = folders.map((folder) => join(folder, name)) as RestoreDestination["resumeFolders"];
  const isOurs = isResumed || (wasMarked && (await holdsOnlyRecord(held, resumeFolders[0])));
  for (const [at, folder] of folders.entries()) {
    const clash = [...folders.slice(at + 1), ...others].find(
      (other) => contains(other, folder) || contains(folder, other),
    );
    if (folder === dataDir ? !isOurs : !isResumed || !existsSync(join(folder, name))) await requireEmpty(folder);
    if (clash) throw new UsageError(`${folder}: overlaps ${clash}; restore to a folder of its own`);
  }
  const owner = await findOwner(request.owner);

  const made = await makeFolders(folders).catch(cannotRestore);
  const marker = found ?? (await Marker.lock(dataDir, scope, { isNew: true }).catch(cannotRestore));
  const workFolder = join(dataDir, WORK_FOLDER);
  try {
    if (!isResumed) await marker.write(UNDER_WAY);
    for (const folder of resumeFolders) await mkdir(folder, { recursive: true, mode: 0o700 });
    if (existsSync(workFolder)) await setAside(resumeFolders[0], (name) => name === WORK_FOLDER);
  } catch (error) {
    // A full disk takes the marker's name but not its text, and the folder would then no longer count as empty.
    if (!isResumed) await removeTree(...resumeFolders).then(() => marker.remove());
    cannotRestore(error);
  }
  let whyRecordStays: string | undefined;
  return {
    dataDir,
    tablespaces,
    owner,
    isResumed,
    resumeFolders,
    workFolder,
    async setAside() {
      // Listing a large repository leaves someone minutes in which to start it.
      refuseStarted(dataDir);
      await marker.write(UNDER_WAY);
      return Promise.all(resumeFolders.map((folder) => setAside(folder, (name) => name !== WORK_FOLDER)));
    },
    mark: (reason) => marker.write(reason),
    unmark: () => marker.remove(),
    async dropLeftovers() {
      const leftovers = (await readdir(resumeFolders[0])).filter((each) => each !== ATTEMPT_FILE);
      await removeTree(...leftovers.map((each) => join(resumeFolders[0], each)));
    },
    keepRecord(reason) {
      whyRecordStays = reason;
    },
    async release() {
      await removeTree(...resumeFolders.slice(whyRecordStays ? 1 : 0));
      if (whyRecordStays) return marker.write(whyRecordStays);
      await marker.remove();
      for (const folder of made) await rmdir(folder);
    },
  };
}

/** Returns those that did not exist. */
async function makeFolders(folders: readonly string[]): Promise<string[]> {
  const made: string[] = [];
  for (const folder of folders) {
    // PostgreSQL's user must be able to pass through the parents that we make.
    await execa("sh", ["-c", 'umask 022 && mkdir -p -- "$0"', dirname(folder)]);
    if (await mkdir(folder, { recursive: true, mode: 0o700 })) made.push(folder);
  }
  return made;
}

/** An attempt that restored nothing left its target there, and the folder is as good as empty. */
async function holdsOnlyRecord(names: readonly string[], resumeFolder: string): Promise<boolean> {
  const kept = await readdir(resumeFolder).catch(ifUnreadable([]));
  return names.length === 2 && kept.join() === ATTEMPT_FILE;
}

export function hasBeenStarted(dataDir: string): boolean {
  return ["postmaster.pid", "postmaster.opts"].some((name) => existsSync(join(dataDir, name)));
}

/** Someone may have used it in spite of the marker, and then it holds work that no backup has. */
function refuseStarted(dataDir: string): void {
  if (!hasBeenStarted(dataDir)) return;
  throw new UsageError(
    `${dataDir}: PostgreSQL has been started in it since, so it is not resumed; restore to a new folder`,
  );
}

/** Returns the folder that holds the files of all earlier attempts. */
async function setAside(resumeFolder: string, isMoved: (name: string) => boolean): Promise<string> {
  const [folder, earlier] = [dirname(resumeFolder), join(resumeFolder, "earlier")];
  await mkdir(earlier, { recursive: true });
  const attempt = await mkdtemp(join(earlier, "attempt-"));
  for (const name of await readdir(folder))
    if (name !== MARKER && name !== basename(resumeFolder) && isMoved(name))
      await rename(join(folder, name), join(attempt, name));
  return earlier;
}

async function requireEmpty(folder: string): Promise<void> {
  const names = await readdir(folder).catch((error: unknown): string[] => {
    if (codeOf(error) === "ENOENT") return [];
    throw new UsageError(`${folder}: cannot be restored into: ${messageOf(error)}`);
  });
  if (names.includes(MARKER))
    throw new UsageError(`${folder}: is not empty; it holds an unfinished restore, which --resume continues`);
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
