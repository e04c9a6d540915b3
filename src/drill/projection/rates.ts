import type { PhaseName } from "../../core/phases.ts";
import type { Phase, RecoveryFacts, Report } from "../../result/report.ts";

/** Below this much data or WAL, a phase is mostly the cost of starting it, and its rate would be an invention. */
export const LEAST_BYTES = 250e6;

/** A run's RTO, divided by what each part grows with. */
export interface MeasuredWork {
  /** As stored, and once restored. */
  baseBytes: number;
  restoredBytes: number;
  walBytes: number;
  fetchMs: number;
  /** Loading, checking and syncing, which all grow with the data. */
  dataMs: number;
  /** Of those, the built-in checks. */
  integrityMs: number;
  replayMs: number;
  /** Of that, the time in which the server had no WAL to replay. */
  waitingMs: number;
  /** The application's start, and what is declared or timed outside the machine's clock. */
  otherMs: number;
}

/** Null unless the recovery ran to its end. */
export function workOf(phases: readonly Phase[], rto: Report["rto"], facts: RecoveryFacts): MeasuredWork | null {
  const { totalMs } = rto;
  const { restoredBytes, baseBytes, walBytes } = facts;
  if (rto.measuredMs === null || totalMs === null || !restoredBytes) return null;
  const phase = (name: PhaseName): Phase | undefined => phases.find((each) => each.name === name);
  const stepMs = (of: PhaseName, name: string): number =>
    phase(of)?.steps.findLast((step) => step.name === name)?.durationMs ?? 0;
  // The application's start does not grow with the data.
  const startup = phase("startup");
  const measuredMs = rto.measuredMs - (startup?.basis === "measured" ? (startup.durationMs ?? 0) : 0);
  const fetchMs = Math.min(measuredMs, phase("fetch")?.durationMs ?? 0);
  const replayMs = walBytes ? Math.max(0, (phase("replay")?.durationMs ?? 0) - stepMs("replay", "syncing to disk")) : 0;
  return {
    baseBytes: baseBytes ?? restoredBytes,
    restoredBytes,
    walBytes: walBytes ?? 0,
    fetchMs,
    replayMs,
    dataMs: Math.max(0, measuredMs - fetchMs - replayMs),
    integrityMs: stepMs("verify", "integrity"),
    waitingMs: stepMs("replay", "waiting for WAL"),
    otherMs: totalMs - measuredMs,
  };
}
