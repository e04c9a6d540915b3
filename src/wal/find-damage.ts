import { type DrillError, ifThrown } from "../core/errors.ts";
import type { Lsn } from "../core/lsn.ts";
import type { Micros } from "../core/time.ts";
import { ColdObject } from "../storage/storage.ts";
import { changedParameters } from "./contents.ts";
import { walGap, walIncomplete } from "./faults.ts";
import { follow, isWalFault, type WalHistory } from "./follow.ts";
import { WalReader } from "./reader.ts";
import type { WalRecord } from "./record.ts";

/** The first place at which WAL cannot be replayed. */
export interface WalDamage {
  fault: DrillError;
  segment: number;
  /** The end of the last sound record before it, and the server's clock then. Null if none can be read. */
  lastLsn: Lsn | null;
  lastTime: Micros | null;
}

/** PostgreSQL 13 only warns of this, and replays on without the data. */
export function refuseMinimalWal(record: WalRecord, { route, lastTime }: WalReader): void {
  if (changedParameters(record)?.wal_level === "minimal")
    throw walIncomplete(route.nameAt(route.geometry.segmentAt(record.start)), lastTime);
}

/** Checksums every record from a position to the end of segment `last`, which must be there. Null if all are sound. */
export async function findWalDamage(
  history: WalHistory,
  range: { from: Lsn; last: number; systemId: bigint | null },
): Promise<WalDamage | null> {
  const { geometry } = history.route;
  let damage = await readThoroughly(history, range);
  // What is still recoverable is told by the records before it, which may lie before the range.
  for (let back = 1, first = geometry.segmentAt(range.from); damage?.lastTime === null && first > 0; back *= 2) {
    const { segment } = damage;
    const floor = history.route.spans.find((span) => span.first < first && first <= span.last + 1)?.first;
    if (floor === undefined) break;
    first = Math.max(floor, first - back);
    const wider = await readThoroughly(history, { ...range, from: geometry.startOf(first), last: segment }).catch(
      ifThrown(ColdObject, null),
    );
    if (wider?.segment !== segment) break;
    damage = wider;
  }
  return damage;
}

async function readThoroughly(
  { supply, route }: WalHistory,
  { from, last, systemId }: { from: Lsn; last: number; systemId: bigint | null },
): Promise<WalDamage | null> {
  let segment = route.geometry.segmentAt(from);
  let soundTo = -1;
  const origin = route.geometry.startOf(segment);
  const visit = (record: WalRecord): boolean => {
    refuseMinimalWal(record, reader);
    soundTo = record.to;
    return false;
  };
  const reader = new WalReader(route, { from, visit, thorough: true, systemId });
  try {
    for await (const read of follow(supply, reader, { last, awaitArchiver: true }))
      if (read.outcome === "more" || read.segment.number >= route.last) segment++;
    if (last > route.last) throw walGap(route.nameAt(segment), reader.lastTime);
    return null;
  } catch (fault) {
    if (!isWalFault(fault)) throw fault;
    return { fault, segment, lastLsn: soundTo < 0 ? null : origin + BigInt(soundTo), lastTime: reader.lastTime };
  }
}
