import { EventEmitter, once } from "node:events";
import type { Backup } from "../../../backup/catalogue.ts";
import { walCorrupt } from "../../../wal/faults.ts";
import type { WalSupply } from "../../../wal/fetch.ts";
import { refuseMinimalWal } from "../../../wal/find-damage.ts";
import { follow } from "../../../wal/follow.ts";
import type { SegmentHeader } from "../../../wal/page.ts";
import { WalReader, type WalTransform } from "../../../wal/reader.ts";
import { RM, type WalRecord } from "../../../wal/record.ts";
import type { Route } from "../../../wal/route.ts";
import { refuseTimeElsewhere, requireOneMoment } from "../clock-steps.ts";
import type { StopCondition } from "../stop.ts";
import { ReplayRequirements } from "./requirements.ts";
import { WalSpool } from "./spool.ts";
import { StopFinder } from "./stop-finder.ts";

/**
 * Runs ahead of replay. Each segment is fetched, proved by a `WalReader`, searched by the `StopFinder` and put in the
 * `WalSpool`, so a server is only ever given WAL that is known to lie before its stop.
 */
export class WalPrefetcher {
  readonly stops: StopFinder;
  readonly requirements: ReplayRequirements;
  readonly finished: Promise<void>;
  /** Whether it read the route to its true end. */
  sawEnd = false;
  private readonly reader: WalReader;
  private readonly spool: WalSpool;
  private readonly changes = new EventEmitter().setMaxListeners(0);
  private first: { name: string; header: SegmentHeader } | undefined;
  /** No stop can still turn out to lie in a segment before this one. */
  private settledBefore: number;
  private demanded = -1;

  /** With a budget of zero, nothing is fetched until the server asks for it. */
  constructor(
    readonly supply: WalSupply,
    readonly route: Route,
    readonly backup: Backup,
    conditions: readonly StopCondition[],
    private readonly budgetBytes: number,
    private readonly awaitTransform?: () => Promise<WalTransform>,
  ) {
    const { startLsn, systemId } = backup;
    const visit = (record: WalRecord): boolean => this.visit(record);
    this.reader = new WalReader(route, {
      from: startLsn,
      visit,
      rmids: [RM.tablespace, RM.database],
      inPlaceUpdates: true,
      systemId,
    });
    this.stops = new StopFinder(this.reader, backup, conditions);
    this.requirements = new ReplayRequirements(route.geometry, (record) => this.reader.requireIntact(record));
    this.spool = new WalSpool(supply.scratchDir, budgetBytes);
    this.settledBefore = route.geometry.segmentAt(startLsn);
    this.finished = this.spoolSegments().then(
      () => this.conclude(null),
      (error: unknown) => this.conclude(error),
    );
  }

  get transform(): WalTransform | undefined {
    return this.reader.transform;
  }

  /** The PostgreSQL version that wrote the first segment; null if that cannot be read, or is not read ahead. */
  async major(): Promise<number | null> {
    while (this.budgetBytes > 0 && !this.first && !this.stops.isDone) await this.change();
    return this.first?.header.major ?? null;
  }

  /** Resolves once every stop that lies in this segment or before it has been found. */
  async settle(segment: number): Promise<void> {
    this.demanded = Math.max(this.demanded, segment);
    this.changes.emit("change");
    while (!this.stops.isDone && this.settledBefore <= segment) await this.change();
    if (this.stops.isDone) await this.finished;
  }

  take(segment: number): string | undefined {
    const path = this.spool.take(segment);
    this.changes.emit("change");
    return path;
  }

  /** Later segments are held to the first, but the first is read before the backup has told us its cluster. */
  requireCluster(systemId: bigint): void {
    if (!this.first || this.first.header.systemId === systemId) return;
    // Whatever was concluded from that WAL is about the other cluster.
    this.stops.faults.clear();
    throw walCorrupt(
      this.first.name,
      `it is from another cluster (system identifier ${this.first.header.systemId}, not ${systemId})`,
    );
  }

  private async spoolSegments(): Promise<void> {
    const { reader, route } = this;
    if (this.awaitTransform) reader.transform = await this.awaitTransform();
    await this.waitForRoom();
    const options = { readAhead: this.budgetBytes > 0, awaitArchiver: true };
    for await (const { segment, outcome } of follow(this.supply, reader, options)) {
      if (reader.header) this.first ??= { name: segment.listedAs, header: reader.header };
      this.spool.add(segment);
      await this.confirmTimes();
      if (outcome !== "more" || segment.number === route.last) continue;
      const undecided = this.stops.heldFrom ?? reader.undecided;
      const finished = this.transform?.isUndecided ? segment.number : segment.number + 1;
      this.settledBefore = undecided === null ? finished : route.geometry.segmentAt(undecided);
      this.changes.emit("change");
      await this.waitForRoom();
    }
  }

  private visit(record: WalRecord): boolean {
    refuseMinimalWal(record, this.reader);
    if (this.stops.passes(record)) this.requirements.note(record);
    return this.stops.isDone;
  }

  /** Done before the server is given the segment, so a target that is refused holds up none of the others. */
  private confirmTimes(): Promise<void> {
    return this.stops.confirmTimes((time, stop, next) => requireOneMoment(this, time, stop, next));
  }

  private async conclude(error: unknown): Promise<void> {
    await this.confirmTimes();
    this.sawEnd = error === null && !this.stops.isDone;
    if (error === null) await this.stops.explainUnreached((time) => refuseTimeElsewhere(this, time, "before"));
    this.stops.conclude(error);
    this.changes.emit("change");
  }

  private async waitForRoom(): Promise<void> {
    while (this.spool.isFull && this.demanded < this.settledBefore) await this.change();
  }

  private change(): Promise<unknown> {
    return once(this.changes, "change", { signal: this.supply.signal });
  }
}
