import type { PhaseName } from "../../core/phases.ts";
import { formatBytes, formatDuration } from "../../core/units.ts";
import { formatNumber, joined } from "../../report/words.ts";
import type { TimedEvent } from "../../result/run.ts";

type ProgressSample = Extract<TimedEvent, { type: "progress" }>;

export interface PhaseProgress {
  startedMs: number;
  first?: ProgressSample;
  last?: ProgressSample;
}

/** A rate taken over less time than this is noise. */
const SETTLE_MS = 1000;

/** `fetch 12s, 40% (1.2 GB of 3 GB), 100 MB/s, ETA 18s`. */
export function describeProgress(phase: PhaseName, { startedMs, first, last }: PhaseProgress, nowMs: number): string {
  const head = `${phase} ${seconds(Math.floor((nowMs - startedMs) / 1000))}`;
  if (!first || !last) return head;
  const { done, total, unit } = last;
  const amount = unit === "bytes" ? formatBytes : formatNumber;
  // Measured up to now, not to the last event, so that a stall shows as a falling rate.
  const perSecond = nowMs - first.atMs >= SETTLE_MS ? ((done - first.done) * 1000) / (nowMs - first.atMs) : 0;
  return joined([
    head,
    total && done <= total
      ? `${Math.floor((done / total) * 100)}% (${amount(done)} of ${amount(total)})`
      : amount(done),
    perSecond > 0 && unit === "bytes" && `${formatBytes(perSecond)}/s`,
    perSecond > 0 && total !== null && done < total && `ETA ${seconds(Math.ceil((total - done) / perSecond))}`,
  ]);
}

export function seconds(n: number): string {
  return n < 1 ? "0s" : formatDuration(n * 1000);
}
