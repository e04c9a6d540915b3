import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { announce, type CheckedCopy } from "../checks/check.ts";
import { queueRequest } from "../checks/kinds/queue.ts";
import { failureOf } from "../checks/run/failure.ts";
import { type CheckOutcome, runCheck } from "../checks/run/one.ts";
import { requestFor } from "../checks/verify.ts";
import { blamesBackup, DrillError } from "../core/errors.ts";
import { lossOf } from "../postgres/lost-server.ts";
import type { Failure } from "../result/report.ts";
import type { Run } from "../result/run.ts";
import type { Drain } from "../result/services.ts";
import type { CheckSpec } from "../spec/checks.ts";
import { parseHttpUrl, portOf } from "../spec/http-check.ts";
import { hostnamesOf, readyPortOf } from "../spec/services.ts";
import { within } from "./deadline.ts";
import { QueueWatch } from "./drain.ts";
import { HttpProbes } from "./http/probes.ts";
import { HttpSession } from "./http/session.ts";
import { passwordOf, secretsOf } from "./plan.ts";
import { obstacleAtPort, waitUntilClear } from "./readiness.ts";
import { FAILED_HINT, type Service } from "./service.ts";
import type { Surroundings, SurroundingsRequest } from "./surroundings.ts";

/** Nothing else shows that a service without `ready` got past its start. */
const UNWATCHED_START_MS = 2000;
/** A worker may mark its messages as sent and only then send them. */
const QUIET_MS = 2000;
/** How long workers that keep sending are watched, if no queue says. */
const MOST_SENDING_MS = 15_000;
/** A service's end is noticed a moment after the connections that it broke. */
const EXIT_NOTICE_MS = 1000;

/** The services of one copy, running: their start, their probes, and what their workers then do. */
export class Application {
  /** By check name. */
  readonly outcomes = new Map<string, CheckOutcome>();
  /** In the order of the drill's queues. */
  drains: (Drain | undefined)[] = [];
  /** Aborted when a service or the network ends. */
  private readonly broken = new AbortController();
  private readonly run: Run;
  private readonly copy: CheckedCopy;
  private readonly http: HttpProbes;
  private readonly seenPorts: Set<number | undefined>;
  private networkLoss: DrillError | undefined;
  private upAtMs = Number.POSITIVE_INFINITY;
  private draining: Promise<unknown> = Promise.resolve();

  constructor(
    run: Run,
    private readonly request: SurroundingsRequest,
    private readonly services: readonly Service[],
    private readonly around: Surroundings,
  ) {
    const { drill, copy, workspace, signal, scope } = request;
    const { gateway, companion, logins } = around;
    this.run = { ...run, signal: AbortSignal.any([signal, this.broken.signal]) };
    setMaxListeners(0, this.run.signal);
    this.copy = {
      server: logins.server,
      recoveredTo: copy.recoveredTo,
      scratchDir: workspace.folder("checks"),
      companion,
    };
    const output = { folder: run.outDir, secrets: secretsOf(drill) };
    this.http = new HttpProbes(new HttpSession(gateway), hostnamesOf(drill.services), output);
    this.seenPorts = new Set(drill.services.map(readyPortOf));
    scope.defer(() => this.broken.abort());
    void gateway.lost.then((loss) => {
      this.networkLoss = loss;
      this.broken.abort(loss);
    });
  }

  /** Before any service holds one of its role's connections. */
  async tryLogins(): Promise<void> {
    const { drill } = this.request;
    for (const service of this.services) {
      const { spec, facts } = service;
      const { name, role, database = drill.database } = spec;
      if (!role) continue;
      const refusal = await this.around.logins.refusalOf(name, role, passwordOf(spec, drill), database);
      if (refusal) {
        facts.login = "refused";
        throw service.fail(refusal);
      }
      if (spec.password) facts.login = "tested";
    }
  }

  /** Counts each queue now, and goes on until it is empty or its time is up. */
  async watchQueues(): Promise<void> {
    const { drill } = this.request;
    const watches = drill.outbound.queues.map((spec) => {
      const request = { ...queueRequest(spec, drill), timeout: Math.min(spec.timeout, Math.max(spec.watch, 5000)) };
      return { spec, watch: new QueueWatch(this.run, this.copy, request) };
    });
    for (const { watch } of watches) await watch.sample();
    const following = watches.map(({ spec, watch }) =>
      watch.follow((pending) => this.run.clock() - this.upAtMs >= (pending === 0 ? 0 : spec.watch)),
    );
    this.draining = Promise.all(following).then((drains) => {
      this.drains = drains;
    });
    // It is awaited later, unless the services fail first.
    this.draining.catch(() => {});
  }

  /** Starts the services in order, and then runs the probes in theirs. Resolves with whether users could be served. */
  async startUp(probes: readonly CheckSpec[]): Promise<boolean> {
    const { run } = this;
    for (const service of this.services) {
      run.signal.throwIfAborted();
      await service.start(this.around, run.signal, () => this.broken.abort());
      const { name, readyMs } = service.facts;
      if (readyMs !== null) run.emit({ type: "step", phase: "startup", name, durationMs: readyMs });
    }
    for (const spec of probes) {
      if (spec.type === "http") await this.waitForPort(parseHttpUrl(spec.url) as URL);
      const outcome = await this.probe(spec);
      this.outcomes.set(spec.name, outcome);
      announce(run, outcome.result);
      run.emit({ type: "progress", phase: "startup", unit: "items", done: this.outcomes.size, total: probes.length });
    }
    this.upAtMs = run.clock();
    return this.failureOfProbes() === null;
  }

  /** Gives the workers their time. */
  async settle(): Promise<void> {
    const { sinks } = this.around;
    const { signal } = this.run;
    await this.draining;
    const unwatched = this.services.filter(({ spec }) => !spec.ready).map(({ startedAtMs }) => startedAtMs);
    await sleep(Math.max(0, Math.max(...unwatched) + UNWATCHED_START_MS - performance.now()), null, { signal });
    const drained = this.drains.reduce((sum, drain) => sum + (drain?.drained ?? 0), 0);
    const watches = this.request.drill.outbound.queues.map(({ watch }) => watch);
    const untilMs = this.upAtMs + (watches.length > 0 ? Math.max(QUIET_MS, ...watches) : MOST_SENDING_MS);
    let [taken, takenAtMs] = [sinks.taken, this.run.clock()];
    // With all that was drained accounted for, what is left to wait for is mail that a probe has set off.
    const quietMs = (): number => (taken < drained ? QUIET_MS : QUIET_MS / 2);
    while (this.run.clock() < Math.min(untilMs, takenAtMs + quietMs())) {
      await sleep(25, null, { signal });
      if (sinks.taken > taken) [taken, takenAtMs] = [sinks.taken, this.run.clock()];
    }
  }

  /** Comes last, since even a GET may change the data or send mail. */
  async timeWarmAnswers(probes: readonly CheckSpec[]): Promise<void> {
    const { signal } = this.run;
    for (const service of this.services) await service.timeWarmAnswer(this.around.gateway, signal);
    for (const spec of probes) {
      if (spec.type !== "http") continue;
      const warmMs = await within(spec.timeout, signal, (patience) => this.http.warmMs(spec, patience));
      if (warmMs !== null) Object.assign(this.outcomes.get(spec.name)?.result.counts ?? {}, { warmMs });
    }
    signal.throwIfAborted();
  }

  /** The first cause of whatever went wrong: this machine, then a service that ended, and only then `error` or a probe. */
  async explain(error: unknown): Promise<Failure | null> {
    const seen = error ?? this.failureOfProbes();
    if (!seen && !this.broken.signal.aborted) return null;
    const { gate } = this.around;
    const wasRefused = this.services.some(({ facts }) => facts.login === "refused");
    if (!wasRefused) await Promise.allSettled([sleep(EXIT_NOTICE_MS, null, { signal: this.run.signal })]);
    const exits = this.services.flatMap((service) => service.explainExit(gate) ?? []);
    const loss = await lossOf(this.copy.server, this.request.copy.database);
    const killed = exits.find(({ code }) => !blamesBackup(code));
    const shortage = this.services.flatMap((service) => service.explainShortage() ?? [])[0];
    const cause = loss ?? this.networkLoss ?? killed ?? gate.fault ?? shortage ?? exits[0];
    if (cause) return cause;
    if (error && !(error instanceof DrillError)) throw error;
    return seen as Failure;
  }

  /** A service without `ready` may still be starting. If the port never opens, the probe says so. */
  private async waitForPort(url: URL): Promise<void> {
    const patienceMs = Math.max(...this.services.map(({ unwatchedMs }) => unwatchedMs));
    if (patienceMs <= 0 || this.seenPorts.has(portOf(url))) return;
    this.seenPorts.add(portOf(url));
    await waitUntilClear(patienceMs, this.run.signal, () => obstacleAtPort(this.around.gateway, url));
  }

  private failureOfProbes(): Failure | null {
    const failure = failureOf([...this.outcomes.values()]);
    return failure?.code === "check-failed" ? { ...failure, hint: FAILED_HINT } : failure;
  }

  private async probe(spec: CheckSpec): Promise<CheckOutcome> {
    const sinceMs = performance.now();
    const request = requestFor(spec, this.request.drill);
    if (spec.type === "http") request.examine = ({ signal }) => this.http.examine(spec, signal);
    const outcome = await runCheck(this.run, this.copy, request);
    const { result } = outcome;
    if (result.status !== "passed" && result.message) result.message += this.around.gate.complaintSince(sinceMs);
    if (spec.type === "http") result.database = null;
    return outcome;
  }
}
