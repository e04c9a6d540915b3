import { applicable } from "../result/assumptions.ts";
import type { CheckResult } from "../result/check.ts";
import type { Assumption, Failure, Outbound } from "../result/report.ts";
import type { Run } from "../result/run.ts";
import type { IsolationProof } from "../sandbox/sandbox.ts";
import type { CheckSpec } from "../spec/checks.ts";
import type { DrillSpec } from "../spec/drill.ts";
import { announce, type CheckedCopy } from "./check.ts";
import { checkIntegrity, type DatabaseCoverage } from "./integrity/integrity.ts";
import { reapply } from "./kinds/erased.ts";
import { describeQueue, queueRequest } from "./kinds/queue.ts";
import { kindOf } from "./kinds/registry.ts";
import { failureOf } from "./run/failure.ts";
import { type CheckOutcome, type CheckRequest, runCheck } from "./run/one.ts";
import { runTogether } from "./run/together.ts";

export interface Verification {
  /** The declared checks in their order, then the built-in ones. */
  checks: CheckResult[];
  /** The names of those that a real recovery skipped, since their store is not there. */
  excused: string[];
  /** By name, the proof of each passed command's own sandbox. */
  commandSandboxes: Map<string, IsolationProof>;
  assumptions: Assumption[];
  databases: DatabaseCoverage;
  /** One entry for each of the drill's `outbound.queues`. */
  queues: Outbound[];
  /** `integrity-failed`, `check-failed`, or a fault of this machine such as `store-unavailable`. */
  failure: Failure | null;
  /** Whether it changed data that must now be made durable, as repeating erasures does. */
  wrote: boolean;
  /** The copy is paused, and some check could not be answered for that reason. Ask again on a promoted fork. */
  needsPromotion: boolean;
}

/** Runs the built-in and the declared checks. Callers that want fewer pass a drill with fewer. */
export async function verify(run: Run, drill: DrillSpec, copy: CheckedCopy): Promise<Verification> {
  const declared = drill.checks.map((spec) => requestFor(spec, drill));
  const queues = drill.outbound.queues.map((spec) => ({ spec, request: queueRequest(spec, drill) }));
  const erasures = await repeatErasures(run, drill, copy);
  const integrity = await checkIntegrity(run, drill, copy);

  const outcomes = new Map<CheckRequest, CheckOutcome>();
  const record = (request: CheckRequest, found: CheckOutcome): void => {
    const outcome = drill.skipsAbsentStores ? skippedIfStoreAbsent(found) : found;
    if (outcome.lacksStore) run.emit({ type: "note", level: "warn", text: aboutLackingStore(outcome).text });
    outcomes.set(request, outcome);
    if (request.type === "queue") return;
    Object.assign(outcome.result.counts, erasures.get(request.name)?.result.counts);
    announce(run, outcome.result);
    const done = declared.filter((each) => outcomes.has(each)).length;
    run.emit({ type: "progress", phase: "verify", unit: "items", done, total: declared.length });
  };
  for (const request of declared) {
    const erasure = erasures.get(request.name);
    if (erasure?.result.status === "error") record(request, erasure);
  }
  const readers = declared.filter((request) => request.type !== "command" && !outcomes.has(request));
  const counted = { ...copy, rowCounts: integrity.rowCounts };
  await runTogether(run, counted, [...readers, ...queues.map(({ request }) => request)], record);
  // Commands may write, so they come last and one at a time.
  for (const request of declared.filter(({ type }) => type === "command")) {
    record(request, await runCheck(run, copy, request));
  }

  const judgedQueues = queues.flatMap(({ spec, request }) => {
    const outcome = outcomes.get(request);
    return outcome && (isError(outcome) || spec.maxPending !== undefined) ? [outcome] : [];
  });
  const all = [...declared.flatMap((request) => outcomes.get(request) ?? []), ...judgedQueues, ...integrity.outcomes];
  const lackingStores = all.filter(({ lacksStore }) => lacksStore);
  return {
    checks: all.map(({ result }) => result),
    excused: lackingStores.map(({ result }) => result.name),
    commandSandboxes: new Map(all.flatMap(({ result, isolation }) => (isolation ? [[result.name, isolation]] : []))),
    assumptions: [
      ...lackingStores.map(aboutLackingStore),
      ...integrity.assumptions,
      ...assumptionsOf(
        drill,
        all.filter(({ lacksStore }) => !lacksStore),
      ),
    ],
    databases: integrity.databases,
    queues: queues.map(({ spec, request }) =>
      describeQueue(spec, request.database, outcomes.get(request)?.result.counts ?? {}),
    ),
    failure: failureOf(all),
    wrote: [...erasures.values()].some((erasure) => !isError(erasure)),
    needsPromotion: all.some(({ needsPromotion }) => needsPromotion),
  };
}

/** Reads the files that checks depend on, so that a bad one is a UsageError before anything is restored. */
export async function validateChecks(drill: DrillSpec): Promise<void> {
  for (const spec of drill.checks) await kindOf(spec).validate?.(spec);
}

export function requestFor(spec: CheckSpec, drill: DrillSpec): CheckRequest {
  return {
    ...spec,
    database: spec.database ?? drill.database,
    examine: (context) =>
      kindOf(spec).examine(spec, { ...context, queueTables: drill.outbound.queues.map(({ table }) => table) }),
  };
}

/** Comes first, so that everything else examines the data as it would go into service. Outcomes are by check name. */
async function repeatErasures(run: Run, drill: DrillSpec, copy: CheckedCopy): Promise<Map<string, CheckOutcome>> {
  const outcomes = new Map<string, CheckOutcome>();
  for (const spec of drill.checks) {
    if (spec.type !== "erased" || !spec.reapply) continue;
    const request: CheckRequest = { ...requestFor(spec, drill), examine: (context) => reapply(spec, context) };
    const outcome = await runCheck(run, copy, request, { writable: true });
    const { message, durationMs } = outcome.result;
    if (message) outcome.result.message = `The erasures could not be repeated. ${message}`;
    run.emit({ type: "step", phase: "verify", name: `reapply ${spec.name}`, durationMs: durationMs ?? 0 });
    outcomes.set(spec.name, outcome);
  }
  return outcomes;
}

function aboutLackingStore({ result }: CheckOutcome): Assumption {
  return { id: "check-skipped", text: `The check "${result.name}" is skipped. ${result.message}` };
}

function isError({ result }: CheckOutcome): boolean {
  return result.status === "error";
}

function assumptionsOf(drill: DrillSpec, outcomes: CheckOutcome[]): Assumption[] {
  const namesOf = (test: (result: CheckResult) => unknown): string =>
    outcomes
      .flatMap(({ result }) => (result.type !== "integrity" && test(result) ? `"${result.name}"` : []))
      .join(", ");
  const empty = namesOf(({ status, examined }) => status === "passed" && examined === 0);
  const deleted = namesOf(({ counts }) => counts.deletedAfterTarget);
  const unbased = namesOf(({ type, status }) => type === "drift" && status === "skipped");
  return applicable({
    "drift-skipped": unbased && `There was no earlier pass for ${unbased} to compare with.`,
    "no-checks":
      drill.checks.length === 0 && "The drill file has no checks, so the application's own rules were not tested.",
    "empty-checks": empty && `These checks passed with no rows to examine, as allowEmpty permits: ${empty}.`,
    "media-deleted":
      deleted && `Objects deleted after the target would have to be undeleted in the bucket: ${deleted}.`,
  });
}

/**
 * On a new host, a store that is not there yet says nothing about the database. A mount point that is still empty looks
 * the same as a store that lost every object, so that is skipped too, and said.
 */
function skippedIfStoreAbsent(outcome: CheckOutcome): CheckOutcome {
  const { result, fault } = outcome;
  const isUnreachable = fault?.code === "store-unavailable" || fault?.code === "source-unavailable";
  const { objects, missing } = result.counts;
  const isEmpty =
    result.type === "media" && objects === 0 && missing === result.violations && result.status === "failed";
  if (!isUnreachable && !isEmpty) return outcome;
  const message = isEmpty ? "Its store holds no object: it is not mounted yet, or all are lost." : result.message;
  const unknown = { examined: null, violations: null, samples: [], counts: {} };
  return { result: { ...result, ...unknown, status: "skipped", message }, lacksStore: true };
}
