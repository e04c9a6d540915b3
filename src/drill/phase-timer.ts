import { roundMs } from "../core/clock.ts";
import { PHASES, type PhaseName } from "../core/phases.ts";
import type { Phase } from "../result/report.ts";
import type { TimedRun } from "../result/start-run.ts";

type DeclaredPhases = Partial<Record<PhaseName, number>>;

/** The phases that ran, as they stood at some moment. */
export type PhaseSpans = ReadonlyMap<PhaseName, Pick<Phase, "startMs" | "durationMs" | "complete" | "bytes" | "steps">>;

/** Starts and ends a run's phases, and collects their steps. A phase that starts again is stretched. */
export class PhaseTimer {
  private readonly begun = new Map<
    PhaseName,
    Pick<Phase, "bytes" | "steps"> & { startMs: number; endMs?: number; brokenOffMs?: number }
  >();
  private restores = 0;

  constructor(private readonly run: TimedRun) {
    run.listen((event) => {
      if (event.type === "step")
        this.begun.get(event.phase)?.steps.push({ name: event.name, durationMs: event.durationMs });
    });
  }

  start(phase: PhaseName): void {
    const earlier = this.begun.get(phase);
    this.begun.set(phase, { startMs: this.run.clock(), bytes: null, steps: [], ...earlier, endMs: undefined });
    this.run.emit({ type: "phase-started", phase });
  }

  end(phase: PhaseName, bytes?: number): void {
    const span = this.begun.get(phase);
    if (!span || span.endMs !== undefined) return;
    Object.assign(span, { endMs: this.run.clock(), bytes: bytes ?? null });
    this.run.emit({ type: "phase-ended", phase, bytes });
  }

  /** Stops the clock of a phase that will not be completed. */
  breakOff(phase: PhaseName): void {
    const span = this.begun.get(phase);
    if (!span) return;
    span.brokenOffMs = this.run.clock();
    this.run.emit({ type: "phase-ended", phase });
  }

  /** For a phase that each target has afresh. */
  forget(phase: PhaseName): void {
    this.begun.delete(phase);
  }

  /** If `work` fails, the phase stays incomplete. */
  async time<T>(phase: PhaseName, work: () => Promise<T>): Promise<T> {
    this.start(phase);
    const result = await work();
    this.end(phase);
    return result;
  }

  /** The first restore goes on from the listing. Each later one has phases of its own. */
  beginRestore(): void {
    if (this.restores++ === 0) return;
    this.begun.clear();
    this.start("fetch");
  }

  startOf(phase: PhaseName): number {
    return this.begun.get(phase)?.startMs ?? 0;
  }

  spans(): PhaseSpans {
    const nowMs = this.run.clock();
    const entries = [...this.begun].map(([name, { startMs, endMs, brokenOffMs, bytes, steps }]) => {
      const durationMs = roundMs((endMs ?? brokenOffMs ?? nowMs) - startMs);
      return [name, { startMs, durationMs, complete: endMs !== undefined, bytes, steps: steps.slice() }] as const;
    });
    return new Map(entries);
  }
}

/** Every phase: measured if it ran, else declared if the team gave a figure, else untested. `startup` needs a service or a figure. */
export function describePhases(spans: PhaseSpans, declared: DeclaredPhases, hasServices = false): Phase[] {
  const hasStartup = hasServices || declared.startup !== undefined;
  return PHASES.filter((name) => name !== "startup" || hasStartup).map((name) => {
    const span = spans.get(name);
    const declaredMs = declared[name] ?? null;
    const basis = span ? "measured" : declaredMs === null ? "untested" : "declared";
    const notRun = { startMs: null, durationMs: declaredMs, declaredMs, complete: true, bytes: null, steps: [] };
    return { name, basis, ...notRun, ...span };
  });
}

/** A real recovery's time is what it measured. What the team believed stays beside each phase, and counts for nothing. */
export function withoutEstimates(phases: readonly Phase[]): Phase[] {
  return phases.map((phase) =>
    phase.basis === "declared" ? { ...phase, basis: "untested", durationMs: null } : phase,
  );
}
