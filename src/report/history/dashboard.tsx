import type { JSX } from "preact";
import { groupBy } from "../../core/group-by.ts";
import { count, formatDuration } from "../../core/units.ts";
import { Blocks, CellView } from "../html/blocks.tsx";
import { renderPage } from "../html/page.tsx";
import { VERDICTS } from "../sections/verdict.ts";
import { joined, listOf } from "../words.ts";
import { CHART_STYLES, Chart } from "./chart.tsx";
import { changeCell, concernsOf, factBlocks, troubleBlocks } from "./describe.ts";
import { fleetBlocks, fleetSummary, STATE_LABELS, scopeOfProof } from "./fleet.ts";
import type { PastRun } from "./runs.ts";
import { mirrorNamesOf, type Standing } from "./standing.ts";
import type { DrillHistory } from "./trend.ts";
import { pastLossBlocks, windowBlocks } from "./windows.ts";

const STYLES = `${CHART_STYLES}
.phases { display: grid; grid-template-columns: repeat(auto-fill, minmax(13rem, 1fr)); gap: 1rem 1.5rem; margin: 1.25rem 0 }
.phases svg { height: 3.5rem }
.phases figcaption { display: flex; justify-content: space-between; gap: .5rem }
@media screen { main { max-width: 74rem } }
h2 > span { margin-left: .6rem; font-size: .9rem }
section > figure:not(.window) { margin-top: 1.25rem }
`;

interface DashboardContents {
  subtitle: string;
  /** How many reports it had to leave out. */
  unreadable: number;
  /** Of every kind, also those that set no state or trend. */
  reports?: readonly PastRun[];
}

/** One self-contained page over all drills, worst first. */
export function renderDashboard(
  standings: readonly Standing[],
  histories: readonly DrillHistory[],
  { subtitle, unreadable, reports = [] }: DashboardContents,
): string {
  const { headline, tone, lines } = fleetSummary(standings);
  const scope = scopeOfProof(standings);
  const watched = histories.filter((history) => concernsOf(history).length > 0).map(({ drill }) => drill);
  const byName = new Map(histories.map((history) => [history.drill, history]));
  const troubles = groupBy(
    reports.filter(({ verdict }) => verdict !== "passed"),
    ({ drill }) => [drill],
  );
  const names = new Set([...standings.map(({ drill }) => drill), ...troubles.keys()]);
  const standingByName = new Map(standings.map((standing) => [standing.drill, standing]));
  return renderPage(
    "Restore drills",
    <>
      <header>
        <p class="kind">Restore drills</p>
        <h1>What is proven</h1>
        <p class="muted">{subtitle}</p>
      </header>
      <div class={`verdict ${tone === "good" && lines.length + watched.length + unreadable > 0 ? "warn" : tone}`}>
        <strong>{headline}</strong>
        {lines.map((line) => (
          <p>{line}</p>
        ))}
        {scope && <p>{scope}</p>}
        {watched.length > 0 && <p>Slowing down: {listOf(watched)}.</p>}
        {unreadable > 0 && <p>Left out, since they could not be read: {count(unreadable, "report")}.</p>}
      </div>
      <Blocks blocks={fleetBlocks(standings, { withWindows: false })} />
      {[...names].map((drill) => {
        const [history, standing] = [byName.get(drill), standingByName.get(drill)];
        const windows = standing ? windowBlocks(standing.windows, mirrorNamesOf(standing)) : [];
        if (!history && !troubles.has(drill) && windows.length === 0) return null;
        // A proved window must not make a failed drill look green.
        const state = standing && standing.state !== "proven" && STATE_LABELS[standing.state];
        return (
          <section>
            <h2>
              {drill}
              {state && <span class={state.tone}>{` ${state.label}`}</span>}
            </h2>
            <Blocks blocks={[...windows, ...pastLossBlocks(history?.runs ?? [], standing?.windows ?? [])]} />
            {history && standing && <DrillView history={history} standing={standing} />}
            <Blocks blocks={troubleBlocks(troubles.get(drill) ?? [])} />
          </section>
        );
      })}
    </>,
    STYLES,
  );
}

function DrillView({ history, standing }: { history: DrillHistory; standing: Standing }): JSX.Element {
  const { drill, runs, last, timed, trends, forecast } = history;
  const timeOf = ({ startedAt }: { startedAt: string }): number => Date.parse(startedAt);
  const span: [number, number] = [timeOf(runs[0] ?? last), timeOf(last)];
  const limitMs = timed.at(-1)?.rtoLimitMs;
  const breach =
    forecast.status === "breaks" && limitMs
      ? { x: Math.max(span[1], Date.parse(forecast.date)), y: limitMs }
      : undefined;
  const marks = runs
    .filter(({ verdict }) => verdict !== "passed")
    .map((run) => ({ x: timeOf(run), tone: VERDICTS[run.verdict].tone }));
  // A chart of one point says no more than the figure above it.
  const drawn = trends.filter(({ points }) => points.length > 1);
  const legend = [breach && "the dashed line is a forecast", marks.length > 0 && "ticks are runs that did not pass"];
  return (
    <>
      <Blocks blocks={factBlocks(history, standing)} />
      {timed.length > 1 && (
        <figure>
          <figcaption>
            <b>RTO</b> <span class="muted">{joined(["measured plus declared", ...legend], "; ")}</span>
          </figcaption>
          <Chart
            label={`RTO of ${drill} over time`}
            span={[span[0], breach?.x ?? span[1]]}
            points={timed.map((run) => ({ x: timeOf(run), y: run.totalMs ?? 0 }))}
            limitMs={limitMs}
            forecast={breach}
            marks={marks}
          />
        </figure>
      )}
      <div class="phases">
        {drawn.map((trend) => (
          <figure class={trend.name}>
            <figcaption>
              <span>
                {trend.name} <b>{formatDuration(trend.latestMs)}</b>
              </span>
              <CellView cell={changeCell(trend)} />
            </figcaption>
            <Chart label={`${trend.name} over time`} span={span} points={trend.points} />
          </figure>
        ))}
      </div>
    </>
  );
}
