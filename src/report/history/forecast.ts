import { groupBy } from "../../core/group-by.ts";
import type { PastRun } from "./runs.ts";
import { type DataPoint, fitLine, median } from "./statistics.ts";

const DAY_MS = 86_400_000;
export const MIN_DAYS = 8;
const WINDOW_MS = 120 * DAY_MS;
/** A line is not carried further than this many times the span it was fitted on. */
const REACH = 6;

export type Forecast =
  | { status: "no-objective" | "already-over" }
  | { status: "too-few-runs" | "no-growth"; days: number }
  | {
      status: "holds" | "breaks";
      /** Days with a run that the line was fitted on. */
      days: number;
      growthMsPerDay: number;
      /** When the line meets the objective; for `holds`, how far it was followed. */
      date: string;
      /** From the slope's confidence interval; null where that lies beyond the line's reach. */
      earliest: string | null;
      latest: string | null;
    };

/** When growth will carry the recovery over its objective. `runs` are comparable, complete and oldest first. */
export function forecast(runs: readonly PastRun[]): Forecast {
  const last = runs.at(-1);
  if (!last) return { status: "too-few-runs", days: 0 };
  if (last.rtoLimitMs === null) return { status: "no-objective" };
  if ((last.totalMs ?? 0) > last.rtoLimitMs) return { status: "already-over" };
  const now = Date.parse(last.startedAt);
  const points = dailyPoints(runs.filter(({ startedAt }) => Date.parse(startedAt) >= now - WINDOW_MS));
  // A drill that runs monthly has too few days in the window, but its last year says as much.
  const fitted = points.length >= MIN_DAYS ? points : dailyPoints(runs).slice(-2 * MIN_DAYS);
  const days = fitted.length;
  if (days < MIN_DAYS) return { status: "too-few-runs", days };

  const { slope, low, high, centre } = fitLine(fitted);
  if (low <= 0) return { status: "no-growth", days };
  // Only what was measured grows. The declared phases are today's, and take their share of the objective.
  const roomMs = last.rtoLimitMs - ((last.totalMs ?? 0) - (last.measuredMs ?? 0)) - centre.y;
  const reach = now + REACH * (now - (fitted[0]?.x ?? now));
  const crossing = (perMs: number): string | null => {
    const at = Math.max(now, centre.x + roomMs / perMs);
    return at <= reach ? dateOf(at) : null;
  };
  const date = crossing(slope);
  return {
    status: date ? "breaks" : "holds",
    days,
    growthMsPerDay: Math.round(slope * DAY_MS),
    date: date ?? dateOf(reach),
    earliest: crossing(high),
    latest: crossing(low),
  };
}

/** One point a day, so that a busy afternoon of reruns weighs no more than any other day. */
function dailyPoints(runs: readonly PastRun[]): DataPoint[] {
  return [...groupBy(runs, ({ startedAt }) => [startedAt.slice(0, 10)]).values()].map((day) => ({
    x: median(day.map(({ startedAt }) => Date.parse(startedAt))),
    y: median(day.map(({ measuredMs }) => measuredMs ?? 0)),
  }));
}

function dateOf(ms: number): string {
  return new Date(ms).toISOString().slice(0, 10);
}
