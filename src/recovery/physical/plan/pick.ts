import { createHash } from "node:crypto";
import type { Backup } from "../../../backup/catalogue.ts";
import type { Micros } from "../../../core/time.ts";
import { type BackupReach, mergeWindows } from "./windows.ts";

/** A time, or with null the moment at which the backup becomes consistent. */
export interface PickedPoint {
  backup?: Backup;
  time: Micros | null;
}

/** Every recoverable instant is equally likely; the same seed and repository give the same one. */
export function pickRandom(reaches: readonly BackupReach[], seed: number): PickedPoint {
  const fraction = createHash("sha256").update(String(seed)).digest().readUIntBE(0, 6) / 2 ** 48;
  const windows = mergeWindows(reaches);
  let offset = Math.floor(fraction * windows.reduce((sum, { from, to }) => sum + to - from + 1, 0));
  for (const { from, to } of windows) {
    if (offset <= to - from) return { time: from + offset };
    offset -= to - from + 1;
  }
  return { backup: reaches[Math.floor(fraction * reaches.length)]?.backup, time: null };
}

/** A backup serves until the next one has ended, or its WAL runs out; the longest such stretch is the worst case. */
export function pickWorst(newestFirst: readonly BackupReach[]): PickedPoint {
  let worst: PickedPoint & { bytes: bigint } = { backup: newestFirst[0]?.backup, time: null, bytes: -1n };
  newestFirst.forEach(({ backup, route, firstAbsent, window }, at) => {
    if (!window) return;
    const next = newestFirst[at - 1]?.backup;
    const takeover = next && (newestFirst[at - 1]?.window?.from ?? next.endedBy ?? next.startedBy);
    const superseded = next && takeover && takeover <= window.to && takeover > window.from;
    const end = superseded ? (next.endLsn ?? next.startLsn) : route.geometry.startOf(firstAbsent);
    if (takeover && takeover <= window.from) return;
    const bytes = end - backup.startLsn;
    if (bytes > worst.bytes) worst = { backup, time: superseded ? takeover - 1 : window.to, bytes };
  });
  return worst;
}
