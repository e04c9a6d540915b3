import { type Micros, microsOf } from "../core/time.ts";
import { isXlog, redoOf, XLOG } from "./contents.ts";
import type { WalRecord } from "./record.ts";

/** A commit takes its time a moment before it is written, and clocks differ a little. More than this is a step. */
export const CLOCK_SLACK: Micros = 60e6;

/** No record can have been written yet that rightly bears this time. */
export function isInFuture(time: Micros): boolean {
  return time > microsOf(new Date()) + CLOCK_SLACK;
}

/** The server's clock, as its records show it. The order of the WAL is the truth; the clock can be set either way. */
export class WalClock {
  /** As of the latest record. One commit with a wrong date does not outlast the next. */
  time: Micros | null = null;
  /** The highest that it has shown. */
  peak: Micros = 0;
  /** Where the record that set `time` starts, counted from its reader's origin. */
  private setAt = 0;

  /** It was set back, and has not caught up with where it was. */
  get isBehind(): boolean {
    return this.time !== null && this.time < this.peak - CLOCK_SLACK;
  }

  note(record: WalRecord, time: Micros): void {
    if (this.time !== null && time <= this.time && !this.wasSetBack(record, this.time - time)) return;
    this.time = time;
    this.peak = Math.max(this.peak, time);
    this.setAt = record.from;
  }

  private wasSetBack(record: WalRecord, by: Micros): boolean {
    if (by <= CLOCK_SLACK) return false;
    if (!isXlog(record, XLOG.onlineCheckpoint)) return true;
    // A checkpoint bears the time at which it began, and commits go on while it runs.
    return redoOf(record) > record.origin + BigInt(this.setAt);
  }
}
