import { formatDuration } from "../core/units.ts";
import { type PathBlock, type TimelineRow, type TimeSpan, totalOf } from "./document.ts";
import { formatShare, joined } from "./words.ts";

/** A phase's bar in `width` characters. Even the shortest phase gets one, so that none looks absent. */
export function drawBar({ span, critical, basis }: TimelineRow, endMs: number, width: number): string {
  if (!span) return "";
  const cells = ({ fromMs, toMs }: TimeSpan): [number, number] => {
    const from = Math.min(width - 1, Math.round((fromMs / (endMs || 1)) * width));
    return [from, Math.max(from + 1, Math.round((toMs / (endMs || 1)) * width))];
  };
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
