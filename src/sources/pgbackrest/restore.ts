import { existsSync, unlinkSync } from "node:fs";
import { readdir, readFile, rm, writeFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import type { BaseDestination, WrittenBase } from "../../backup/base-writer.ts";
import type { Backup } from "../../backup/catalogue.ts";
import { DamagedFile, removedMidRun } from "../../backup/damage.ts";
import { backupDamaged, diskFull, isDiskFull } from "../../core/errors.ts";
import { DiskStorage } from "../../storage/disk.ts";
import { sizeOfTrees, watchSize } from "../../storage/measure.ts";
import { placeEarlierFiles, placeStandIns } from "./delta.ts";
import { readStanza } from "./info.ts";
import { readManifestHead } from "./manifest-head.ts";
import { type Pgbackrest, PgbackrestFailure } from "./program.ts";

const QUIET_MS = 2000;

/** Runs `pgbackrest restore`, which checks every file against its SHA-1 in the backup's manifest. */
export async function restore(program: Pgbackrest, backup: Backup, destination: BaseDestination): Promise<WrittenBase> {
  const { dataDir, earlier, signal } = destination;
  const manifest = await readManifestHead(program, backup.label, signal);
  const tablespaces = manifest?.tablespaces ?? [];
  const standIns = manifest && destination.wants ? await placeStandIns(program, manifest.path, destination) : null;
  if (manifest && earlier) await placeEarlierFiles(program, manifest.path, destination, earlier);
  await earlier?.discard();
  const folders = new Map(tablespaces.map(({ oid }) => [`pg_tblspc/${oid}/`, destination.tablespaceDir(oid)]));
  folders.set("", dataDir);
  const args = [
    `--set=${backup.label}`,
    `--pg1-path=${dataDir}`,
    ...tablespaces.map(({ oid }) => `--tablespace-map=${oid}=${destination.tablespaceDir(oid)}`),
    // Should the list above lack a tablespace, it must still not land on production's path.
    `--tablespace-map-all=${join(destination.scratchDir, "unlisted")}`,
    `--process-max=${workersFor(program)}`,
    // By default a damaged file is tried again 15 s later. Only a network is worth a second try.
    ...(program.repository.localPath === null ? ["--job-retry-interval=1"] : ["--job-retry=0"]),
    "--log-level-console=detail",
    ...(standIns ? ["--force"] : []),
  ];
  let isDelta = Boolean(standIns || (manifest && earlier));
  let furthest = 0;
  const tryOnce = (lane: AbortSignal, onAnswer: (hasAdvanced: boolean) => void): Promise<void> => {
    const log = program.stream("restore", isDelta ? [...args, "--delta"] : args, lane);
    // A try after an outage keeps the files that are whole.
    isDelta = true;
    return followProgress(log, [...folders.values()], backup.restoredBytes, (bytes, isFileDone) => {
      if (isFileDone || bytes > furthest) onAnswer(bytes > furthest);
      furthest = Math.max(furthest, bytes);
      destination.onProgress(furthest, backup.restoredBytes);
    });
  };
  try {
    await program.patiently(signal, tryOnce);
  } catch (error) {
    throw error instanceof PgbackrestFailure
      ? await explainFailure(error, program, backup.label, folders, signal)
      : error;
  }
  await undoRecoverySettings(dataDir);
  await unlinkTablespaces(backup.label, dataDir, folders);
  for (const path of standIns ?? []) unlinkSync(path);
  return {
    storedBytes: standIns ? null : backup.storedBytes,
    restoredBytes: (standIns ? null : backup.restoredBytes) ?? (await sizeOfTrees([...folders.values()], signal)),
    verified: { against: "pgBackRest's manifest (SHA-1), by pgBackRest", hasChecksums: true, files: null },
    tablespaces,
  };
}

/** Workers that wait on a network or on fsync leave room for more of them than there are cores. */
function workersFor({ repository, eatmydata }: Pgbackrest): number {
  const perCore = repository.localPath !== null && eatmydata !== null ? 1 : 2;
  const configured = Number(repository.options.get("process-max")?.[0]) || 1;
  return Math.max(configured, Math.min(availableParallelism() * perCore, 8));
}

/** The log has a line for each finished file. While a large one keeps it quiet, the bytes on disk tell instead. */
async function followProgress(
  log: AsyncIterable<Buffer>,
  folders: string[],
  total: number | null,
  report: (bytes: number, isFileDone: boolean) => void,
): Promise<void> {
  const watcher = watchSize(folders, QUIET_MS, (bytes) => report(bytes, false));
  try {
    for await (const chunk of log) {
      const percent = [...chunk.toString("latin1").matchAll(/, ([\d.]+)%\)/g)].at(-1)?.[1];
      report(Math.round(((total ?? 0) * Number(percent ?? 0)) / 100), percent !== undefined);
      watcher.postpone();
    }
  } finally {
    watcher.stop();
  }
}

/** Recovery writes its own. `--type=preserve` would not do: it leaves postgresql.auto.conf out altogether. */
async function undoRecoverySettings(dataDir: string): Promise<void> {
  await rm(join(dataDir, "recovery.signal"), { force: true });
  const path = join(dataDir, "postgresql.auto.conf");
  // Before PostgreSQL 12 the settings went elsewhere; recovery refuses those versions by name.
  if (!existsSync(path)) return;
  const written = await readFile(path, "latin1");
  const added = [...written.matchAll(/\n?# Recovery settings generated by pgBackRest restore on (.*)/g)].at(-1);
  const original = written.slice(0, added?.index).replaceAll(`# Removed by pgBackRest restore on ${added?.[1]} # `, "");
  await writeFile(path, original, "latin1");
}

async function unlinkTablespaces(label: string, dataDir: string, folders: Map<string, string>): Promise<void> {
  for (const entry of await readdir(join(dataDir, "pg_tblspc"), { withFileTypes: true })) {
    if (!entry.isSymbolicLink()) continue;
    if (!folders.has(`pg_tblspc/${entry.name}/`)) {
      throw new DamagedFile(label, `backup.manifest and its copy disagree on tablespace ${entry.name}.`);
    }
    await rm(join(dataDir, "pg_tblspc", entry.name));
  }
}

async function explainFailure(
  failure: PgbackrestFailure,
  program: Pgbackrest,
  label: string,
  folders: Map<string, string>,
  signal: AbortSignal,
): Promise<Error> {
  if (isDiskFull(failure)) return diskFull(failure.reason);
  if (!failure.provesDamage) return failure;
  // `expire` strikes a backup off the list before it removes the files.
  const stanza = await readStanza(program, signal);
  const backups = [stanza, ...stanza.superseded].flatMap((cluster) => cluster.backups);
  if (!backups.some((backup) => backup.label === label)) return removedMidRun(label);
  const suspects = failure.reason.includes("'") ? [] : await findUnfinished(folders, signal);
  const where = suspects.length > 0 ? ` at ${suspects.join(" or ")}` : "";
  return backupDamaged(`pgBackRest cannot restore the backup ${label}${where}: ${failure.reason}`);
}

/** A decoding error names no file. pgBackRest gives each finished file a time in whole seconds, so the rest stand out. */
async function findUnfinished(folders: Map<string, string>, signal: AbortSignal): Promise<string[]> {
  const found: string[] = [];
  for (const [prefix, folder] of folders) {
    for await (const page of new DiskStorage(folder).walk("", signal)) {
      const unfinished = page.filter(({ kind, modifiedAt }) => kind === "file" && modifiedAt % 1e6 !== 0);
      found.push(...unfinished.map(({ path }) => prefix + path).filter((path) => path !== "backup.manifest"));
    }
  }
  return found.sort().slice(0, 8);
}
