import { PHASES, type PhaseName } from "../../core/phases.ts";
import type { ProjectedRto } from "../../result/projection.ts";
import type { Objective, Phase, Report } from "../../result/report.ts";
import { countedMs, criticalPath } from "../critical-path.ts";
import { type JudgedAssumption, judgeAssumptions } from "./assumptions.ts";
import { DECISIVE, type Mismatch, mismatchesOf, shortening } from "./mismatches.ts";
import { believedSize, isTabletopAgainstReal, NEARLY, phaseOf } from "./sides.ts";

export interface PhaseFigure {
  basis: Phase["basis"];
  ms: number | null;
  /** False when the run ended inside the phase, so that `ms` is only a lower bound. */
  complete: boolean;
}

export interface PhaseComparison {
  name: PhaseName;
  a: PhaseFigure;
  b: PhaseFigure;
  /** b ÷ a. Null when either is unknown, or when b did not really test what a believed. */
  ratio: number | null;
}

type ComparedRun = Pick<Report, "runId" | "drill" | "kind" | "startedAt" | "verdict" | "rto" | "rpo">;

export interface RunComparison {
  schemaVersion: 1;
  a: ComparedRun;
  b: ComparedRun;
  /** How the two differ in size or environment, the gravest first. */
  mismatches: Mismatch[];
  /** b's RTO objective, which is `untested` if b met it only by being an easier recovery than a. */
  objective: Objective;
  /** From b's rates, at the worst point of a repository of the tabletop's size. */
  projected: ProjectedRto | null;
  phases: PhaseComparison[];
  /** The phase that blew the budget if b missed its objective, else the one that overran a's figure most. */
  overrun: { phase: PhaseName; byMs: number; blewBudget: boolean } | null;
  assumptions: JudgedAssumption[];
}

/** A belief is always held against a measurement, whichever was named first. */
export function beliefFirst(a: Report, b: Report): [Report, Report] {
  return b.kind === "tabletop" && a.kind !== "tabletop" ? [b, a] : [a, b];
}

export function compareReports(a: Report, b: Report): RunComparison {
  const mismatches = mismatchesOf(a, b);
  const phases = PHASES.filter((name) => phaseOf(a, name) ?? phaseOf(b, name)).map((name): PhaseComparison => {
    const [before, after] = [figureOf(a, name), figureOf(b, name)];
    // A phase that overran on an easier recovery would overrun on the believed one too.
    const isFlattered =
      isTabletopAgainstReal(a, b) && shortening(mismatches, name) && (after.ms ?? 0) <= (before.ms ?? 0);
    const tested = (after.basis === "measured" && !isFlattered) || b.kind === "tabletop";
    const ratio =
      tested && before.complete && after.complete && before.ms && after.ms !== null ? after.ms / before.ms : null;
    return { name, a: before, b: after, ratio };
  });
  return {
    schemaVersion: 1,
    a: sideOf(a),
    b: sideOf(b),
    mismatches,
    objective: objectiveShown(a, b, mismatches),
    projected: projectionFor(a, b),
    phases,
    overrun: overrunOf(a, b, phases),
    assumptions: judgeAssumptions(a, b, mismatches),
  };
}

function sideOf({ runId, drill, kind, startedAt, verdict, rto, rpo }: Report): ComparedRun {
  return { runId, drill, kind, startedAt, verdict, rto, rpo };
}

function figureOf(report: Report, name: PhaseName): PhaseFigure {
  const phase = phaseOf(report, name);
  const ms = phase ? countedMs(report, phase) : null;
  if (!phase || ms === null) return { basis: "untested", ms: null, complete: true };
  return { basis: phase.basis === "measured" ? "measured" : "declared", ms, complete: phase.complete };
}

/** Judged on the critical path: a phase that grew in another's shadow cost nothing. */
function overrunOf(a: Report, b: Report, phases: readonly PhaseComparison[]): RunComparison["overrun"] {
  const [before, after] = [a, b].map((report) => new Map(criticalPath(report).map(({ name, ms }) => [name, ms])));
  const blewBudget = b.rto.objective?.status === "missed";
  const candidates = phases
    .filter((phase) => blewBudget || (phase.a.ms !== null && phase.a.complete && (phase.b.ms ?? 0) > phase.a.ms))
    .map(({ name }) => ({
      phase: name,
      ms: after?.get(name) ?? 0,
      byMs: (after?.get(name) ?? 0) - (before?.get(name) ?? 0),
    }));
  const grownMost = candidates.toSorted((x, y) => y.byMs - x.byMs)[0];
  if (!grownMost || (!blewBudget && grownMost.byMs < 1)) return null;
  // If even without all the growth the objective would be missed, the plan itself was too long: blame its longest part.
  const growth = candidates.reduce((sum, { byMs }) => sum + Math.max(0, byMs), 0);
  const missedAnyway = blewBudget && (b.rto.totalMs ?? 0) - growth > (b.rto.objective?.limitMs ?? 0);
  const { phase, byMs } = (missedAnyway && candidates.toSorted((x, y) => y.ms - x.ms)[0]) || grownMost;
  return { phase, byMs: Math.max(0, Math.round(byMs)), blewBudget };
}

/**
 * What the second run shows about the RTO objective of the recovery that the first describes. A miss stands. It is met
 * only if it would still be met with every phase that was not really tested at the first report's figure.
 */
function objectiveShown(a: Report, b: Report, mismatches: readonly Mismatch[]): Objective {
  const { objective, totalMs } = b.rto;
  if (objective?.status !== "met" || totalMs === null) return objective;
  const untestedMs = a.phases.map((phase) => {
    const real = phaseOf(b, phase.name);
    const isTested = real?.basis === "measured" && !shortening(mismatches, phase.name);
    const inTotalMs = (real?.durationMs ?? 0) + (phase.name === "provision" ? (b.rto.serverWaitMs ?? 0) : 0);
    return isTested ? 0 : Math.max(0, (countedMs(a, phase) ?? 0) - inTotalMs);
  });
  const cautiousMs = untestedMs.reduce((sum, ms) => sum + ms, totalMs);
  const isInDoubt =
    mismatches.some(({ id }) => DECISIVE.includes(id)) ||
    (isTabletopAgainstReal(a, b) && cautiousMs > objective.limitMs);
  return isInDoubt ? { ...objective, status: "untested" } : objective;
}

/** The real run's projection for the tabletop's size. One for some other size is no answer. */
function projectionFor(paper: Report, real: Report): ProjectedRto | null {
  if (!isTabletopAgainstReal(paper, real)) return null;
  const { atSize = null, worst = null } = real.projection ?? {};
  const size = believedSize(paper);
  if (size === null) return worst;
  const fits = (each: ProjectedRto | null): boolean => each !== null && each.baseBytes >= size * NEARLY;
  if (fits(worst)) return worst;
  return atSize && fits(atSize) && size >= atSize.baseBytes * NEARLY ? atSize : null;
}
