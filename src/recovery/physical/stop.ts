import type { Backup } from "../../backup/catalogue.ts";
import { formatLsn, type Lsn } from "../../core/lsn.ts";
import { formatTime, type Micros } from "../../core/time.ts";
import { CLOCK_SLACK } from "../../wal/clock.ts";
import { backupEnded, endsTransaction, timeOf } from "../../wal/contents.ts";
import type { WalRecord } from "../../wal/record.ts";

/** Where replay is to stop, in terms that the WAL itself can settle. */
export type StopCondition =
  | { kind: "end" }
  /** Where the backup ends, when the catalogue does not say where that is. */
  | { kind: "consistent" }
  /** Before the first commit or abort after this time, like recovery_target_time. From `forkedAt` on, the WAL is a later server's. */
  | { kind: "time"; time: Micros; forkedAt?: Lsn; nextTimelineAt?: Micros }
  /** After the first record that starts at or after `lsn`, like recovery_target_lsn. */
  | { kind: "through"; lsn: Lsn }
  /** After the first record that ends at or after `lsn`. `isMoment`: a person named an event there, not a position. */
  | { kind: "up-to"; lsn: Lsn; isMoment?: boolean }
  /** Before the first record that starts at or after `lsn`, which ends the transaction `xid`. */
  | { kind: "before"; lsn: Lsn; xid: number };

/** A stop condition, found: replay must end exactly at `end`. */
export interface StopPoint {
  end: Lsn;
  /** The start of the last record to replay. */
  lastRecord: Lsn;
  lastCommitAt: Micros | null;
  /** The server's clock as of here. */
  lastTime: Micros | null;
}

/** Whether replay stops at this record, and on which side. */
export function sideToStopOn(
  condition: StopCondition,
  record: WalRecord,
  { startLsn, endLsn }: Backup,
): "before" | "after" | undefined {
  switch (condition.kind) {
    case "end":
      return undefined;
    case "consistent":
      return backupEnded(record) === startLsn || (endLsn !== null && record.end >= endLsn) ? "after" : undefined;
    case "time": {
      const time = timeOf(record);
      // A commit takes its time a moment before it is written, so a checkpoint must be clearly later to rule one out.
      return time !== null && time > condition.time + (endsTransaction(record) ? 0 : CLOCK_SLACK)
        ? "before"
        : undefined;
    }
    default: {
      const position = Number(condition.lsn - record.origin);
      if (condition.kind === "up-to") return record.to >= position ? "after" : undefined;
      return record.from < position ? undefined : condition.kind === "before" ? "before" : "after";
    }
  }
}

/** Whether WAL that stops here, at the archive's end or at a fault, has reached the condition all the same. */
export function isReachedAt(condition: StopCondition, stop: StopPoint, atTrueEnd: boolean): boolean {
  if (condition.kind === "end") return atTrueEnd;
  // An idle database has no later commit, but any record from that time on shows that none is missing.
  if (condition.kind === "time") return stop.lastTime !== null && stop.lastTime >= condition.time;
  // The record that is damaged or missing is the very one to stop after.
  if (condition.kind === "through" && !atTrueEnd) return false;
  return "lsn" in condition && stop.end >= condition.lsn;
}

export function describeCondition(condition: StopCondition): string {
  if (condition.kind === "time") return formatTime(condition.time);
  return "lsn" in condition
    ? formatLsn(condition.lsn)
    : condition.kind === "end"
      ? "the end of the archive"
      : "the end of the backup";
}
