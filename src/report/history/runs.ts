import type { PhaseName } from "../../core/phases.ts";
import type { CheckResult } from "../../result/check.ts";
import type { InformedTurn } from "../../result/drill-record.ts";
import type { Report, Verdict } from "../../result/report.ts";
import { digestOf, type WindowDigest } from "../../result/window.ts";

/** The little of a report that trends need, so that years of them fit in memory. */
export interface PastRun {
  drill: string;
  kind: Report["kind"];
  /** False for a person's look around. */
  asWritten: boolean;
  /** How many reports its run made, where that is recorded. */
  targets: number | null;
  expectEveryMs: number | null;
  runId: string;
  startedAt: string;
  target: string;
  verdict: Verdict;
  failure: string | null;
  measuredMs: number | null;
  totalMs: number | null;
  rtoLimitMs: number | null;
  rpoMs: number | null;
  rpoLimitMs: number | null;
  restoredBytes: number | null;
  systemId: string | null;
  backup: string | null;
  /** The copy of the repository that it read, and all that there were. */
  location: string | null;
  mirrors: string[];
  turn?: InformedTurn;
  window?: WindowDigest;
  /** Those that ran. */
  driftChecks?: Pick<CheckResult, "name" | "status">[];
  phases: Partial<Record<PhaseName, number>>;
  /** A path or a bucket's URL. */
  folder: string;
}

const WORST_FIRST: Verdict[] = ["failed", "error", "cancelled", "objective-missed", "passed"];

export function summarise(report: Report, folder: string): PastRun {
  const { drill, kind, runId, verdict, rto, rehearsal, source } = report;
  return {
    drill,
    kind,
    asWritten: rehearsal?.asWritten ?? true,
    targets: rehearsal?.targets ?? null,
    expectEveryMs: rehearsal?.expectEveryMs ?? null,
    runId,
    startedAt: new Date(report.startedAt).toISOString(),
    target: report.target.requested,
    verdict,
    failure: report.failure?.code ?? null,
    measuredMs: rto.measuredMs,
    totalMs: rto.totalMs,
    rtoLimitMs: rto.objective?.limitMs ?? null,
    rpoMs: report.rpo.ms,
    restoredBytes: report.recovery?.restoredBytes ?? null,
    rpoLimitMs: report.rpo.objective?.limitMs ?? null,
    systemId: report.recovery?.systemId ?? null,
    backup: report.recovery?.backup ?? null,
    location: source?.location ?? null,
    mirrors: source?.mirrors ?? [],
    turn: rehearsal?.turn,
    window: report.window && digestOf(report.window),
    driftChecks: report.checks
      .filter(({ type, durationMs }) => type === "drift" && durationMs !== null)
      .map(({ name, status }) => ({ name, status })),
    phases: measuredPhases(report),
    folder,
  };
}

/** The durations of the phases that were measured to their end. */
export function measuredPhases({ phases }: Report): PastRun["phases"] {
  const measured = phases.filter(({ basis, complete }) => basis === "measured" && complete);
  return Object.fromEntries(measured.map(({ name, durationMs }) => [name, durationMs ?? undefined]));
}

/** The one that speaks for a run of several targets. Among equals, the first. */
export function worstOf<T extends { verdict: Verdict }>(reports: readonly T[]): T {
  return reports.reduce((worst, one) =>
    WORST_FIRST.indexOf(one.verdict) < WORST_FIRST.indexOf(worst.verdict) ? one : worst,
  );
}

/** Such a run measured nothing, so the one before it stands. */
export function wasOnlyInterrupted(targets: readonly { verdict: Verdict }[]): boolean {
  return targets.length > 0 && worstOf(targets).verdict === "cancelled";
}
