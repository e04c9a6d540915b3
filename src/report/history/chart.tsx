import { scaleLinear } from "d3-scale";
import type { JSX } from "preact";
import { groupBy } from "../../core/group-by.ts";
import { formatDuration } from "../../core/units.ts";
import type { Tone } from "../document.ts";
import type { DataPoint } from "./statistics.ts";

interface ChartProps {
  label: string;
  /** The times at its left and right edges. */
  span: [number, number];
  points: readonly DataPoint[];
  limitMs?: number | null;
  /** Where the line is forecast to go from its last point. */
  forecast?: DataPoint;
  /** Ticks under the line, for runs that did not pass. */
  marks?: { x: number; tone: Tone }[];
}

const WIDTH = 600;
const HEIGHT = 100;

/** Durations over time, from zero. Its labels are HTML, so they stay legible however the drawing is stretched. */
export function Chart({ label, span, points, limitMs = null, forecast, marks = [] }: ChartProps): JSX.Element {
  const highest = points.reduce((most, { y }) => Math.max(most, y), 0);
  // An objective far above the line would flatten it into the floor.
  const limit = limitMs !== null && (forecast || limitMs <= highest * 4) ? limitMs : null;
  const top = Math.max(highest, limit ?? 0) || 1;
  const x = scaleLinear(span, [0, WIDTH]);
  const y = scaleLinear([0, top], [HEIGHT, 0]);
  const trace = (line: readonly DataPoint[]): string =>
    `M${line.map((point) => `${x(point.x).toFixed(1)} ${y(point.y).toFixed(1)}`).join("L")}`;
  // Of the runs that share a column the slowest is drawn, which bounds the page's size and hides no spike.
  const drawn = [...groupBy(points, (point) => [Math.round(x(point.x))]).values()].map((column) =>
    column.reduce((slowest, point) => (point.y > slowest.y ? point : slowest)),
  );
  const last = drawn.slice(-1);
  return (
    <div class="chart">
      <span class="top">
        {formatDuration(top)}
        {limit === top && " objective"}
        {limit !== null && limit < top && `; the level line is the ${formatDuration(limit)} objective`}
      </span>
      <svg viewBox={`0 0 ${WIDTH} ${HEIGHT}`} preserveAspectRatio="none" role="img" aria-label={label}>
        {limit !== null && <path class="objective" d={`M0 ${y(limit).toFixed(1)}H${WIDTH}`} />}
        {drawn.length > 0 && <path class="line" d={trace(drawn)} />}
        {drawn.length > 0 && <path class="dot" d={`${trace(last)}h0`} />}
        {forecast && <path class="forecast" d={trace([...last, forecast])} />}
        {[...groupBy(marks, ({ tone }) => [tone])].map(([tone, own]) => (
          <path
            class={`mark ${tone}`}
            d={[...new Set(own.map((mark) => `M${Math.round(x(mark.x))} ${HEIGHT}v-7`))].join("")}
          />
        ))}
      </svg>
      <span class="dates">
        {labelsOf(span).map((text) => (
          <span>{text}</span>
        ))}
      </span>
    </div>
  );
}

export const CHART_STYLES = `
.chart { margin: .3rem 0; color: var(--muted); font-size: .78rem }
.chart svg { display: block; width: 100%; height: 11rem; overflow: visible; background: var(--panel) }
.chart path { fill: none; stroke: currentColor; stroke-width: 1.5; stroke-linejoin: round; vector-effect: non-scaling-stroke }
.chart .line, .chart .dot { stroke: var(--hue, var(--accent)) }
.chart .dot { stroke-width: 7; stroke-linecap: round }
.chart .objective { stroke: var(--ink); stroke-width: 1 }
.chart .forecast { stroke: var(--warn); stroke-dasharray: 5 4 }
.chart .mark { stroke-width: 3 }
.chart .dates { display: flex; justify-content: space-between }
`;

/** Dates, or times if both ends are of one day. */
function labelsOf(span: readonly number[]): string[] {
  const instants = span.map((ms) => new Date(ms).toISOString());
  const dates = instants.map((each) => each.slice(0, 10));
  return dates[0] === dates[1] ? instants.map((each) => `${each.slice(11, 16)} UTC`) : dates;
}
