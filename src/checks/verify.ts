import { applicable } from "../result/assumptions.ts";
import type { CheckResult } from "../result/check.ts";
import type { Assumption, Failure, Outbound } from "../result/report.ts";
import type { Run } from "../result/run.ts";
import type { CheckSpec } from "../spec/checks.ts";
import type { DrillSpec } from "../spec/drill.ts";
import { type Answer, attempt, type Question } from "./attempt.ts";
import type { Subject } from "./check.ts";
import { checkIntegrity, type DatabaseCoverage } from "./integrity/integrity.ts";
import { reapply } from "./kinds/erased.ts";
import { kindOf } from "./kinds.ts";
import { countQueue, describeQueue } from "./queues.ts";
import { askTogether } from "./together.ts";
import { failureOf } from "./verdict.ts";

export type { Subject };

export interface Verification {
  /** The declared checks in their order, then the built-in ones. */
  checks: CheckResult[];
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
export async function verify(run: Run, drill: DrillSpec, subject: Subject): Promise<Verification> {
  const declared = drill.checks.map((spec) => questionFor(spec, drill));
  const queues = drill.outbound.queues.map((spec) => {
    const identity = { type: "queue", severity: "error", database: spec.database ?? drill.database } as const;
    return { spec, question: { ...spec, ...identity, ask: (context) => countQueue(spec, context) } as Question };
  });
  const erasures = await repeatErasures(run, drill, subject);
  const integrity = await checkIntegrity(run, drill, subject);

  const answers = new Map<Question, Answer>();
  const record = (question: Question, answer: Answer): void => {
    answers.set(question, answer);
    if (question.type === "queue") return;
    Object.assign(answer.result.counts, erasures.get(question.name)?.result.counts);
    run.emit({ type: "check-ended", result: answer.result });
    const done = declared.filter((each) => answers.has(each)).length;
    run.emit({ type: "progress", phase: "verify", unit: "items", done, total: declared.length });
  };
  for (const question of declared) {
    const erasure = erasures.get(question.name);
    if (erasure?.result.status === "error") record(question, erasure);
  }
  const readers = declared.filter((question) => question.type !== "command" && !answers.has(question));
  await askTogether(run, subject, [...readers, ...queues.map(({ question }) => question)], record);
  // Commands may write, so they come last and one at a time.
  for (const question of declared.filter(({ type }) => type === "command")) {
    record(question, await attempt(run, subject, question));
  }

  const uncounted = queues.flatMap(({ question }) => answers.get(question) ?? []).filter(isError);
  const all = [...declared.flatMap((question) => answers.get(question) ?? []), ...uncounted, ...integrity.answers];
  return {
    checks: all.map(({ result }) => result),
    assumptions: [...integrity.assumptions, ...assumptionsOf(drill, all)],
    databases: integrity.databases,
    queues: queues.map(({ spec, question }) =>
      describeQueue(spec, question.database, answers.get(question)?.result.counts ?? {}),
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

function questionFor(spec: CheckSpec, drill: DrillSpec): Question {
  return { ...spec, database: spec.database ?? drill.database, ask: (context) => kindOf(spec).examine(spec, context) };
}

/** Comes first, so that everything else examines the data as it would go into service. Answers are by check name. */
async function repeatErasures(run: Run, drill: DrillSpec, subject: Subject): Promise<Map<string, Answer>> {
  const answers = new Map<string, Answer>();
  for (const spec of drill.checks) {
    if (spec.type !== "erased" || !spec.reapply) continue;
    const question: Question = { ...questionFor(spec, drill), ask: (context) => reapply(spec, context) };
    const answer = await attempt(run, subject, question, { writable: true });
    const { message, durationMs } = answer.result;
    if (message) answer.result.message = `The erasures could not be repeated. ${message}`;
    run.emit({ type: "step", phase: "verify", name: `reapply ${spec.name}`, durationMs: durationMs ?? 0 });
    answers.set(spec.name, answer);
  }
  return answers;
}

function isError({ result }: Answer): boolean {
  return result.status === "error";
}

function assumptionsOf(drill: DrillSpec, answers: Answer[]): Assumption[] {
  const namesOf = (test: (result: CheckResult) => unknown): string =>
    answers.flatMap(({ result }) => (result.type !== "integrity" && test(result) ? `"${result.name}"` : [])).join(", ");
  const empty = namesOf(({ status, examined }) => status === "passed" && examined === 0);
  const deleted = namesOf(({ counts }) => counts.deletedAfterTarget);
  const texts = {
    "no-checks": drill.checks.length === 0 && "No checks are declared, so the application's own rules were not tested.",
    "empty-checks": empty && `These checks passed with no rows to examine, as allowEmpty permits: ${empty}.`,
    "media-deleted":
      deleted && `Objects deleted after the target would have to be undeleted in the bucket: ${deleted}.`,
  };
  return applicable(texts);
}
