import { mkdtemp, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { DrillError } from "../core/errors.ts";
import type { WalArchive } from "./archive.ts";
import type { Route, SegmentFile } from "./route.ts";

/** How long a live archiver gets to finish what it was writing when we looked. */
export const ARCHIVER_MS = 1000;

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
  /** Give the route's newest segment a second try if it is short or undecodable: an archiver may be copying it. */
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

  function fill(depth: number): void {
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
    for (fill(1); queue[0]; fill(1)) {
      if (readAhead) fill(archive.walPace.parallel);
      const { files, fault: settled } = queue[0];
      const fault = await settled;
      queue.shift();
      if (readAhead && !fault) fill(archive.walPace.parallel);
      if (fault && !(fault instanceof DrillError && fault.code === "wal-corrupt")) throw fault;
      for (const file of files) {
        outer.throwIfAborted();
        const path = join(folder, file.listedAs);
        const mayGrow = awaitArchiver && file.number === route.last && !file.unfinished;
        const unsure = mayGrow && (fault || (await stat(path)).size < route.geometry.segmentBytes);
        if (unsure) await sleep(ARCHIVER_MS);
        // The damage may lie past the target, so the batch's good files must still get through.
        if (fault || unsure) await rm(path, { force: true }).then(() => fetch([file]));
        yield { ...file, path };
        await rm(path, { force: true });
      }
    }
  } finally {
    outer.removeEventListener("abort", forward);
    abandon.abort();
    await Promise.all(queue.map(({ fault }) => fault));
    await rm(folder, { recursive: true, force: true });
  }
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
