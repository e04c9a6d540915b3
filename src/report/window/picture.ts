import { formatAge } from "../../core/units.ts";
import { durationOf, joinSpans, timeByState, type WindowSpan } from "../../result/window.ts";
import type { Block, Tone } from "../document.ts";
import { describeTimes } from "./describe.ts";

export const SPAN_STATES: Record<WindowSpan["state"], { label: string; tone: Tone }> = {
  proved: { label: "proved", tone: "good" },
  unproved: { label: "unproved", tone: "warn" },
  lost: { label: "lost", tone: "bad" },
  "no-primary": { label: "no primary", tone: "muted" },
  idle: { label: "idle", tone: "muted" },
};

/** The window on one scale, oldest on the left. */
export function windowPicture(spans: readonly WindowSpan[]): Block[] {
  const [first, last] = [spans[0], spans.at(-1)];
  if (!first || !last) return [];
  const parts = joinSpans(spans, ["state"]).map((span) => ({
    state: span.state,
    fromMs: durationOf({ from: first.from, to: span.from }),
    toMs: durationOf({ from: first.from, to: span.to }),
    label: `${SPAN_STATES[span.state].label}: ${describeTimes(span)}`,
  }));
  const legend = timeByState(spans)
    .filter(([state]) => spans.some((span) => span.state === state))
    .map(([state, ms]) => ({ state, label: SPAN_STATES[state].label, duration: formatAge(ms) }));
  return [{ type: "window", from: first.from, to: last.to, parts, legend }];
}
