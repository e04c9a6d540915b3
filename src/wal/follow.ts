import { DrillError } from "../core/errors.ts";
import { walGap, withReach } from "./faults.ts";
import { type FetchedSegment, type FetchOptions, fetchInOrder, type WalSupply } from "./fetch.ts";
import { type SegmentOutcome, WalReader, type WalScan } from "./reader.ts";
import type { Route } from "./route.ts";

/** Fetches and reads segment after segment, yielding each. It ends only where the WAL provably does: a hole throws. */
export async function* follow(
  supply: WalSupply,
  reader: WalReader,
  options: FetchOptions = {},
): AsyncGenerator<{ segment: FetchedSegment; outcome: SegmentOutcome }, void> {
  const { route } = reader;
  const end = Math.min(options.last ?? route.last, route.last);
  let next = route.geometry.segmentAt(reader.reading.from);
  const fetched = fetchInOrder(supply, route, next, options);
  const pull = (): Promise<IteratorResult<FetchedSegment, void>> =>
    fetched.next().catch((error: unknown) => Promise.reject(withReach(error, reader.lastTime)));
  try {
    for (let item = await pull(); !item.done; item = await pull()) {
      const segment = item.value;
      const outcome = await reader.read(segment);
      yield { segment, outcome };
      if (outcome === "stopped") return;
      if (outcome === "ended") {
        if (segment.number < end && !route.bundled.has(route.nameAt(end))) throw walGap(segment.name, reader.lastTime);
        return;
      }
      next = segment.number + 1;
    }
  } finally {
    await fetched.return();
  }
  if (next <= end) throw walGap(route.nameAt(next), reader.lastTime);
}

/** Visits the records of a stretch of WAL. Returns true if the visitor stopped it. */
export async function scan(
  supply: WalSupply,
  route: Route,
  reading: WalScan,
  options?: FetchOptions,
): Promise<boolean> {
  for await (const { outcome } of follow(supply, new WalReader(route, reading), options)) {
    if (outcome === "stopped") return true;
  }
  return false;
}

export function isWalFault(error: unknown): error is DrillError {
  return error instanceof DrillError && (error.code === "wal-corrupt" || error.code === "wal-gap");
}
