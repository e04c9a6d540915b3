import type { PhaseName } from "../../core/phases.ts";
import type { Micros } from "../../core/time.ts";
import { formatDuration } from "../../core/units.ts";
import { OUTCOME_CELLS } from "../../report/sections/game-day.ts";
import { type GameDayStep, stepsThatEnded } from "../../result/game-day.ts";
import type { Report } from "../../result/report.ts";
import type { FollowUpAction } from "./account.ts";
import { instantOf, startOf } from "./machine-events.ts";
import type { Milestones } from "./measures.ts";
import type { Milestone } from "./vocabulary.ts";

const IN_ORDER: Milestone[] = ["start", "detected", "decision", "recovered"];
/** A milestone that people date further than this from a game day is of some other incident. */
const NEAR_MICROS = 3600e6;

export interface GameDayEvent {
  at: Micros;
  label: string;
  what: string;
}

/**
 * The milestones that the last game day timed and `given` lacks. None if a real recovery is among the reports, or if
 * those given do not fit it. `reports` are in order of time.
 */
export function timedMilestones(given: Milestones, reports: readonly Report[]): Partial<Milestones> {
  const report = reports.findLast(({ gameDay }) => gameDay);
  if (!report || reports.some(({ kind }) => kind !== "drill" && kind !== "tabletop")) return {};
  const [detect, decide, cutover] = [spanOf(report, "detect"), spanOf(report, "decide"), spanOf(report, "cutover")];
  // Talking through the decision would make the whole incident look shorter than it is.
  const isWhole = !report.failure && (decide !== null || (detect === null && given.start === null));
  const timed = {
    start: detect?.from,
    detected: detect?.to,
    decision: decide?.to,
    recovered: isWhole ? cutover?.to : undefined,
  };
  const merged = IN_ORDER.flatMap((name) => given[name] ?? timed[name] ?? []);
  const end = instantOf(report, Math.max(0, ...(report.gameDay?.steps ?? []).map(endMsOf)));
  const fits = merged.every(
    (at, n) => at >= (merged[n - 1] ?? startOf(report) - NEAR_MICROS) && at <= end + NEAR_MICROS,
  );
  const added = IN_ORDER.filter((name) => fits && given[name] === null && timed[name] !== undefined);
  return Object.fromEntries(added.map((name) => [name, timed[name]]));
}

/** Null unless people did every step of the phase. */
function spanOf(report: Report, phase: PhaseName): { from: Micros; to: Micros } | null {
  const steps = report.gameDay?.steps.filter((step) => step.phase === phase) ?? [];
  const [first, last] = [steps[0], steps.at(-1)];
  if (!first || !last || steps.some(({ outcome }) => outcome !== "done")) return null;
  return { from: instantOf(report, first.startMs ?? 0), to: instantOf(report, endMsOf(last)) };
}

function endMsOf({ startMs, durationMs }: GameDayStep): number {
  return (startMs ?? 0) + (durationMs ?? 0);
}

/** What people typed during `run --attended`: their notes, and how each step ended. */
export function gameDayEvents(report: Report): GameDayEvent[] {
  const { steps = [], notes = [] } = report.gameDay ?? {};
  return [
    ...notes.map(({ atMs, kind, text, step }) => ({
      at: instantOf(report, atMs),
      label: kind === "todo" ? "to do" : "note",
      what: step === null ? text : `${text} (at "${steps[step]?.title}")`,
    })),
    ...steps.flatMap(({ title, outcome, startMs, durationMs }) => {
      if (startMs === null || durationMs === null) return [];
      const what = outcome === "done" || outcome === "failed" ? `${title}, after ${formatDuration(durationMs)}` : title;
      const label = `step ${OUTCOME_CELLS[outcome].text}`;
      return { at: instantOf(report, startMs + durationMs), label, what };
    }),
  ];
}

/** People's own actions, and then those that their game days leave open. */
export function withGameDayActions(own: readonly FollowUpAction[], reports: readonly Report[]): FollowUpAction[] {
  // A report is sealed, so the way to give one of its actions an owner is to list the same action among the events.
  const keyOf = ({ what }: FollowUpAction): string => what.toLowerCase().replace(/[\s"'.]/g, "");
  const fromReports = new Map(reports.flatMap(actionsOf).map((action) => [keyOf(action), action]));
  for (const action of own) fromReports.delete(keyOf(action));
  return [...own, ...fromReports.values()];
}

function actionsOf({ gameDay }: Report): FollowUpAction[] {
  const forSteps = stepsThatEnded(gameDay, "failed", "skipped").map(({ outcome, title, owner }) => ({
    what: `${outcome === "failed" ? "Fix" : "Rehearse"} the step "${title}"`,
    owner,
    doneWhen: "A game day records the step as done",
    due: null,
  }));
  const todos = (gameDay?.notes ?? []).filter(({ kind }) => kind === "todo");
  return [...forSteps, ...todos.map(({ text }) => ({ what: text, owner: null, doneWhen: null, due: null }))];
}
