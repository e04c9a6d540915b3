import { formatBytes, formatDuration } from "../../core/units.ts";
import type { ProjectedRto } from "../../result/projection.ts";
import type { Report } from "../../result/report.ts";
import { type Cell, facts, type RichCell, type Section, table } from "../document.ts";

export function projectionSection({ projection, rto }: Report): Section {
  const title = "Projected recovery time";
  if (!projection) return { title, blocks: [] };
  const cases = facts([
    ["Worst point", projection.worst && rangeOf(projection.worst, rto.objective?.limitMs)],
    ["At full size", projection.atSize && rangeOf(projection.atSize, rto.objective?.limitMs)],
  ]);
  const changes = projection.changes.map(({ text, savesMs }): Cell[] => [formatDuration(savesMs), text]);
  return { title, blocks: [...cases, ...table([">Saves", "Change"], changes)], inTerminal: cases };
}

export function rangeOf({ lowMs, highMs, baseBytes, walBytes }: ProjectedRto, limitMs = Infinity): RichCell {
  const against = lowMs > limitMs ? "over" : highMs > limitMs && "perhaps over";
  return {
    text: `${formatDuration(lowMs)} to ${formatDuration(highMs)} (projected)${against ? `, ${against} the objective` : ""}`,
    tone: against ? "warn" : undefined,
    notes: [
      `${formatBytes(baseBytes)} of backup${walBytes > 0 ? ` and ${formatBytes(walBytes)} of WAL` : ""}, at this run's rates`,
    ],
  };
}
