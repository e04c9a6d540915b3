import { count, formatBytes, formatDuration, nameSome } from "../../core/units.ts";
import { type Block, type Cell, type RichCell, type Tone, table } from "../document.ts";
import { formatInstant, formatNumber } from "../words.ts";
import { type DrillState, mirrorNamesOf, STATES, type Standing } from "./standing.ts";
import { describeCoverage, notesOnWindows } from "./windows.ts";

export const STATE_LABELS: Record<DrillState, { label: string; tone: Tone }> = {
  failed: { label: "Failed", tone: "bad" },
  "never-run": { label: "Never run", tone: "bad" },
  overdue: { label: "Overdue", tone: "warn" },
  proven: { label: "Proven", tone: "good" },
};
const MOST_NAMED = 20;

/** The answer to "which clusters are not proven?". */
export function fleetSummary(standings: readonly Standing[]): { headline: string; tone: Tone; lines: string[] } {
  const unproven = standings.filter(({ state }) => state !== "proven");
  const named = (some: readonly Standing[]): string =>
    nameSome(
      some.map(({ drill }) => drill),
      MOST_NAMED,
    );
  const lines = STATES.flatMap((state) => {
    const some = unproven.filter((each) => each.state === state);
    return some.length > 0 ? `${STATE_LABELS[state].label}: ${named(some)}.` : [];
  });
  const changed = standings.filter(({ clusterChange }) => clusterChange);
  if (changed.length > 0) lines.push(`Another cluster under the same name: ${named(changed)}.`);
  const [worst] = unproven;
  const of = `of ${count(standings.length, "drill")}`;
  if (worst)
    return {
      headline: `${formatNumber(unproven.length)} ${of} not proven`,
      tone: STATE_LABELS[worst.state].tone,
      lines,
    };
  return {
    headline: `${formatNumber(standings.length)} ${of} proven`,
    tone: standings.length > 0 ? "good" : "warn",
    lines,
  };
}

/** Keeps "proven" from being taken for more than it is. */
export function scopeOfProof(standings: readonly Standing[]): string | null {
  const narrow = standings.filter(({ state, covers }) => state === "proven" && covers?.windowMs === null);
  if (narrow.length === 0) return null;
  const names = narrow.map(({ drill }) => drill);
  return `Proven only at their targets, with no objectives.window: ${nameSome(names, MOST_NAMED)}.`;
}

/** A page draws the windows below the table instead. */
export function fleetBlocks(standings: readonly Standing[], { withWindows = true } = {}): Block[] {
  const rows = standings.map((standing): Cell[] => {
    const { drill, state, lastPass, lastRun, covers } = standing;
    // A missed objective is the figure that matters; any other failure has none.
    const figures = lastRun?.verdict === "objective-missed" ? lastRun : lastPass;
    const bytes = figures?.restoredBytes;
    return [
      {
        text: drill,
        notes: [
          ...notesOn(standing),
          ...(withWindows ? notesOnWindows(standing.windows, mirrorNamesOf(standing)) : []),
        ],
      },
      { text: STATE_LABELS[state].label, tone: STATE_LABELS[state].tone },
      covers && state !== "failed" ? describeCoverage(covers) : "",
      lastPass ? formatInstant(lastPass.startedAt).slice(0, 16) : "none found",
      bytes ? formatBytes(bytes) : "",
      againstLimit(figures?.totalMs, figures?.rtoLimitMs),
      againstLimit(figures?.rpoMs, figures?.rpoLimitMs),
      figures?.backup ?? "",
    ];
  });
  return table(["Drill", "State", "Covers", "Last pass (UTC)", ">Size", ">RTO", ">RPO", "Backup"], rows);
}

function notesOn({ reason, mirrors, clusterChange }: Standing): string[] {
  return [
    ...(reason ? [reason] : []),
    ...(clusterChange ? [`another cluster since ${formatInstant(clusterChange.at)}: ${clusterChange.change}`] : []),
    ...mirrors.map(({ location, verdict, lastPassedAt }) => {
      const lastPass = lastPassedAt ? `passed ${formatInstant(lastPassedAt)}` : "no pass found";
      return `mirror ${location}: ${verdict && verdict !== "passed" ? `not proven; ${lastPass}` : lastPass}`;
    }),
  ];
}

function againstLimit(ms: number | null = null, limitMs: number | null = null): RichCell {
  if (ms === null || limitMs === null) return { text: ms === null ? "" : formatDuration(ms) };
  return { text: `${formatDuration(ms)} of ${formatDuration(limitMs)}`, tone: ms > limitMs ? "bad" : undefined };
}
