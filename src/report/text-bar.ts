import { formatDuration } from "../core/units.ts";
import type { WindowSpan } from "../result/window.ts";
import { type PathBlock, type TimelineRow, type TimeSpan, totalOf, type WindowBlock } from "./document.ts";
import { formatInstant, formatShare, joined } from "./words.ts";

/** A phase's bar in `width` characters. Even the shortest phase gets one, so that none looks absent. */
export function drawBar({ span, critical, basis }: TimelineRow, endMs: number, width: number): string {
  if (!span) return "";
  const cells = (part: TimeSpan): [number, number] => cellsOf(part, endMs, width);
  const bar = Array<string>(width)
    .fill("·")
    .fill("░", ...cells(span));
  if (critical && critical.toMs > critical.fromMs) bar.fill(basis === "measured" ? "█" : "▒", ...cells(critical));
  return bar.join("");
}

/** The path chart in words, a line for each lane. */
export function spellPath({ lanes }: PathBlock): string[] {
  return lanes.map(({ label, parts, limitMs }) => {
    const sum = parts.map(({ name, basis, ms }) =>
      joined([name, formatDuration(ms), basis === "declared" && "(declared)"], " "),
    );
    const share = limitMs && `${formatShare(totalOf(parts) / limitMs)} of the ${formatDuration(limitMs)} objective`;
    return joined([`${label}: ${sum.join(" + ")} = ${formatDuration(totalOf(parts))}`, share || null]);
  });
}

/** The gravest last, so that it is drawn over the others. */
const WINDOW_MARKS: Record<WindowSpan["state"], string> = {
  idle: "·",
  "no-primary": "-",
  proved: "█",
  unproved: "░",
  lost: "X",
};

/** A window in `width` characters. Even the shortest loss gets one. */
export function drawWindow({ parts }: WindowBlock, width: number): string {
  const endMs = parts.at(-1)?.toMs ?? 0;
  const bar = Array<string>(width).fill(WINDOW_MARKS.idle);
  for (const [state, mark] of Object.entries(WINDOW_MARKS))
    for (const part of parts.filter((each) => each.state === state)) bar.fill(mark, ...cellsOf(part, endMs, width));
  return bar.join("");
}

/** The ends of its scale, and its legend. */
export function spellWindow({ from, to, legend }: WindowBlock): string {
  const totals = legend.map(({ state, label, duration }) => `${WINDOW_MARKS[state]} ${label} ${duration}`);
  return `${formatInstant(from)} to ${formatInstant(to)}: ${joined(totals)}`;
}

function cellsOf({ fromMs, toMs }: TimeSpan, endMs: number, width: number): [from: number, to: number] {
  const from = Math.min(width - 1, Math.round((fromMs / (endMs || 1)) * width));
  return [from, Math.max(from + 1, Math.round((toMs / (endMs || 1)) * width))];
}
