import { EventEmitter, once } from "node:events";
import { rename, stat } from "node:fs/promises";
import { join } from "node:path";
import type { Backup } from "../../../backup/catalogue.ts";
import type { Micros } from "../../../core/time.ts";
import { changedParameters, isCommit, timeOf } from "../../../wal/contents.ts";
import { targetNotReached, walCorrupt, walGap, walIncomplete } from "../../../wal/faults.ts";
import type { WalSupply } from "../../../wal/fetch.ts";
import { follow, isWalFault } from "../../../wal/follow.ts";
import type { SegmentHeader } from "../../../wal/page.ts";
import { WalReader } from "../../../wal/reader.ts";
import { RM, type WalRecord } from "../../../wal/record.ts";
import type { Route } from "../../../wal/route.ts";
import { targetBeforeBackup } from "../plan/choose.ts";
import { describeCondition, isReachedAt, type StopCondition, type StopPoint, sideToStopOn } from "../stop.ts";
import { ReplayRequirements } from "./requirements.ts";

/** Nearly empty segments take no room, but each is still a file. */
const LEAST_COST_BYTES = 2 ** 18;

/** A goal's place in the WAL, or why it has none. */
export type Finding = { goal: StopCondition } & ({ stop: StopPoint } | { fault: unknown });

/**
 * Runs ahead of replay: fetches each segment, proves it, finds where the goals lie, and keeps it in a bounded spool.
 * So a server is only ever given WAL that is known to lie before its goal.
 */
export class WalPrefetcher {
  /** In the order of the WAL. */
  readonly findings: Finding[] = [];
  readonly needs: ReplayRequirements;
  readonly finished: Promise<void>;
  /** Whether it read the archive to its true end, so that `lastTime` is the archive's newest. */
  sawEnd = false;
  private readonly reader: WalReader;
  private readonly changes = new EventEmitter().setMaxListeners(0);
  private readonly spool = new Map<number, { path: string; cost: number }>();
  private open: StopCondition[];
  private first: { name: string; header: SegmentHeader } | undefined;
  private lastCommitAt: Micros | null = null;
  private spooledBytes = 0;
  /** No goal can still turn out to lie in a segment before this one. */
  private settledBefore: number;
  private demanded = -1;

  /** With a budget of zero, nothing is fetched until the server asks for it. */
  constructor(
    readonly supply: WalSupply,
    readonly route: Route,
    readonly backup: Backup,
    goals: readonly StopCondition[],
    private readonly budgetBytes: number,
  ) {
    this.open = [...goals];
    this.settledBefore = route.geometry.segmentAt(backup.startLsn);
    const visit = (record: WalRecord): boolean => this.visit(record);
    this.reader = new WalReader(route, {
      from: backup.startLsn,
      visit,
      rmids: [RM.tablespace],
      systemId: backup.systemId,
    });
    this.needs = new ReplayRequirements(route.geometry, (record) => this.reader.requireIntact(record));
    this.aim();
    this.finished = this.pump().then(
      () => this.conclude(null),
      (error: unknown) => this.conclude(error),
    );
  }

  get lastTime(): Micros | null {
    return this.reader.lastTime;
  }

  /** Where the nth goal in the order of the WAL lies: undefined until it is found, and a throw if it is nowhere. */
  stopOf(nth: number): StopPoint | undefined {
    const finding = this.findings[nth];
    if (finding && "fault" in finding) throw finding.fault;
    return finding?.stop;
  }

  /** Resolves once every goal that lies in this segment or before it has been found. */
  async settle(segment: number): Promise<void> {
    this.demanded = Math.max(this.demanded, segment);
    this.changes.emit("change");
    while (this.open.length > 0 && this.settledBefore <= segment) await this.change();
    if (this.open.length === 0) await this.finished;
  }

  /** Hands over a spooled segment's file. Each can be had once; after that it must be fetched again. */
  take(segment: number): string | undefined {
    const spooled = this.spool.get(segment);
    this.spool.delete(segment);
    this.spooledBytes -= spooled?.cost ?? 0;
    this.changes.emit("change");
    return spooled?.path;
  }

  /** Later segments are held to the first, but the first is read before the backup has told us its cluster. */
  requireCluster(systemId: bigint): void {
    if (!this.first || this.first.header.systemId === systemId) return;
    throw walCorrupt(
      this.first.name,
      `it is from another cluster (system identifier ${this.first.header.systemId}, not ${systemId})`,
    );
  }

  private change(): Promise<unknown> {
    return once(this.changes, "change", { signal: this.supply.signal });
  }

  private async waitForRoom(): Promise<void> {
    while (this.spooledBytes >= this.budgetBytes && this.demanded < this.settledBefore) await this.change();
  }

  private async pump(): Promise<void> {
    const { geometry } = this.route;
    await this.waitForRoom();
    for await (const { segment, outcome } of follow(this.supply, this.reader, { readAhead: this.budgetBytes > 0 })) {
      if (this.reader.header) this.first ??= { name: segment.listedAs, header: this.reader.header };
      const path = join(this.supply.scratchDir, segment.name);
      await rename(segment.path, path);
      const cost = Math.max(LEAST_COST_BYTES, (await stat(path)).blocks * 512);
      this.spool.set(segment.number, { path, cost });
      this.spooledBytes += cost;
      if (outcome !== "more" || segment.number === this.route.last) continue;
      const { undecided } = this.reader;
      this.settledBefore = undecided === null ? segment.number + 1 : geometry.segmentAt(undecided);
      this.changes.emit("change");
      await this.waitForRoom();
    }
  }

  private aim(): void {
    const positions = this.open.flatMap((goal) =>
      "lsn" in goal ? goal.lsn : goal.kind === "consistent" ? (this.backup.endLsn ?? []) : [],
    );
    this.reader.watch(
      positions.reduce<bigint | null>((least, lsn) => (least === null || lsn < least ? lsn : least), null),
    );
  }

  private visit(record: WalRecord): boolean {
    this.settleGoals(record, "before");
    if (this.open.length === 0) return true;
    // PostgreSQL 13 only warns of this, and replays on without the data.
    if (changedParameters(record)?.wal_level === "minimal")
      throw walIncomplete(this.route.nameAt(this.route.geometry.segmentAt(record.start)), this.lastTime);
    if (isCommit(record)) this.lastCommitAt = timeOf(record);
    this.needs.note(record);
    this.settleGoals(record, "after");
    return this.open.length === 0;
  }

  private settleGoals(record: WalRecord, side: "before" | "after"): void {
    for (const goal of this.open) {
      if (sideToStopOn(goal, record, this.backup) !== side) continue;
      this.reader.requireIntact(record);
      const [from, to] = side === "before" ? [record.previousFrom, record.previousTo] : [record.from, record.to];
      const own = side === "after" ? timeOf(record) : null;
      const lastTime = own === null ? this.lastTime : Math.max(own, this.lastTime ?? own);
      const stop = {
        end: record.origin + BigInt(to),
        lastRecord: record.origin + BigInt(from),
        lastCommitAt: this.lastCommitAt,
        lastTime,
      };
      const tooEarly = to < 0 || stop.end < (this.backup.endLsn ?? 0n);
      this.findings.push(
        tooEarly ? { goal, fault: targetBeforeBackup(describeCondition(goal), this.backup) } : { goal, stop },
      );
      this.open = this.open.filter((other) => other !== goal);
      this.aim();
    }
  }

  /** The WAL ran out, or broke: each goal still open was either reached by what there is, or cannot be. */
  private conclude(error: unknown): void {
    const { route, backup, lastCommitAt, lastTime } = this;
    const { last } = this.reader;
    const stop = last &&
      last.end >= (backup.endLsn ?? 0n) && { end: last.end, lastRecord: last.start, lastCommitAt, lastTime };
    this.sawEnd = error === null && this.open.length > 0;
    const reached = (goal: StopCondition): boolean =>
      !!stop && (error === null || isWalFault(error)) && isReachedAt(goal, stop, this.sawEnd);
    for (const goal of this.open.toSorted((a, b) => Number(reached(b)) - Number(reached(a)))) {
      if (stop && reached(goal)) this.findings.push({ goal, stop });
      else if (error !== null) this.findings.push({ goal, fault: error });
      else if (stop && goal.kind !== "consistent")
        this.findings.push({ goal, fault: targetNotReached(describeCondition(goal), lastTime) });
      else {
        const missing = route.nameAt(route.firstAbsent(route.geometry.segmentAt(backup.startLsn)));
        this.findings.push({
          goal,
          fault: walGap(missing, null, `is missing, and the backup ${backup.label} is not consistent without it`),
        });
      }
    }
    this.open = [];
    this.changes.emit("change");
  }
}
