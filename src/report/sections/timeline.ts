import { HUMAN_PHASES, type PhaseName } from "../../core/phases.ts";
import { formatDuration } from "../../core/units.ts";
import type { Phase, Report } from "../../result/report.ts";
import { countedMs, criticalSpans, machineSpans, pathChart } from "../critical-path.ts";
import { type Block, paragraph, type Section, type TimelineRow, type TimeSpan } from "../document.ts";
import { formatOptionalDuration, formatTransfer, joined } from "../words.ts";

export function timelineSection(report: Report): Section {
  const onPaper = report.kind === "tabletop";
  const spans = onPaper ? endToEnd(report) : machineSpans(report);
  const critical = criticalSpans(spans);
  const rows = report.phases.map((phase): TimelineRow => {
    const ms = countedMs(report, phase);
    return {
      name: phase.name,
      basis: phase.basis === "untested" && ms !== null ? "declared" : phase.basis,
      duration: formatOptionalDuration(ms),
      span: spans.get(phase.name) ?? null,
      critical: critical.get(phase.name) ?? null,
      notes: notesOn(phase, ms, report),
    };
  });
  const endMs = Math.max(0, ...[...spans.values()].map(({ toMs }) => toMs));
  const blocks: Block[] = [{ type: "timeline", endMs, rows }];
  if (!onPaper && spans.size > 1) {
    blocks.push(paragraph("Phases overlap. Where a bar is pale, the recovery was waiting for another phase.", "muted"));
  }
  return { title: "Timeline", blocks };
}

export function pathSection(report: Report): Section {
  const title = report.rto.objective ? "Critical path against the objective" : "Critical path";
  return { title, blocks: pathChart([["Recovery time", report]]), inTerminal: [] };
}

function endToEnd(report: Report): Map<PhaseName, TimeSpan> {
  const spans = new Map<PhaseName, TimeSpan>();
  let fromMs = 0;
  for (const phase of report.phases) {
    const ms = countedMs(report, phase);
    if (ms === null) continue;
    spans.set(phase.name, { fromMs, toMs: fromMs + ms });
    fromMs += ms;
  }
  return spans;
}

function notesOn(phase: Phase, countedMs: number | null, report: Report): string[] {
  const { complete, bytes, durationMs, declaredMs, steps } = phase;
  const isEstimateCounted = phase.name === "provision" && report.rto.serverWaitMs;
  const figures = joined([
    !complete && whyIncomplete(phase, report),
    bytes !== null && `${countedMs === durationMs ? "" : "the time to read "}${formatTransfer(bytes, countedMs ?? 0)}`,
    declaredMs !== null &&
      (phase.basis === "measured" || declaredMs !== countedMs) &&
      `estimated ${formatDuration(declaredMs)}${isEstimateCounted ? ", which the RTO counts" : ""}`,
  ]);
  // A phase that runs again for a later target repeats its steps.
  const totals = new Map<string, number>();
  for (const step of steps) totals.set(step.name, (totals.get(step.name) ?? 0) + step.durationMs);
  return [figures, joined([...totals].map(([name, ms]) => `${name} ${formatDuration(ms)}`))].filter(Boolean);
}

function whyIncomplete({ name }: Phase, { failure, rto }: Report): string {
  if (HUMAN_PHASES.includes(name)) return "only some steps were done";
  const isReached = !failure || rto.measuredMs !== null;
  return name === "replay" && isReached ? "went on to a later target" : "did not finish";
}
