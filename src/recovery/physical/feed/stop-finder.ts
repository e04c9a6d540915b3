import type { Backup } from "../../../backup/catalogue.ts";
import type { Lsn } from "../../../core/lsn.ts";
import type { Micros } from "../../../core/time.ts";
import { isCommit, timeOf } from "../../../wal/contents.ts";
import { targetNotReached, walGap } from "../../../wal/faults.ts";
import { isWalFault } from "../../../wal/follow.ts";
import type { WalReader } from "../../../wal/reader.ts";
import type { WalRecord } from "../../../wal/record.ts";
import { targetBeforeBackup } from "../plan/choose.ts";
import { describeCondition, isReachedAt, type StopCondition, type StopPoint, sideToStopOn } from "../stop.ts";

/** Is shown a reader's records in order, and finds where each stop condition lies, or why it lies nowhere. */
export class StopFinder {
  /** In the order of the WAL. */
  readonly found: { condition: StopCondition; stop: StopPoint }[] = [];
  readonly faults = new Map<StopCondition, unknown>();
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
    if (!stop && this.isDone) throw [...this.faults.values()][0];
    return stop;
  }

  /** Whether replay to some stop includes this record. */
  passes(record: WalRecord): boolean {
    this.settle(record, "before");
    if (this.isDone) return false;
    if (isCommit(record)) this.lastCommitAt = timeOf(record);
    this.settle(record, "after");
    return true;
  }

  /** The WAL ran out, or broke with `error`: each condition still open was reached by what there is, or cannot be. */
  conclude(error: unknown): void {
    const { last, lastTime } = this.reader;
    const consistent = last && last.end >= (this.backup.endLsn ?? 0n);
    const stop = consistent && { end: last.end, lastRecord: last.start, lastCommitAt: this.lastCommitAt, lastTime };
    const trusted = error === null || isWalFault(error);
    for (const condition of this.open) {
      if (stop && trusted && isReachedAt(condition, stop, error === null)) this.found.push({ condition, stop });
      else if (error !== null) this.faults.set(condition, error);
      else if (!stop || condition.kind === "consistent") this.faults.set(condition, this.neverConsistent());
      else this.faults.set(condition, targetNotReached(describeCondition(condition), lastTime));
    }
    this.open = [];
  }

  neverConsistent(): Error {
    const { route } = this.reader;
    const missing = route.nameAt(route.firstAbsent(route.geometry.segmentAt(this.backup.startLsn)));
    return walGap(missing, null, `is missing, and the backup ${this.backup.label} is not consistent without it`);
  }

  private settle(record: WalRecord, side: "before" | "after"): void {
    for (const condition of this.open) {
      if (sideToStopOn(condition, record, this.backup) !== side) continue;
      this.reader.requireIntact(record);
      const stop = this.stopBeside(record, side);
      if (stop && stop.end >= (this.backup.endLsn ?? 0n)) this.found.push({ condition, stop });
      else this.faults.set(condition, targetBeforeBackup(describeCondition(condition), this.backup));
      this.open = this.open.filter((other) => other !== condition);
      this.aimReader();
    }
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
    this.reader.watch(positions.sort((a, b) => Number(a - b))[0] ?? null);
  }
}
