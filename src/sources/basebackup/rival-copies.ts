import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { DrillError } from "../../core/errors.ts";
import type { Storage } from "../../storage/storage.ts";
import { walCorrupt } from "../../wal/faults.ts";
import { parseSegmentHeader } from "../../wal/page.ts";
import { fetchStoredWal, type StoredWal } from "../shared/fetch-wal.ts";

interface FetchedCopy {
  file: StoredWal;
  bytes: Buffer;
}

/**
 * Fetches a WAL file that lies in several folders. A copy that was cut short, as when the archiver tried again the
 * next day, gives way to a fuller one. Copies that contradict each other are never chosen between.
 */
export async function fetchFullestCopy(
  storage: Storage,
  copies: readonly StoredWal[],
  folder: string,
  signal: AbortSignal,
): Promise<void> {
  let fullest: FetchedCopy | undefined;
  let damage: unknown;
  for (const file of copies) {
    try {
      await fetchStoredWal(storage, [file], folder, signal);
    } catch (error) {
      if (!(error instanceof DrillError && error.code === "wal-corrupt")) throw error;
      damage = error;
      continue;
    }
    const copy = { file, bytes: await readFile(join(folder, file.name)) };
    fullest = fullest ? fullerOf(fullest, copy) : copy;
  }
  if (!fullest) throw damage;
  await writeFile(join(folder, fullest.file.name), fullest.bytes);
}

function fullerOf(a: FetchedCopy, b: FetchedCopy): FetchedCopy {
  if (continues(a.bytes, b.bytes)) return a;
  if (continues(b.bytes, a.bytes)) return b;
  const [one, other] = [a, b].map(({ bytes }) => parseSegmentHeader(bytes)?.systemId);
  if (!one || !other || one === other) throw walCorrupt(a.file.path, `its other copy, ${b.file.path}, differs from it`);
  throw new DrillError(
    "source-unavailable",
    `The WAL files ${a.file.path} and ${b.file.path} are from different clusters.`,
    "Point source.wal at a folder that holds one cluster's WAL, or move the other cluster's out of it.",
  );
}

/** An unfinished copy is either short or padded with zeros. */
function continues(whole: Buffer, start: Buffer): boolean {
  const written = start.findLastIndex((byte) => byte !== 0) + 1;
  return whole.length >= start.length && whole.subarray(0, written).equals(start.subarray(0, written));
}
