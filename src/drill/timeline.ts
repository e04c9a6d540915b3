import { roundMs } from "../core/clock.ts";
import { PHASES, type PhaseName } from "../core/phases.ts";
import type { Phase } from "../result/report.ts";
import type { Run } from "../result/run.ts";

export type DeclaredPhases = Partial<Record<PhaseName, number>>;

interface Span {
  startMs: number;
  endMs: number | null;
  bytes: number | null;
  steps: Phase["steps"];
}

/** Folds a run's events into phases. A phase that starts again is stretched, not counted twice. */
export class Timeline {
  private readonly spans = new Map<PhaseName, Span>();

  constructor(private readonly run: Run) {
    run.listen((event) => {
      if (!("phase" in event)) return;
      const span = this.spans.get(event.phase);
      if (event.type === "phase-started") {
        this.spans.set(event.phase, { startMs: event.atMs, bytes: null, steps: [], ...span, endMs: null });
      } else if (span && event.type === "phase-ended") {
        span.endMs = event.atMs;
        span.bytes = event.bytes ?? span.bytes;
      } else if (span && event.type === "step") {
        span.steps.push({ name: event.name, durationMs: event.durationMs });
      }
    });
  }

  /** Every phase: measured if it ran, else declared if the team gave a figure, else untested. */
  phases(declared: DeclaredPhases, nowMs: number = this.run.clock()): Phase[] {
    return PHASES.map((name) => {
      const span = this.spans.get(name);
      const declaredMs = declared[name] ?? null;
      if (!span) {
        const basis = declaredMs === null ? "untested" : "declared";
        return {
          name,
          basis,
          startMs: null,
          durationMs: declaredMs,
          declaredMs,
          complete: true,
          bytes: null,
          steps: [],
        };
      }
      const { startMs, endMs, bytes, steps } = span;
      const durationMs = roundMs((endMs ?? nowMs) - startMs);
      return {
        name,
        basis: "measured",
        startMs,
        durationMs,
        declaredMs,
        complete: endMs !== null,
        bytes,
        steps: [...steps],
      };
    });
  }
}
