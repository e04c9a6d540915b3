import type { JSX } from "preact";
import { formatDuration } from "../../core/units.ts";
import { type PathBlock, type TimelineBlock, type TimeSpan, totalOf, type WindowBlock } from "../document.ts";
import { formatInstant, formatShare } from "../words.ts";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
/** Round steps of time, which are not the round steps of a decimal scale. */
const TICK_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 15_000, 30_000],
  ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 2, 3, 6, 12, 24].map((hours) => hours * HOUR),
];
const MAX_TICKS = 5;

const percent = (ms: number, endMs: number): string => `${((ms / (endMs || 1)) * 100).toFixed(2)}%`;

export function TimelineChart({ rows, endMs }: TimelineBlock): JSX.Element {
  const place = ({ fromMs, toMs }: TimeSpan): string =>
    `left:${percent(fromMs, endMs)};width:${percent(toMs - fromMs, endMs)}`;
  const step =
    TICK_STEPS.find((ms) => ms * MAX_TICKS >= endMs) ?? Math.ceil(endMs / MAX_TICKS / (24 * HOUR)) * 24 * HOUR;
  const ticks = Array.from({ length: Math.ceil((endMs * 0.92) / step) }, (_, n) => n * step);
  return (
    <table class="timeline" style={`--tick:${percent(step, endMs)}`}>
      <thead>
        <tr>
          <th scope="col">Phase</th>
          <th scope="col">Basis</th>
          <th scope="col" class="number">
            Time
          </th>
          <td>
            <div class="axis" aria-hidden="true">
              {ticks.map((ms) => (
                <span style={`left:${percent(ms, endMs)}`}>{ms === 0 ? "0" : formatDuration(ms)}</span>
              ))}
            </div>
          </td>
        </tr>
      </thead>
      <tbody>
        {rows.map(({ name, basis, duration, span, critical, notes }) => (
          <tr class={basis === "untested" ? "muted" : undefined}>
            <th scope="row">{name}</th>
            <td>{basis}</td>
            <td class="number">{duration}</td>
            <td>
              {span && (
                <div
                  class="track"
                  role="img"
                  aria-label={`from ${formatDuration(span.fromMs)} to ${formatDuration(span.toMs)}`}
                >
                  <i class={`${name} pale`} style={place(span)} />
                  {critical && critical.toMs > critical.fromMs && (
                    <i class={`${name} ${basis}`} style={place(critical)} />
                  )}
                </div>
              )}
              {notes.map((note) => (
                <small>{note}</small>
              ))}
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function PathChart({ lanes }: PathBlock): JSX.Element {
  const endMs = Math.max(...lanes.map(({ parts, limitMs }) => Math.max(totalOf(parts), limitMs ?? 0)));
  return (
    <>
      {lanes.map(({ label, parts, limitMs }) => (
        <figure class="path">
          <figcaption>
            <span>
              {label} <b>{formatDuration(totalOf(parts))}</b>
            </span>
            {limitMs ? (
              <span class={totalOf(parts) > limitMs ? "bad" : "muted"}>
                {formatShare(totalOf(parts) / limitMs)} of the {formatDuration(limitMs)} objective
              </span>
            ) : null}
          </figcaption>
          <div class="lane" aria-hidden="true">
            {parts.map(({ name, basis, ms }) => (
              <i class={`${name} ${basis}`} style={`width:${percent(ms, endMs)}`} />
            ))}
            {limitMs !== null && (
              <b class={limitMs * 2 > endMs ? "limit late" : "limit"} style={`left:${percent(limitMs, endMs)}`}>
                <span>objective</span>
              </b>
            )}
          </div>
          <ul class="legend">
            {parts.map(({ name, basis, ms }) => (
              <li>
                <i class={`${name} ${basis}`} />
                {name} <b>{formatDuration(ms)}</b>
                {basis === "declared" && " declared"}
              </li>
            ))}
          </ul>
        </figure>
      ))}
    </>
  );
}

/** Each state has a pattern as well as a colour. */
export function WindowChart({ from, to, parts, legend }: WindowBlock): JSX.Element {
  const endMs = parts.at(-1)?.toMs ?? 0;
  const summary = legend.map(({ label, duration }) => `${label} ${duration}`).join(", ");
  return (
    <figure class="window">
      <div class="spans" role="img" aria-label={summary}>
        {parts.map(({ state, fromMs, toMs, label }) => (
          <i class={state} title={label} style={`width:${percent(toMs - fromMs, endMs)}`} />
        ))}
      </div>
      <div class="ends">
        <span>{formatInstant(from)}</span>
        <span>{formatInstant(to)}</span>
      </div>
      <ul class="legend">
        {legend.map(({ state, label, duration }) => (
          <li>
            <i class={state} />
            {label} <b>{duration}</b>
          </li>
        ))}
      </ul>
    </figure>
  );
}
