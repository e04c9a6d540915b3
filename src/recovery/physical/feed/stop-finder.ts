import type { Backup } from "../../../backup/catalogue.ts";
import { DrillError } from "../../../core/errors.ts";
import { formatLsn, type Lsn } from "../../../core/lsn.ts";
import { formatTime, type Micros } from "../../../core/time.ts";
import { isInFuture } from "../../../wal/clock.ts";
import { isCommit, isXlog, timeOf, XLOG } from "../../../wal/contents.ts";
import { targetInOutage, targetNotReached, walGap } from "../../../wal/faults.ts";
import { isWalFault } from "../../../wal/follow.ts";
import type { WalReader } from "../../../wal/reader.ts";
import type { WalRecord } from "../../../wal/record.ts";
import { ambiguousTime } from "../clock-steps.ts";
import { targetBeforeBackup } from "../plan/choose.ts";
import { describeCondition, isReachedAt, type StopCondition, type StopPoint, sideToStopOn } from "../stop.ts";
import { DropTracker, type OpenDrop } from "./drops.ts";

/** Is shown a reader's records in order, and finds where each stop condition lies, or why it lies nowhere. */
export class StopFinder {
  /** In the order of the WAL. */
  readonly found: { condition: StopCondition; stop: StopPoint }[] = [];
  readonly faults = new Map<StopCondition, unknown>();
  private readonly drops = new DropTracker();
  private readonly unconfirmed: { condition: StopCondition & { kind: "time" }; stop: StopPoint; next: Micros }[] = [];
  private hasEnded = false;
  private shutDownAt: number | undefined;
  private open: StopCondition[];
  private lastCommitAt: Micros | null = null;

  constructor(
    private readonly reader: WalReader,
    private readonly backup: Backup,
    conditions: readonly StopCondition[],
  ) {
    this.open = [...conditions];
    this.aimReader();
  }

  get isDone(): boolean {
    return this.open.length === 0;
  }

  /** The nth stop in the order of the WAL: undefined until it is found, and a throw if there are not that many. */
  stopAt(nth: number): StopPoint | undefined {
    const stop = this.found[nth]?.stop;
    if (!stop && this.hasEnded) throw [...this.faults.values()][0];
    return stop;
  }

  /** A stop may yet turn out to lie as far back as this. */
  get heldFrom(): Lsn | null {
    return this.open.some(isMoment) ? (this.drops.open[0]?.before.end ?? null) : null;
  }

  /** Whether replay to some stop may include this record. */
  passes(record: WalRecord): boolean {
    this.refuseOutages(record);
    this.matchConditions(record, "before");
    if (this.isDone) return false;
    const watched = this.drops.watchFrom;
    this.drops.note(record, () => this.stopBeside(record, "before"));
    if (this.drops.watchFrom !== watched) this.aimReader();
    if (isCommit(record)) this.lastCommitAt = timeOf(record);
    this.matchConditions(record, "after");
    return true;
  }

  /** Puts each time that was found since the last call to `confirm`, which throws if it is not to be trusted. */
  async confirmTimes(confirm: (time: Micros, stop: StopPoint, next: Micros) => Promise<void>): Promise<void> {
    for (const { condition, stop, next } of this.unconfirmed.splice(0)) {
      await confirm(condition.time, stop, next).then(
        () => this.addFound(condition, stop),
        (error: unknown) => this.faults.set(condition, error),
      );
    }
  }

  /** Puts each time that the WAL has not reached to `explain`, which throws if it knows a better reason than that. */
  async explainUnreached(explain: (time: Micros) => Promise<void>): Promise<void> {
    for (const condition of this.open) {
      if (condition.kind !== "time" || (this.reader.lastTime ?? 0) >= condition.time) continue;
      await explain(condition.time).catch((error: unknown) => {
        this.faults.set(condition, error);
        this.open = this.open.filter((other) => other !== condition);
      });
    }
  }

  /** The WAL ran out, or broke with `error`: each condition still open was reached by what there is, or cannot be. */
  conclude(error: unknown): void {
    this.hasEnded = true;
    const { last, lastTime } = this.reader;
    const consistent = last && last.end >= (this.backup.endLsn ?? 0n);
    const stop = consistent && { end: last.end, lastRecord: last.start, lastCommitAt: this.lastCommitAt, lastTime };
    const trusted = error === null || isWalFault(error);
    for (const condition of this.open) {
      if (stop && trusted && isReachedAt(condition, stop, error === null)) this.accept(condition, stop, lastTime);
      else if (error !== null) this.faults.set(condition, error);
      else if (!stop || condition.kind === "consistent") this.faults.set(condition, this.neverConsistent());
      else this.faults.set(condition, notReached(condition, lastTime));
    }
    this.open = [];
  }

  neverConsistent(): Error {
    const { route } = this.reader;
    const missing = route.nameAt(route.firstAbsent(route.geometry.segmentAt(this.backup.startLsn)));
    return walGap(missing, null, `is missing, and the backup ${this.backup.label} is not consistent without it`);
  }

  /**
   * A promotion does not show what the old primary did after the last record that reached its successor. So a time
   * in between is not reached, unless that record is a clean shutdown.
   */
  private refuseOutages(record: WalRecord): void {
    const { lastTime } = this.reader;
    for (const condition of this.open) {
      if (condition.kind !== "time" || condition.forkedAt === undefined || this.reader.last?.end !== condition.forkedAt)
        continue;
      if (this.shutDownAt === record.previousFrom || (lastTime ?? 0) >= condition.time) continue;
      this.faults.set(condition, notReached(condition, lastTime));
      this.open = this.open.filter((other) => other !== condition);
    }
    if (isXlog(record, XLOG.shutdownCheckpoint)) this.shutDownAt = record.from;
  }

  private matchConditions(record: WalRecord, side: "before" | "after"): void {
    for (const condition of this.open) {
      if (sideToStopOn(condition, record, this.backup) !== side) continue;
      this.reader.requireIntact(record);
      this.accept(condition, this.stopBeside(record, side), timeOf(record));
      this.open = this.open.filter((other) => other !== condition);
      this.aimReader();
    }
  }

  /** `dated` is the time of the record that decided it. */
  private accept(condition: StopCondition, literal: StopPoint | null, dated: Micros | null): void {
    const drop = isMoment(condition)
      ? this.drops.open.find((each) => !each.isOvertaken || each.xid !== null)
      : undefined;
    const stop = drop?.before ?? literal;
    const fault =
      !stop || stop.end < (this.backup.endLsn ?? 0n)
        ? targetBeforeBackup(describeCondition(condition), this.backup)
        : (this.clockFault(condition, stop, dated) ?? dropFault(condition, drop));
    if (fault || !stop) this.faults.set(condition, fault);
    else if (condition.kind === "time" && !this.hasEnded) this.unconfirmed.push({ condition, stop, next: dated ?? 0 });
    else this.addFound(condition, stop);
  }

  private addFound(condition: StopCondition, stop: StopPoint): void {
    this.found.push({ condition, stop });
    this.found.sort((a, b) => Number(a.stop.end - b.stop.end));
  }

  private clockFault(condition: StopCondition, stop: StopPoint, dated: Micros | null): Error | null {
    if (condition.kind !== "time") return null;
    const { clock } = this.reader;
    if (dated !== null && isInFuture(dated))
      return ambiguousTime(condition.time, stop, `the next record is dated in the future, at ${formatTime(dated)}`);
    const because = `it was set back from ${formatTime(clock.peak)}, and then jumped past the target`;
    return clock.isBehind ? ambiguousTime(condition.time, stop, because) : null;
  }

  /** Null before the very first record. */
  private stopBeside(record: WalRecord, side: "before" | "after"): StopPoint | null {
    const [from, to] = side === "before" ? [record.previousFrom, record.previousTo] : [record.from, record.to];
    if (to < 0) return null;
    const own = side === "after" ? timeOf(record) : null;
    const { lastTime } = this.reader;
    return {
      end: record.origin + BigInt(to),
      lastRecord: record.origin + BigInt(from),
      lastCommitAt: this.lastCommitAt,
      lastTime: own === null ? lastTime : Math.max(own, lastTime ?? own),
    };
  }

  /** A condition that names a position can lie at any record, not only at those that the reader visits anyway. */
  private aimReader(): void {
    const positions = this.open.flatMap((condition): Lsn | Lsn[] => {
      if ("lsn" in condition) return condition.lsn;
      return condition.kind === "consistent" ? (this.backup.endLsn ?? []) : [];
    });
    if (this.drops.watchFrom !== null) positions.push(this.drops.watchFrom);
    this.reader.watch(positions.sort((a, b) => Number(a - b))[0] ?? null);
  }
}

function notReached(condition: StopCondition, lastTime: Micros | null): DrillError {
  const what = describeCondition(condition);
  const resumedAt = condition.kind === "time" ? condition.nextTimelineAt : undefined;
  return resumedAt === undefined ? targetNotReached(what, lastTime) : targetInOutage(what, lastTime, resumedAt);
}

/** It asks for the data as it was at some moment, so nothing that committed later may have taken effect. */
function isMoment(condition: StopCondition): boolean {
  return (
    condition.kind === "time" || condition.kind === "before" || (condition.kind === "up-to" && !!condition.isMoment)
  );
}

/** Whoever asks for the point before the drop's own transaction means before all of it. */
function dropFault(condition: StopCondition, drop: OpenDrop | undefined): Error | null {
  if (!drop?.isOvertaken || (condition.kind === "before" && condition.xid === drop.xid)) return null;
  return new DrillError(
    "target-ambiguous",
    `At ${describeCondition(condition)}, transaction ${drop.xid} had begun to drop a database or tablespace and had not committed, while others had. No point has both their commits and what it dropped.`,
    `Use lsn:${formatLsn(drop.before.lastRecord)} to stop before the drop began, or xid:${drop.xid} to stop after it.`,
  );
}
