import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { DrillError } from "../../core/errors.ts";
import { copyTree } from "../common/copy-tree.ts";
import { removedMidRun } from "../common/damage.ts";
import { inParallel } from "../common/parallel.ts";
import { type TreeDestination, type WrittenTree, writeTree } from "../common/tree-writer.ts";
import { type Reading, readExpectedFiles, unpackTar } from "../common/unpack-tar.ts";
import { verifyWritten } from "../common/verify-written.ts";
import { manifestOf } from "./describe.ts";
import type { Candidate } from "./discover.ts";
import { stillExists } from "./survey.ts";

const PARALLEL_TARS = 4;
/** Long enough for a running `rm -r` to remove another file. */
const REMOVAL_PAUSE_MS = 200;

/** Writes and verifies the output of one pg_basebackup. */
export async function writeOne(
  reading: Reading,
  candidate: Candidate,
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

async function unpack(reading: Reading, candidate: Candidate, destination: TreeDestination): Promise<WrittenTree> {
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

async function isBeingRemoved({ storage, signal }: Reading, candidate: Candidate): Promise<boolean> {
  const countFiles = async (): Promise<number> => {
    let count = 0;
    for await (const page of storage.walkNames(candidate.path, signal)) count += page.length;
    return count;
  };
  try {
    if (!(await stillExists(storage, candidate, signal))) return true;
    if (candidate.format !== "plain") return false;
    const before = await countFiles();
    await sleep(REMOVAL_PAUSE_MS);
    return (await countFiles()) < before;
  } catch {
    // The failure that led here says more than this one.
    return false;
  }
}
