import type { Stopwatch } from "../core/clock.ts";
import type { PhaseName } from "../core/phases.ts";
import type { CheckResult } from "./check.ts";

/** The one stream that feeds progress, the log and the timeline. */
export type RunEvent =
  { type: "phase-started"; phase: PhaseName } | { type: "phase-ended"; phase: PhaseName; bytes?: number } | StageEvent;

/** What a stage may say; starting and ending phases is for the pipeline. */
export type StageEvent =
  | { type: "step"; phase: PhaseName; name: string; durationMs: number }
  | { type: "progress"; phase: PhaseName; unit: "bytes" | "items"; done: number; total: number | null }
  | { type: "check-ended"; result: CheckResult }
  | { type: "note"; level: "debug" | "info" | "warn"; text: string };

export type TimedEvent = RunEvent & { atMs: number };

/** What every stage of one run shares. */
export interface Run {
  readonly id: string;
  readonly startedAt: Date;
  readonly clock: Stopwatch;
  /** Aborted with a `Cancelled` when someone interrupts. */
  readonly signal: AbortSignal;
  /** The owner-only folder for files that go beside the report, such as PostgreSQL's log. */
  readonly outDir: string;
  emit(event: StageEvent): void;
  listen(listener: (event: TimedEvent) => void): void;
}
