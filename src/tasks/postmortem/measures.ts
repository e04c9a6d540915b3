import { UsageError } from "../../core/errors.ts";
import { formatTime, type Micros, parseTime } from "../../core/time.ts";
import { count, formatDuration } from "../../core/units.ts";
import { errorBudgetOf } from "../../drill/report/error-budget.ts";
import { formatInstant, listOf } from "../../report/words.ts";
import type { ErrorBudget } from "../../result/error-budget.ts";
import type { Report } from "../../result/report.ts";
import type { IncidentAccount, PersonEvent } from "./account.ts";
import { startOf } from "./machine-events.ts";
import type { Milestone } from "./vocabulary.ts";

export type Milestones = Record<Milestone, Micros | null>;

export interface DataLost {
  /** Short enough for a headline. */
  amount: string;
  detail: string;
  basis: "measured" | "declared";
}

const NAMES = {
  start: "the start",
  detected: "the detection",
  decision: "the decision",
  recovered: "traffic coming back",
};

/**
 * The first start and detection, the last return of traffic, and the last decision before any restore began.
 * If people give no start, it is the commit that `bisect` blamed. `reports` are in order of time.
 */
export function findMilestones(events: readonly PersonEvent[], reports: readonly Report[]): Milestones {
  const inOrder = events.toSorted((a, b) => a.at - b.at);
  const all = (milestone: Milestone): PersonEvent[] => inOrder.filter((event) => event.milestone === milestone);
  const [start, detected, recovered] = [all("start")[0], all("detected")[0], all("recovered").at(-1)];
  refuseDisorder([start, detected, recovered].filter((event) => event !== undefined));

  const decisions = all("decision").filter(
    ({ at }) => at >= ((detected ?? start)?.at ?? at) && at <= (recovered?.at ?? at),
  );
  const recovery = reports.find(({ kind }) => kind === "restore");
  const decision = decisions.findLast(({ at }) => !recovery || at <= startOf(recovery)) ?? decisions[0];
  const firstKnown = (detected ?? decision ?? recovered)?.at ?? Number.POSITIVE_INFINITY;
  const blamed = reports
    .flatMap(({ culprit }) => (culprit ? parseTime(culprit.committedAt) : []))
    .sort((a, b) => a - b);
  return {
    start: start?.at ?? blamed.find((at) => at <= firstKnown) ?? null,
    detected: detected?.at ?? null,
    decision: decision?.at ?? null,
    recovered: recovered?.at ?? null,
  };
}

/** A negative time to detect is a mistake in a zone or a date, never a finding. */
function refuseDisorder(milestones: readonly PersonEvent[]): void {
  const tell = ({ milestone, at }: PersonEvent): string =>
    `${NAMES[milestone ?? "start"]} at ${formatInstant(formatTime(at))}`;
  milestones.forEach((event, index) => {
    const earlier = milestones[index - 1];
    if (earlier && event.at < earlier.at) {
      throw new UsageError(
        `${event.where}: ${tell(event)} is before ${tell(earlier)} (${earlier.where}); check their dates and zones`,
      );
    }
  });
}

export function between(from: Micros | null, to: Micros | null): number | null {
  return from === null || to === null ? null : Math.round((to - from) / 1000);
}

/** Only the last salvage or restore that came through counts: a drill's copy was thrown away. */
export function measureDataLost(reports: readonly Report[], start: Micros | null): DataLost | null {
  const last = reports.findLast(({ kind, failure }) => (kind === "restore" || kind === "salvage") && !failure);
  if (last?.salvage) {
    const { restorable, conflicts, tables } = last.salvage;
    const refused = tables.filter((table) => table.refused !== null).map(({ table }) => table);
    const untouched = refused.length > 0 ? `; not counting ${listOf(refused)}, which it left alone` : "";
    const detail = `left in conflict by the salvage, whose patch repairs ${count(restorable, "row")}${untouched}`;
    return { amount: count(conflicts, "row"), detail, basis: "measured" };
  }
  return last ? lostByRestore(last, start) : null;
}

/** A restore to `latest` lacks only what never reached the archive; an earlier one drops what did. */
function lostByRestore({ target, recovery, rpo }: Report, start: Micros | null): DataLost | null {
  const [kept = null, archived = null] = [recovery?.lastCommitAt, rpo.newestRecordAt].map((at) =>
    at ? parseTime(at) : null,
  );
  const [ms, span] =
    target.requested.toLowerCase() === "latest"
      ? [between(archived, start), "the newest archived record to the incident's start"]
      : [between(kept, archived), "the last restored commit to the newest archived record"];
  // If writes went on after the start, nothing here tells how many of them missed the archive.
  return ms === null || ms < 0
    ? null
    : { amount: formatDuration(ms), detail: `of writes, from ${span}`, basis: "measured" };
}

/** The SLO is the one that the newest report was judged by. */
export function spentBudget(
  reports: readonly Report[],
  outageMs: number | null,
  { affected }: IncidentAccount,
): ErrorBudget | null {
  const budget = reports.findLast(({ errorBudget }) => errorBudget)?.errorBudget;
  if (!budget) return null;
  const { target, windowMs, requests, policy } = budget;
  const slo = { target, window: windowMs, rate: requests?.perSecond, policy };
  return errorBudgetOf({ slo }, outageMs === null ? null : (outageMs * (affected ?? 100)) / 100);
}
