import { formatTime, type Micros, timeOrNull } from "../../core/time.ts";
import type { ErrorBudget } from "../../result/error-budget.ts";
import type { Report } from "../../result/report.ts";
import type { FollowUpAction, IncidentAccount } from "./account.ts";
import { gameDayEvents, timedMilestones, withGameDayActions } from "./game-day.ts";
import { machineEvents, startOf } from "./machine-events.ts";
import { between, type DataLost, findMilestones, measureDataLost, spentBudget } from "./measures.ts";
import type { Milestone } from "./vocabulary.ts";

export interface TimelineEntry {
  at: string;
  /** Negative before the start; null when the start is unknown. */
  sinceStartMs: number | null;
  source: "people" | "pgrehearse";
  label: string | null;
  what: string | null;
  who: string | null;
  /** The time as a person wrote it. */
  written: string | null;
}

/** Null and empty mean unknown: nothing is filled in by guessing. */
export interface Postmortem extends Pick<IncidentAccount, "summary" | "impact" | "rootCause" | "affected"> {
  schemaVersion: 1;
  title: string;
  milestones: Record<Milestone, string | null>;
  /** Those that a game day timed, where the events gave none. */
  timedMilestones: Milestone[];
  detectMs: number | null;
  decideMs: number | null;
  recoverMs: number | null;
  outageMs: number | null;
  dataLost: DataLost[];
  errorBudget: ErrorBudget | null;
  amplifiers: string[];
  actions: (FollowUpAction & { flags: string[] })[];
  timeline: TimelineEntry[];
  reports: Pick<Report, "runId" | "drill" | "kind" | "verdict" | "culprit">[];
}

/** Words that fill the owner's column without naming anyone. */
const NOBODY =
  /^((the|whole|our) )*(team|all|everyone|everybody|someone|somebody|anyone|nobody|none|we|us|unassigned)$/i;
/** Words that fill the result's column without giving anything to check. */
const NO_RESULT = /^((it('s| is) )?(done|fixed|better|improved|completed?|finished)|ok|yes|no|none|asap)\.?$/i;

export function buildPostmortem(account: IncidentAccount, given: readonly Report[]): Postmortem {
  const distinct = new Map(given.map((report) => [`${report.runId} ${report.target.requested}`, report]));
  const reports = [...distinct.values()].sort((a, b) => startOf(a) - startOf(b));
  const written = findMilestones(account.events, reports);
  const timed = timedMilestones(written, reports);
  const { start, detected, decision, recovered } = { ...written, ...timed };
  const measuredLoss = measureDataLost(reports, start);
  const outageMs = between(start, recovered);
  return {
    schemaVersion: 1,
    title: account.title[0] ?? [...new Set(reports.map(({ drill }) => drill))].join(", "),
    summary: account.summary,
    impact: account.impact,
    affected: account.affected,
    milestones: {
      start: timeOrNull(start),
      detected: timeOrNull(detected),
      decision: timeOrNull(decision),
      recovered: timeOrNull(recovered),
    },
    timedMilestones: Object.keys(timed) as Milestone[],
    detectMs: between(start, detected),
    decideMs: between(detected, decision),
    recoverMs: between(decision, recovered),
    outageMs,
    dataLost: [
      ...account.dataLost.map((amount): DataLost => ({ amount, detail: "", basis: "declared" })),
      ...(measuredLoss ? [measuredLoss] : []),
    ],
    errorBudget: spentBudget(reports, outageMs, account),
    rootCause: account.rootCause,
    amplifiers: account.amplifier,
    actions: withGameDayActions(account.actions, reports).map((action) => ({ ...action, flags: flagsOf(action) })),
    timeline: mergeTimelines(account, reports, start),
    reports: reports.map(({ runId, drill, kind, verdict, culprit }) => ({ runId, drill, kind, verdict, culprit })),
  };
}

function flagsOf({ owner, doneWhen, what }: FollowUpAction): string[] {
  const checkable = doneWhen !== null && !NO_RESULT.test(doneWhen) && doneWhen !== what;
  return [...(owner === null || NOBODY.test(owner) ? ["no owner"] : []), ...(checkable ? [] : ["no checkable result"])];
}

function mergeTimelines(
  { events }: IncidentAccount,
  reports: readonly Report[],
  start: Micros | null,
): TimelineEntry[] {
  const byMachine = { source: "pgrehearse", label: null, who: null, written: null } as const;
  const entries = [
    ...events.map(({ at, label, what, who, written }) => ({
      at,
      source: "people" as const,
      label,
      what,
      who,
      written,
    })),
    ...reports
      .flatMap(gameDayEvents)
      .map((event) => ({ ...event, source: "people" as const, who: null, written: null })),
    ...reports.flatMap(machineEvents).map(({ at, what }) => ({ at, ...byMachine, what })),
  ];
  return entries
    .sort((a, b) => a.at - b.at)
    .map(({ at, ...rest }) => ({ at: formatTime(at), sinceStartMs: between(start, at), ...rest }));
}
