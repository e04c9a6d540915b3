import { rmSync } from "node:fs";
import { mkdtemp, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { DrillError } from "../core/errors.ts";
import { type Micros, microsOf } from "../core/time.ts";
import { isFresh, letWriterMove } from "../storage/being-written.ts";
import { ColdObject } from "../storage/storage.ts";
import type { WalArchive } from "./archive.ts";
import type { Route, SegmentFile } from "./route.ts";

/** An archive, and where and until when its files may be fetched. */
export interface WalSupply {
  archive: WalArchive;
  scratchDir: string;
  signal: AbortSignal;
}

export interface FetchOptions {
  /** The last segment to fetch; the route's last unless given. */
  last?: number;
  readAhead?: boolean;
  /** If the route's newest segment is short or undecodable, wait for as long as an archiver may be writing it. */
  awaitArchiver?: boolean;
}

export interface FetchedSegment extends SegmentFile {
  /** Deleted when the next is asked for, unless it has been moved away. */
  path: string;
}

interface SegmentBatch {
  files: SegmentFile[];
  /** Resolves with the fault, so that one in a file never asked for is never raised. */
  fault: Promise<unknown>;
}

/** Yields segments in order while later ones are being fetched. Batches start small, so a short read stays cheap. */
export async function* fetchInOrder(
  { archive, scratchDir, signal: outer }: WalSupply,
  route: Route,
  first: number,
  { last = route.last, readAhead = true, awaitArchiver = false }: FetchOptions = {},
): AsyncGenerator<FetchedSegment, void> {
  const wanted = route.files(first, last);
  const folder = await mkdtemp(join(scratchDir, "wal-"));
  const abandon = new AbortController();
  const forward = (): void => abandon.abort(outer.reason);
  outer.addEventListener("abort", forward);
  const fetch = (files: SegmentFile[]): Promise<void> =>
    archive.fetchWal(
      files.map(({ listedAs }) => listedAs),
      folder,
      abandon.signal,
    );
  const queue: SegmentBatch[] = [];
  let requested = 0;

  function queueBatches(depth: number): void {
    while (queue.length < depth) {
      const files = take(wanted, readAhead ? Math.min(archive.walPace.batch, requested + 1) : 1);
      if (files.length === 0) return;
      requested += files.length;
      queue.push({
        files,
        fault: fetch(files).then(
          () => undefined,
          (error: unknown) => error,
        ),
      });
    }
  }

  try {
    outer.throwIfAborted();
    for (queueBatches(1); queue[0]; queueBatches(1)) {
      if (readAhead) queueBatches(archive.walPace.parallel);
      const { files, fault: settled } = queue[0];
      const fault = await settled;
      queue.shift();
      if (readAhead && !fault) queueBatches(archive.walPace.parallel);
      if (fault && !isUndecodable(fault) && !(fault instanceof ColdObject)) throw fault;
      for (const file of files) {
        outer.throwIfAborted();
        const path = join(folder, file.listedAs);
        // The damaged or cold file may lie past the target, so the batch's good files must still get through.
        const again = (): Promise<void> => rm(path, { force: true }).then(() => fetch([file]));
        if (awaitArchiver && file.number === route.last && !file.unfinished) {
          const isWhole = async (): Promise<boolean> => (await stat(path)).size >= route.geometry.segmentBytes;
          const retry = (): Promise<boolean> => again().then(isWhole);
          if (fault || !(await isWhole())) await outwaitArchiver(archive, file.listedAs, retry, abandon.signal);
        } else if (fault) await again();
        yield { ...file, path };
        rmSync(path, { force: true });
      }
    }
  } finally {
    outer.removeEventListener("abort", forward);
    abandon.abort();
    await Promise.all(queue.map(({ fault }) => fault));
    await rm(folder, { recursive: true, force: true });
  }
}

/** Fetches again until the file is whole, or has stopped changing. What the last try threw is thrown. */
async function outwaitArchiver(
  archive: WalArchive,
  name: string,
  fetchWhole: () => Promise<boolean>,
  signal: AbortSignal,
): Promise<void> {
  const firstLook = microsOf(new Date());
  let seen: { storedBy: Micros; at: Micros } | undefined;
  for (;;) {
    const storedBy = (await archive.storedBy?.(name, signal)) ?? firstLook;
    // The store's clock may be ahead of ours.
    if (storedBy !== seen?.storedBy)
      seen = { storedBy, at: seen ? microsOf(new Date()) : Math.min(storedBy, firstLook) };
    const isLastTry = !isFresh(seen.at);
    try {
      if ((await fetchWhole()) || isLastTry) return;
    } catch (error) {
      if (isLastTry || !isUndecodable(error)) throw error;
    }
    await letWriterMove(signal);
  }
}

function isUndecodable(error: unknown): boolean {
  return error instanceof DrillError && error.code === "wal-corrupt";
}

function take<T>(iterator: Iterator<T>, most: number): T[] {
  const taken: T[] = [];
  while (taken.length < most) {
    const next = iterator.next();
    if (next.done) break;
    taken.push(next.value);
  }
  return taken;
}

/** Fetches one file and lends its path to `use`. */
export async function withWalFile<T>(supply: WalSupply, name: string, use: (path: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(supply.scratchDir, "wal-"));
  try {
    await supply.archive.fetchWal([name], folder, supply.signal);
    return await use(join(folder, name));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
