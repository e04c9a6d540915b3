import { HUMAN_PHASES, type PhaseName } from "../core/phases.ts";
import type { Phase, Report } from "../result/report.ts";
import { type Block, type PathPart, type TimeSpan, totalOf } from "./document.ts";

/** What a phase adds to the total when it stands alone. On paper, fetching takes at least size ÷ throughput. */
export function countedMs(report: Report, phase: Phase): number | null {
  const floor = phase.name === "fetch" && report.kind === "tabletop" ? report.rto.lowerBoundMs : null;
  return floor === null ? phase.durationMs : Math.max(floor, phase.durationMs ?? 0);
}

/** The machine's phases on its own clock, which starts with the first of them. */
export function machineSpans(report: Report): Map<PhaseName, TimeSpan> {
  const timed = report.phases.flatMap(({ name, startMs, durationMs }) =>
    startMs === null || durationMs === null || HUMAN_PHASES.includes(name) ? [] : [{ name, startMs, durationMs }],
  );
  const origin = Math.min(...timed.map(({ startMs }) => startMs));
  return new Map(
    timed.map(({ name, startMs, durationMs }) => [
      name,
      { fromMs: startMs - origin, toMs: startMs - origin + durationMs },
    ]),
  );
}

/** Gives each moment to one phase: of those running, the one that finished last. */
export function criticalSpans(spans: ReadonlyMap<PhaseName, TimeSpan>): Map<PhaseName, TimeSpan> {
  const lastFirst = [...spans].reverse().sort(([, a], [, b]) => b.toMs - a.toMs);
  let takenFrom = Number.POSITIVE_INFINITY;
  return new Map(
    lastFirst.map(([name, { fromMs, toMs }]) => {
      const own = { fromMs, toMs: Math.max(fromMs, Math.min(toMs, takenFrom)) };
      takenFrom = Math.min(takenFrom, fromMs);
      return [name, own];
    }),
  );
}

/** The recovery time split among the phases, with overlap counted once. */
export function criticalPath(report: Report): PathPart[] {
  const critical = criticalSpans(machineSpans(report));
  const parts = report.phases.flatMap((phase): PathPart[] => {
    const own = critical.get(phase.name);
    const ms = own ? own.toMs - own.fromMs : countedMs(report, phase);
    const waitMs = phase.name === "provision" && report.rto.serverWaitMs;
    if (waitMs) return [{ name: phase.name, basis: "declared", ms: waitMs + (ms ?? 0) }];
    return ms ? [{ name: phase.name, basis: phase.basis === "measured" ? "measured" : "declared", ms }] : [];
  });
  const unaccounted = (report.rto.totalMs ?? 0) - totalOf(parts);
  if (unaccounted >= 1) {
    const beforeCutover = parts.at(-1)?.name === "cutover" ? -1 : parts.length;
    parts.splice(beforeCutover, 0, { name: "between phases", basis: "measured", ms: unaccounted });
  }
  return parts;
}

function judgedLimit({ rto: { objective } }: Report): number | null {
  return objective && objective.status !== "untested" ? objective.limitMs : null;
}

/** A lane for each report that has a recovery time. */
export function pathChart(reports: readonly (readonly [label: string, report: Report])[]): Block[] {
  const lanes = reports
    .filter(([, { rto }]) => rto.totalMs)
    .map(([label, report]) => ({ label, parts: criticalPath(report), limitMs: judgedLimit(report) }));
  return lanes.length > 0 ? [{ type: "path", lanes }] : [];
}
