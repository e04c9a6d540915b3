import { type ProbeBatch, probeBatches, relationsOf, type TableBatch, tableBatches } from "./batches.ts";
import type { GreatestValue } from "./cross-check/job.ts";
import type { IntegrityProbe, ProbePlan } from "./probe.ts";

/** Tables to scan, and the probes of the same relations, which then find their pages in the cache. */
export interface TableWork extends TableBatch {
  probes: IntegrityProbe[];
}

export type Work = ProbeBatch | TableWork;

/** What is left to do in one database. */
export class WorkQueue {
  /** With the largest last. */
  private waiting: Work[] = [];
  private waitingCost = 0;
  /** Probes of a large table that is being scanned, oldest first. */
  private readonly offered = new Set<ProbeBatch>();
  /** By the OID of each of its relations, the work that nobody has begun. */
  private readonly unbegun = new Map<number, TableWork>();

  /** By OID, of the tables that were scanned and found sound. */
  readonly greatest = new Map<number, GreatestValue[]>();

  constructor(private readonly onNewWork: () => void) {}

  /** Roughly how many pages are left to read. */
  get cost(): number {
    return [...this.offered].reduce((sum, { cost }) => sum + cost, this.waitingCost);
  }

  get isEmpty(): boolean {
    return this.waiting.length === 0 && this.offered.size === 0;
  }

  add({ probes, tables = [] }: ProbePlan): void {
    const scans = tableBatches(tables).map((batch): TableWork => ({ ...batch, probes: [] }));
    for (const work of scans) for (const { oid } of relationsOf(work.tables)) this.unbegun.set(oid, work);
    const others: IntegrityProbe[] = [];
    for (const probe of probes) (this.unbegun.get(probe.reads ?? probe.oid)?.probes ?? others).push(probe);
    this.waiting = [...scans, ...probeBatches(others), ...this.waiting].sort((a, b) => a.cost - b.cost);
    this.waitingCost = this.waiting.reduce((sum, { cost }) => sum + cost, 0);
    this.onNewWork();
  }

  /** An offered batch comes first, since its pages will not stay in the cache. */
  take(): Work | undefined {
    const [oldest] = this.offered;
    if (oldest && this.withdraw(oldest)) return oldest;
    const work = this.waiting.pop();
    this.waitingCost -= work?.cost ?? 0;
    if (work && "tables" in work) for (const { oid } of relationsOf(work.tables)) this.unbegun.delete(oid);
    return work;
  }

  offer(batches: ProbeBatch[]): void {
    for (const batch of batches) this.offered.add(batch);
    this.onNewWork();
  }

  /** False if another worker has taken it. */
  withdraw(batch: ProbeBatch): boolean {
    return this.offered.delete(batch);
  }
}
