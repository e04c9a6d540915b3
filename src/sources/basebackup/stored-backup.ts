import { existsSync } from "node:fs";
import { join } from "node:path";
import { removedMidRun } from "../../backup/damage.ts";
import { copyTree } from "../../backup/unpack/copy-tree.ts";
import { type TreeDestination, type WrittenTree, writeTree } from "../../backup/unpack/tree-writer.ts";
import { type RepositoryReader, readExpectedFiles, unpackTar } from "../../backup/unpack/unpack-tar.ts";
import { verifyWritten } from "../../backup/unpack/verify-written.ts";
import { DrillError } from "../../core/errors.ts";
import { inParallel } from "../../core/parallel.ts";
import { isShrinking } from "../../storage/measure.ts";
import { manifestOf } from "./describe.ts";
import type { BackupCandidate } from "./discover.ts";
import { stillExists } from "./scan.ts";

const PARALLEL_TARS = 4;

/** Writes and verifies the output of one pg_basebackup. */
export async function writeOne(
  reading: RepositoryReader,
  candidate: BackupCandidate,
  destination: TreeDestination,
): Promise<WrittenTree> {
  try {
    return await unpack(reading, candidate, destination);
  } catch (error) {
    reading.signal.throwIfAborted();
    if (error instanceof DrillError && (await isBeingRemoved(reading, candidate))) throw removedMidRun(candidate.label);
    throw error;
  }
}

async function unpack(
  reading: RepositoryReader,
  candidate: BackupCandidate,
  destination: TreeDestination,
): Promise<WrittenTree> {
  const { label, format, path, tars } = candidate;
  const manifest = manifestOf(candidate);
  const uncounted = { ...reading, onRead: () => reading.onRead(0) };
  const expected = manifest === null ? null : await readExpectedFiles(uncounted, label, manifest);
  const written = await writeTree(label, destination, expected, (writer) =>
    format === "plain"
      ? copyTree(reading, path, "", writer)
      : inParallel(tars, PARALLEL_TARS, reading.signal, (tar, signal) =>
          unpackTar({ ...reading, signal }, tar.path, tar.into, writer),
        ),
  );
  if (expected || !existsSync(join(destination.dataDir, "backup_manifest"))) return written;
  // `pg_basebackup -D -` puts the manifest at the end of the tar, so such a backup takes a second pass.
  return { ...written, verifiedBy: await verifyWritten(reading, label, destination, written) };
}

async function isBeingRemoved({ storage, signal }: RepositoryReader, candidate: BackupCandidate): Promise<boolean> {
  try {
    if (!(await stillExists(storage, candidate, signal))) return true;
    return candidate.format === "plain" && (await isShrinking(storage, candidate.path, signal));
  } catch {
    // The failure that led here says more than this one.
    return false;
  }
}
