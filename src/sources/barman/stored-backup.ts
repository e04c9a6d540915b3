import { existsSync } from "node:fs";
import { join } from "node:path";
import { removedMidRun } from "../../backup/damage.ts";
import { isOwnManifest, requireListedStart } from "../../backup/identity.ts";
import { copyTree } from "../../backup/unpack/copy-tree.ts";
import { type TreeDestination, type WrittenTree, writeTree } from "../../backup/unpack/tree-writer.ts";
import { type RepositoryReader, readExpectedFiles, unpackTar } from "../../backup/unpack/unpack-tar.ts";
import { verifyWritten } from "../../backup/unpack/verify-written.ts";
import { DrillError } from "../../core/errors.ts";
import { inParallel } from "../../core/parallel.ts";
import { DiskStorage } from "../../storage/disk.ts";
import { isShrinking } from "../../storage/measure.ts";
import { type BarmanLayout, findLayout } from "./layout.ts";
import type { StoredBackup } from "./scan.ts";

const PARALLEL_PIECES = 4;
/** What pg_basebackup lists in its manifest and Barman leaves out of an upload. */
const NOT_UPLOADED = /^(?:pg_log\/|log\/|recovery\.conf$)/;

/** Writes one backup without those it builds on, and verifies it if it has a manifest. */
export async function writeOne(
  reading: RepositoryReader,
  stored: StoredBackup,
  destination: TreeDestination,
): Promise<WrittenTree> {
  try {
    return await unpack(reading, stored, destination);
  } catch (error) {
    reading.signal.throwIfAborted();
    const isDamage = error instanceof DrillError && error.code === "backup-damaged";
    throw isDamage && (await isBeingRemoved(reading, stored)) ? removedMidRun(stored.backup.label) : error;
  }
}

async function unpack(
  reading: RepositoryReader,
  stored: StoredBackup,
  destination: TreeDestination,
): Promise<WrittenTree> {
  const { label } = stored.backup;
  const layout = await findLayout(reading.storage, stored, reading.signal);
  const uncounted = { ...reading, onRead: () => reading.onRead(0) };
  const manifest = await usableManifest(reading, stored, layout);
  const expected = manifest === null ? null : await readExpectedFiles(uncounted, label, manifest);
  const copy = layout.format === "plain" ? copyTree : unpackTar;
  const written = await writeTree(label, destination, expected, async (writer) => {
    for (const { oid, location } of stored.tablespaces) writer.tablespace(oid, location);
    await inParallel(layout.pieces, PARALLEL_PIECES, reading.signal, ({ path, into }, signal) =>
      // The links in pg_tblspc are absolute, so they go stale when the repository is mounted somewhere else.
      copy({ ...reading, signal, followLinks: false }, path, into, writer),
    );
  });
  await requireListedStart(new DiskStorage(destination.dataDir), stored.backup, reading.signal);
  const carriesManifest = layout.format === "cloud" && existsSync(join(destination.dataDir, "backup_manifest"));
  if (!stored.isStreamed || !carriesManifest) return written;
  return { ...written, verifiedBy: await verifyWritten(reading, label, destination, written, NOT_UPLOADED) };
}

/** `barman generate-manifest` gives an rsync backup one, but leaves the tablespaces out of it. */
async function usableManifest(
  reading: RepositoryReader,
  stored: StoredBackup,
  { manifest }: BarmanLayout,
): Promise<string | null> {
  if (manifest === null || stored.isStreamed) return manifest;
  if (stored.tablespaces.length > 0) return null;
  return (await isOwnManifest(reading.storage, `base/${stored.backup.label}/data`, reading.signal)) ? manifest : null;
}

/** Barman deletes a backup's files first and its backup.info last. */
async function isBeingRemoved(
  { storage, signal }: RepositoryReader,
  { backup, infoPath }: StoredBackup,
): Promise<boolean> {
  return (
    (await isShrinking(storage, `base/${backup.label}`, signal)) || (await storage.stat(infoPath, signal)) === null
  );
}
