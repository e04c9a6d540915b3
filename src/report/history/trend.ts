import { groupBy } from "../../core/group-by.ts";
import { PHASES } from "../../core/phases.ts";
import type { Verdict } from "../../result/report.ts";
import { type Forecast, forecast } from "./forecast.ts";
import type { RunOutcome } from "./run-outcome.ts";
import { type PastRun, wasOnlyInterrupted } from "./runs.ts";
import { type KnownState, type Standing, speakerOf, standingOf, worstFirst } from "./standing.ts";
import { type DataPoint, median, spread } from "./statistics.ts";

const BASELINE_RUNS = 20;
const MIN_BASELINE_RUNS = 5;
/** A regression is all of: beyond the usual scatter, a quarter slower, and slower by a time that anyone would notice. */
const REGRESSION = { deviations: 3, share: 0.25, ms: 1000 };

export interface Trend {
  /** A phase, or `recovery` for the measured wall clock of the whole. */
  name: string;
  latestMs: number;
  /** The median of the runs before the latest. */
  usualMs: number | null;
  /** The latest against the usual, where 0.1 is a tenth slower. Null if the runs are too few or too short to tell. */
  change: number | null;
  regressed: boolean;
  points: DataPoint[];
}

export interface DrillHistory {
  drill: string;
  /** Oldest first. A run of several targets counts once, as its worst. */
  runs: PastRun[];
  /** The same with all their targets, newest first, without those that were only interrupted. */
  outcomes: RunOutcome[];
  last: PastRun;
  verdicts: Partial<Record<Verdict, number>>;
  lastPassedAt: string | null;
  /** The runs behind the trends: complete recoveries, to the kind of target that the drill usually has. */
  timed: PastRun[];
  trends: Trend[];
  forecast: Forecast;
}

/** Tabletops, restores, looks around and the like are evidence, but they are not rehearsals and set no trend. */
export function analyse(reports: readonly PastRun[]): DrillHistory[] {
  const drills = reports.filter(({ kind, asWritten }) => kind === "drill" && asWritten !== false);
  drills.sort((a, b) => Number(a.startedAt > b.startedAt) - Number(a.startedAt < b.startedAt));
  return [...groupBy(drills, ({ drill }) => [drill])]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([drill, own]) => analyseDrill(drill, own));
}

function analyseDrill(drill: string, reports: PastRun[]): DrillHistory {
  const grouped = [...groupBy(reports, ({ runId, startedAt }) => [runId + startedAt]).values()];
  const runs = grouped.map(speakerOf);
  const verdicts = [...groupBy(runs, ({ verdict }) => [verdict])].map(([verdict, { length }]) => [verdict, length]);
  const timed = comparable(runs);
  const trends = [
    ...trendOf("recovery", timed, ({ measuredMs }) => measuredMs),
    ...PHASES.flatMap((phase) => trendOf(phase, timed, ({ phases }) => phases[phase])),
  ];
  return {
    drill,
    runs,
    outcomes: grouped
      .filter((targets) => !wasOnlyInterrupted(targets))
      .map((targets) => ({ targets }))
      .reverse(),
    last: runs.at(-1) as PastRun,
    verdicts: Object.fromEntries(verdicts),
    lastPassedAt: runs.findLast(({ verdict }) => verdict === "passed")?.startedAt ?? null,
    timed,
    trends,
    forecast: forecast(timed),
  };
}

/** One run to `immediate` or `worst` among many to `latest`, or one of another cluster, is other work, not a change of pace. */
function comparable(runs: PastRun[]): PastRun[] {
  const all = runs.filter(({ failure, measuredMs }) => failure === null && measuredMs !== null);
  const complete = all.filter(({ systemId }) => !systemId || systemId === (all.at(-1)?.systemId ?? systemId));
  const kindOf = ({ target }: PastRun): string =>
    /^\d/.test(target) ? "time" : target.toLowerCase().replace(/:.*/s, "");
  const recent = [...groupBy(complete.slice(-10).reverse(), (run) => [kindOf(run)])];
  const [usual] = recent.sort(([, a], [, b]) => b.length - a.length)[0] ?? [];
  return complete.filter((run) => kindOf(run) === usual);
}

function trendOf(name: string, runs: PastRun[], pick: (run: PastRun) => number | null | undefined): Trend[] {
  const points = runs.flatMap((run) => {
    const y = pick(run);
    return typeof y === "number" ? [{ x: Date.parse(run.startedAt), y }] : [];
  });
  const latestMs = points.at(-1)?.y;
  if (latestMs === undefined) return [];
  const before = points.slice(-1 - BASELINE_RUNS, -1).map(({ y }) => y);
  const usualMs = before.length > 0 ? median(before) : null;
  const hasBaseline = usualMs !== null && before.length >= MIN_BASELINE_RUNS;
  const change = hasBaseline && usualMs >= REGRESSION.ms ? latestMs / usualMs - 1 : null;
  const regressed =
    hasBaseline &&
    latestMs - usualMs > Math.max(REGRESSION.deviations * spread(before), REGRESSION.share * usualMs, REGRESSION.ms);
  return [{ name, latestMs, usualMs, change, regressed, points }];
}

/** Of every drill that has run or has a file. `states` are by name. */
export function standingsOf(
  histories: readonly DrillHistory[],
  now: number,
  states: ReadonlyMap<string, KnownState> = new Map(),
): Standing[] {
  const outcomes = new Map(histories.map(({ drill, outcomes }) => [drill, outcomes]));
  const names = [...new Set([...outcomes.keys(), ...states.keys()])];
  return worstFirst(names.map((name) => standingOf(name, outcomes.get(name) ?? [], { now, ...states.get(name) })));
}
