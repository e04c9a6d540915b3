import { BATCH_PAGES, type ProbeBatch, probeBatches, relationsOf } from "./batches.ts";
import type { ScanPosition } from "./cross-check/job.ts";
import type { IntegrityProbe } from "./probe.ts";
import type { TableWork, WorkQueue } from "./work-queue.ts";

/**
 * Runs some tables' probes close behind their scan, while the pages are cached. Those of a large table are offered to
 * the other workers, and whatever they leave is run here, so that the scan never gets far ahead.
 */
export class TrailingProbes {
  readonly isShared: boolean;
  private readonly waiting: Set<IntegrityProbe>;
  /** By the relation's OID and the last block that they read. */
  private readonly stretches = new Map<string, IntegrityProbe[]>();
  private wholeRelations: ProbeBatch[] = [];
  private lastStretch: ProbeBatch[] = [];

  constructor(
    private readonly work: TableWork,
    private readonly queue: WorkQueue,
    private readonly run: (batch: ProbeBatch) => Promise<void>,
  ) {
    this.isShared = work.cost > BATCH_PAGES;
    this.waiting = new Set(work.probes);
    for (const probe of work.probes.filter(({ lastBlock }) => lastBlock !== undefined)) {
      const end = `${probe.oid} ${probe.lastBlock}`;
      this.stretches.set(end, [...(this.stretches.get(end) ?? []), probe]);
    }
  }

  /** Walking a large index takes longest and does not follow the order of its file, so it need not wait for the scan. */
  offerWholeRelations(): void {
    this.wholeRelations = this.release(this.work.probes.filter(({ lastBlock }) => lastBlock === undefined));
  }

  async follow({ path, pages }: ScanPosition): Promise<void> {
    const previous = this.lastStretch;
    const scanned = relationsOf(this.work.tables).find((relation) => relation.path === path);
    this.lastStretch = this.release(this.stretches.get(`${scanned?.oid} ${pages - 1}`) ?? []);
    await this.runUnlessTaken(previous);
  }

  /** False if it has been offered already. */
  cancel(probe: IntegrityProbe): boolean {
    return this.waiting.delete(probe);
  }

  finish(): Promise<void> {
    return this.runUnlessTaken([...this.wholeRelations, ...this.lastStretch, ...this.release([...this.waiting])]);
  }

  private release(probes: IntegrityProbe[]): ProbeBatch[] {
    const due = probes.filter((probe) => this.waiting.delete(probe));
    const batches = probeBatches(due).sort((a, b) => b.cost - a.cost);
    if (this.isShared) this.queue.offer(batches);
    return batches;
  }

  private async runUnlessTaken(batches: ProbeBatch[]): Promise<void> {
    for (const batch of batches) if (!this.isShared || this.queue.withdraw(batch)) await this.run(batch);
  }
}
