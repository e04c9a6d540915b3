import { availableParallelism } from "node:os";
import { startStopwatch } from "../../core/clock.ts";
import type { Server } from "../../postgres/server.ts";
import type { Run } from "../../result/run.ts";
import type { Database } from "../databases.ts";
import type { Session } from "../session.ts";
import { findDrift } from "./collations.ts";
import { surveyConstraints } from "./constraints.ts";
import { Findings } from "./findings.ts";
import { Inspector } from "./inspector.ts";
import type { Aspect, Method, Probe, RemarkId, Survey } from "./probe.ts";
import { surveyRelations } from "./relations.ts";
import { surveySequences } from "./sequences.ts";

const MAX_WORKERS = 16;
/** Small probes share a round trip until they add up to this many pages. */
const BATCH_PAGES = 4096;
/** Less work than this is not worth a second connection to the same database. */
const SHARED_PAGES = 3000;

interface Job {
  probes: Probe[];
  cost: number;
}

/** Examines databases on every core: a worker takes a database of its own while there is one, then helps the others. */
export class Sweep {
  readonly findings = new Findings();
  listed: string[] = [];
  /** By database, with the largest job last. */
  private readonly jobs = new Map<Database, Job[]>();
  private readonly surveys = new Set<Promise<void>>();
  private readonly surveyed = new Set<Database>();
  private readonly progress = { done: 0, total: 0 };

  constructor(
    private readonly run: Run,
    private readonly server: Server,
    private readonly deep: boolean,
  ) {}

  async examine(databases: Database[], freeConnections: number): Promise<void> {
    const waiting = [...databases];
    const work = async (): Promise<void> => {
      const inspector = new Inspector(this.server, this.run.signal);
      try {
        while (await this.step(inspector, waiting, databases[0])) this.run.signal.throwIfAborted();
      } finally {
        await inspector.close();
      }
    };
    const workers = Math.max(1, Math.min(availableParallelism(), MAX_WORKERS, freeConnections));
    const outcomes = await Promise.allSettled(Array.from({ length: workers }, work));
    this.run.signal.throwIfAborted();
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }

  /** The databases whose relations were all listed, and whose probes have all run to an answer. */
  get examined(): string[] {
    const done = [...this.surveyed]
      .filter((database) => this.jobs.get(database)?.length === 0 && !this.findings.unanswered.has(database.name))
      .map(({ name }) => name);
    return this.listed.filter((name) => done.includes(name));
  }

  /** Does one piece of work; false when none is left for this worker. */
  private async step(inspector: Inspector, waiting: Database[], first: Database | undefined): Promise<boolean> {
    if (inspector.database !== undefined && (await this.take(inspector, inspector.database))) return true;
    const next = waiting.shift();
    if (next !== undefined) {
      const survey = this.survey(inspector, next, next === first);
      this.surveys.add(survey);
      await survey.finally(() => this.surveys.delete(survey));
      // Its connection may have failed meanwhile, and nobody else is bound to come for a small database.
      while (await this.take(inspector, next)) this.run.signal.throwIfAborted();
      return true;
    }
    const busy = [...this.jobs].find(([, jobs]) => jobs.reduce((sum, { cost }) => sum + cost, 0) > SHARED_PAGES);
    if (busy) return this.take(inspector, busy[0]);
    if (this.surveys.size === 0) return false;
    await Promise.race(this.surveys);
    return true;
  }

  private async survey(inspector: Inspector, database: Database, shared: boolean): Promise<void> {
    const { deep, server, findings } = this;
    const relations = async (session: Session): Promise<Survey> => {
      const drift = await findDrift(session, server.major);
      const drifted = new Set(drift.map(({ oid }) => oid));
      const { probes, remarks } = await surveyRelations(session, { major: server.major, deep, shared, drifted });
      return { probes, remarks: { ...remarks, "collation-drift": drift.map(({ description }) => description) } };
    };
    const looks: [Aspect, typeof relations][] = [
      ["pages", relations],
      ["sequences", surveySequences],
    ];
    if (deep) looks.push(["constraints", surveyConstraints]);
    for (const [aspect, look] of looks) {
      try {
        const { probes, remarks } = await inspector.within(database, look);
        for (const [id, names] of Object.entries(remarks)) findings.remark(id as RemarkId, database.name, names);
        const jobs = intoJobs(probes);
        this.progress.total += jobs.length;
        this.jobs.set(
          database,
          [...(this.jobs.get(database) ?? []), ...jobs].sort((a, b) => a.cost - b.cost),
        );
      } catch (error) {
        findings.failCatalog(aspect, database.name, `the catalog of the database "${database.name}"`, error);
        return;
      }
    }
    this.surveyed.add(database);
  }

  private async take(inspector: Inspector, database: Database): Promise<boolean> {
    const probes = this.jobs.get(database)?.pop()?.probes;
    if (!probes?.[0]) return false;
    const { aspect } = probes[0];
    const tally = this.findings.tallies[aspect];
    const clock = startStopwatch();
    try {
      const unanswered = new Set<Probe>();
      for (const observation of await inspector.examine(database, probes)) {
        const name = await inspector.nameOf(database, observation.probe.oid);
        if (!this.findings.observe(database.name, name, observation)) unanswered.add(observation.probe);
      }
      for (const probe of probes) if (!unanswered.has(probe)) tally.examined += probe.examines;
    } catch (error) {
      this.findings.fail(aspect, database.name, `the database "${database.name}"`, error);
      this.findings.unanswered.add(database.name);
    }
    tally.durationMs += clock();
    this.progress.done++;
    this.run.emit({ type: "progress", phase: "verify", unit: "items", ...this.progress });
    return true;
  }
}

function intoJobs(probes: Probe[]): Job[] {
  const jobs: Job[] = [];
  const open = new Map<Method, Job>();
  for (const probe of probes) {
    let job = open.get(probe.method);
    if (!job || job.probes.length >= probe.method.batchSize || job.cost + probe.cost > BATCH_PAGES) {
      job = { probes: [], cost: 0 };
      jobs.push(job);
      open.set(probe.method, job);
    }
    job.probes.push(probe);
    // Opening a relation costs about as much as reading a few pages.
    job.cost += probe.cost + 4;
  }
  return jobs;
}
