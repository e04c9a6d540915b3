import { EventEmitter, once } from "node:events";
import { availableParallelism } from "node:os";
import { startStopwatch } from "../../core/clock.ts";
import { inParallel } from "../../core/parallel.ts";
import type { Database } from "../../postgres/catalog/databases.ts";
import type { Server } from "../../postgres/server.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import type { Run } from "../../result/run.ts";
import type { RowCounts } from "../check.ts";
import type { ProbeBatch } from "./batches.ts";
import { findDrift } from "./collations.ts";
import { planConstraints } from "./constraints.ts";
import { CrossCheck } from "./cross-check/cross-check.ts";
import { type ScanOptions, TableScanner } from "./cross-check/scanner.ts";
import { IntegrityFindings } from "./findings.ts";
import type { IntegrityAspect, IntegrityProbe, ProbePlan } from "./probe.ts";
import { planRelations } from "./relations.ts";
import { planSequences } from "./sequences.ts";
import { type Definitions, outlinesOf, readDefinitions, type SoundTables } from "./sound-tables.ts";
import { TrailingProbes } from "./trailing-probes.ts";
import { type TableWork, WorkQueue } from "./work-queue.ts";
import { IntegrityWorker } from "./worker.ts";

const MAX_WORKERS = 16;
/** Less work than this is not worth a second connection to the same database. */
const SHARED_PAGES = 3000;

export interface IntegrityScope {
  deep: boolean;
  /** Only the pages and indexes of the relations with these OIDs. */
  only?: readonly number[];
}

/** Examines databases on every core: a worker takes a database of its own while there is one, then helps the others. */
export class ProbeScheduler {
  readonly findings = new IntegrityFindings();
  listed: string[] = [];
  readonly rowCounts: RowCounts = new Map();
  private readonly queues = new Map<Database, WorkQueue>();
  private readonly definitions = new Map<Database, Definitions>();
  /** How many listings and scans are under way that may yet bring work, which `news` announces. */
  private producers = 0;
  private readonly news = new EventEmitter().setMaxListeners(MAX_WORKERS);
  private readonly planned = new Set<Database>();
  private crossCheck!: CrossCheck;
  private readonly progress = { done: 0, total: 0 };

  constructor(
    private readonly run: Run,
    private readonly server: Server,
    private readonly scope: IntegrityScope,
    private readonly soundTables?: SoundTables,
  ) {}

  /** `session` is in any database, and is left to this until it ends. */
  async examine(session: SqlSession, databases: Database[], freeConnections: number): Promise<void> {
    const scanner = new TableScanner(this.server, session);
    const worker = new IntegrityWorker(this.server, this.run.signal);
    this.crossCheck = new CrossCheck(scanner, this.findings, { deep: this.scope.deep, isPaused: this.server.paused });
    try {
      await scanner.flush();
      await this.examineOnEveryCore(databases, freeConnections);
      await this.crossCheck.confirm(worker);
    } finally {
      await worker.close();
    }
  }

  private async examineOnEveryCore(databases: Database[], freeConnections: number): Promise<void> {
    const waiting = [...databases];
    // The spare worker takes over the core of one that is waiting for the disk.
    const lanes = Math.max(1, Math.min(availableParallelism() + 1, MAX_WORKERS, freeConnections));
    await inParallel(Array.from({ length: lanes }), lanes, this.run.signal, async (_, signal) => {
      const worker = new IntegrityWorker(this.server, signal);
      try {
        while (await this.step(worker, waiting, databases[0])) signal.throwIfAborted();
      } finally {
        await worker.close();
      }
    });
  }

  /** The databases whose relations were all listed, and whose probes have all run to an answer. */
  get examined(): string[] {
    const done = [...this.planned]
      .filter((database) => this.queueOf(database).isEmpty && !this.findings.unanswered.has(database.name))
      .map(({ name }) => name);
    return this.listed.filter((name) => done.includes(name));
  }

  /** Does one piece of work; false when none is left for this worker. */
  private async step(worker: IntegrityWorker, waiting: Database[], first: Database | undefined): Promise<boolean> {
    if (worker.database !== undefined && (await this.take(worker, worker.database))) return true;
    const next = waiting.shift();
    if (next !== undefined) {
      await this.producing(() => this.plan(worker, next, next === first));
      // Its connection may have failed meanwhile, and nobody else is bound to come for a small database.
      while (await this.take(worker, next)) worker.signal.throwIfAborted();
      return true;
    }
    const busy = [...this.queues].find(([, queue]) => queue.cost > SHARED_PAGES);
    if (busy) return this.take(worker, busy[0]);
    if (this.producers === 0) return false;
    await once(this.news, "work");
    return true;
  }

  private async producing(work: () => Promise<void>): Promise<void> {
    this.producers++;
    try {
      await work();
    } finally {
      this.producers--;
      this.news.emit("work");
    }
  }

  private queueOf(database: Database): WorkQueue {
    const queue = this.queues.get(database) ?? new WorkQueue(() => this.news.emit("work"));
    this.queues.set(database, queue);
    return queue;
  }

  private async plan(worker: IntegrityWorker, database: Database, shared: boolean): Promise<void> {
    const { server, findings } = this;
    const { deep, only } = this.scope;
    const relations = async (session: SqlSession): Promise<ProbePlan> => {
      const drift = await findDrift(session, server.major);
      const drifted = new Set(drift.map(({ oid }) => oid));
      const plan = await planRelations(session, { major: server.major, deep, shared, drifted, only });
      if (this.soundTables) this.definitions.set(database, await readDefinitions(session, deep));
      // Nothing that these probes call can be loaded into a paused copy.
      return { ...plan, probes: server.paused ? [] : plan.probes, remarks: [...plan.remarks, ...drift] };
    };
    const looks: [IntegrityAspect, typeof relations][] = [["pages", relations]];
    if (!only) looks.push(["sequences", planSequences]);
    if (!only && deep) looks.push(["constraints", planConstraints]);
    for (const [aspect, look] of looks) {
      try {
        const plan = await worker.within(database, look);
        for (const { remark, name } of plan.remarks) findings.remark(remark, database.name, name);
        this.progress.total += plan.probes.length + (plan.tables?.length ?? 0);
        this.queueOf(database).add(plan);
      } catch (error) {
        findings.failCatalog(aspect, database.name, `the catalog of the database "${database.name}"`, error);
        return;
      }
    }
    this.planned.add(database);
  }

  private async take(worker: IntegrityWorker, database: Database): Promise<boolean> {
    const work = this.queueOf(database).take();
    if (!work) return false;
    if ("tables" in work) await this.producing(() => this.examineTables(worker, database, work));
    else await this.probe(worker, database, work);
    return true;
  }

  /** A table that may prove to be unchanged is scanned to its end before any of its probes runs. */
  private async examineTables(worker: IntegrityWorker, database: Database, work: TableWork): Promise<void> {
    const { soundTables } = this;
    const definitions = this.definitions.get(database);
    const outlines = definitions ? outlinesOf(work.tables, work.probes, definitions) : [];
    const probes = new TrailingProbes(work, this.queueOf(database), (batch) => this.probe(worker, database, batch));
    const options: ScanOptions = {
      needsFingerprints: outlines.length > 0,
      earlier: soundTables?.earlierScans(work.tables),
    };
    if (probes.isShared && !outlines.some((outline) => soundTables?.knows(outline))) {
      probes.offerWholeRelations();
      options.onStretch = async (position) => {
        const clock = startStopwatch();
        await probes.follow(position);
        // The probes count their own time.
        this.findings.totals.indexes.durationMs -= clock();
      };
    }
    await this.attempt("indexes", database, work.tables.length, async () => {
      const scans = await this.crossCheck.screen(worker, database, work.tables, options);
      soundTables?.noteScans(work.tables, scans);
      const unchanged = outlines.filter((outline) => soundTables?.isUnchanged(outline, scans));
      for (const probe of unchanged.flatMap((outline) => outline.probes))
        if (probes.cancel(probe)) this.countUnchanged(probe);
      for (const [oid, { greatest }] of scans) this.queueOf(database).greatest.set(oid, greatest);
      for (const [oid, { rows }] of scans) this.rowCounts.set(`${database.name}/${oid}`, rows);
    });
    await probes.finish();
  }

  private countUnchanged({ aspect, examines }: IntegrityProbe): void {
    const totals = this.findings.totals[aspect];
    totals.examined += examines;
    totals.unchanged += examines;
    this.progress.done++;
  }

  private probe(worker: IntegrityWorker, database: Database, { aspect, probes }: ProbeBatch): Promise<void> {
    return this.attempt(aspect, database, probes.length, async () => {
      const totals = this.findings.totals[aspect];
      const { greatest } = this.queueOf(database);
      const open = probes.filter((probe) => !probe.isSettledBy?.(greatest.get(probe.reads ?? probe.oid) ?? []));
      const results = await worker.examine(database, open);
      for (const { examines } of probes) totals.examined += examines;
      for (const result of results) {
        const name = await worker.nameOf(database, result.probe.oid);
        if (!this.findings.observe(database.name, name, result)) totals.examined -= result.probe.examines;
      }
    });
  }

  private async attempt(
    aspect: IntegrityAspect,
    database: Database,
    items: number,
    work: () => Promise<void>,
  ): Promise<void> {
    const clock = startStopwatch();
    try {
      await work();
    } catch (error) {
      this.findings.fail(aspect, database.name, `the database "${database.name}"`, error);
      this.findings.unanswered.add(database.name);
    }
    this.findings.totals[aspect].durationMs += clock();
    this.progress.done += items;
    this.run.emit({ type: "progress", phase: "verify", unit: "items", ...this.progress });
  }
}
