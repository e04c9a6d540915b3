import { formatBytes, formatDuration } from "../../core/units.ts";
import type { Assumption, Phase, Report } from "../../result/report.ts";
import { measuredPhases } from "../history/runs.ts";
import { formatTransfer, joined, listOf } from "../words.ts";

export interface JudgedAssumption extends Assumption {
  /** `lifted` is between two real runs: the first had to assume it and the second did not. */
  status: "refuted" | "confirmed" | "lifted" | "untested";
  evidence: string | null;
}

type AssumptionStanding = [holds: boolean | null, evidence: string] | null;
type AssumptionRule = (paper: Report, real: Report) => AssumptionStanding;

const ORDER = ["refuted", "confirmed", "lifted", "untested"];
/** A shorter read measures start-up, not throughput. */
const SHORTEST_READ_MS = 1000;
/** A run on a much smaller backup says nothing about how long the believed one would take. */
const COMPARABLE_SIZE = 0.5;

/** Sizes are given in round figures, and a catalogue's leaves out the WAL inside a backup. */
const SIZE_MARGIN = 1.1;

/** By the ids that a tabletop gives its assumptions. */
const JUDGES: Record<string, AssumptionRule> = {
  size(paper, real) {
    const [believed, read] = [phaseOf(paper, "fetch")?.bytes, real.recovery?.baseBytes];
    return believed && read ? [read <= believed * SIZE_MARGIN, `${formatBytes(read)} read`] : null;
  },
  throughput(paper, real) {
    const [size, fetch] = [phaseOf(paper, "fetch")?.bytes, phaseOf(real, "fetch")];
    if (!size || !paper.rto.lowerBoundMs || !fetch?.bytes || !fetch.durationMs || !fetch.complete) return null;
    const evidence = formatTransfer(fetch.bytes, fetch.durationMs);
    if (fetch.durationMs < SHORTEST_READ_MS) return [null, `${evidence}: too short a read to tell`];
    const holds = fetch.bytes / fetch.durationMs >= size / paper.rto.lowerBoundMs;
    const cached = holds && (real.recovery?.pageCache === "warm" || real.recovery?.pageCache === "mixed");
    return cached ? [null, `${evidence}, but from the page cache`] : [holds, evidence];
  },
  unestimated(paper, real) {
    const timed = real.phases.filter(({ name, basis }) => basis === "measured" && paper.rto.excludes.includes(name));
    const spelt = timed.map(({ name, durationMs }) => `${name} took ${formatDuration(durationMs ?? 0)}`);
    return timed.length > 0 ? [false, listOf(spelt)] : null;
  },
  "data-loss"(paper, real) {
    const believed = paper.rpo.ms ?? paper.rpo.objective?.limitMs;
    if (believed === undefined || real.rpo.ms === null) return null;
    return [real.rpo.ms <= believed, `the newest archived record was ${formatDuration(real.rpo.ms)} old`];
  },
  "repository-readable": (_, real) =>
    refutedBy(real, "source-unavailable") ?? confirmedBy("fetch" in measuredPhases(real), "the backup was read"),
  "backup-restorable": (_, real) =>
    refutedBy(real, "no-backup", "backup-damaged", "target-before-backup", "integrity-failed") ??
    confirmedBy(recovered(real), `${real.recovery?.backup} was restored`),
  "wal-complete": (_, real) =>
    refutedBy(real, "wal-gap", "wal-corrupt", "target-not-reached", "replay-failed") ??
    confirmedBy(recovered(real) && real.target.requested !== "immediate", `replayed to ${real.target.requested}`),
  "data-valid": (_, real) =>
    refutedBy(real, "check-failed") ??
    confirmedBy(
      !real.failure &&
        real.checks.some(({ type }) => type !== "integrity") &&
        real.checks.every(({ status, type }) => status === "passed" || type === "integrity"),
      "every check passed",
    ),
};

/** What the second report shows of the first one's assumptions, followed by those that only it makes. */
export function judgeAssumptions(a: Report, b: Report): JudgedAssumption[] {
  const isIn = (report: Report, id: string): boolean => report.assumptions.some((other) => other.id === id);
  const judged = a.assumptions.map((assumption): JudgedAssumption => {
    if (a.kind !== "tabletop" && !b.failure && !isIn(b, assumption.id))
      return { ...assumption, status: "lifted", evidence: null };
    const [holds = null, evidence = null] =
      (a.kind === "tabletop" && b.kind !== "tabletop" && judge(assumption.id, a, b)) || [];
    return { ...assumption, status: holds === null ? "untested" : holds ? "confirmed" : "refuted", evidence };
  });
  const added = b.assumptions.filter(({ id }) => !isIn(a, id));
  return [
    ...judged,
    ...added.map((assumption) => ({ ...assumption, status: "untested" as const, evidence: null })),
  ].sort((x, y) => ORDER.indexOf(x.status) - ORDER.indexOf(y.status));
}

function judge(id: string, paper: Report, real: Report): AssumptionStanding {
  if (id.startsWith("phase-")) return judgeDuration(id.slice("phase-".length), paper, real);
  return (Object.hasOwn(JUDGES, id) && JUDGES[id]?.(paper, real)) || null;
}

function judgeDuration(name: string, paper: Report, real: Report): AssumptionStanding {
  const [believedMs, phase] = [phaseOf(paper, name)?.durationMs ?? null, phaseOf(real, name)];
  if (believedMs === null || phase?.basis !== "measured" || phase.durationMs === null) return null;
  const evidence = joined([`took ${formatDuration(phase.durationMs)}`, !phase.complete && "and did not finish"], " ");
  if (phase.durationMs > believedMs) return [false, evidence];
  const [size, read] = [phaseOf(paper, "fetch")?.bytes, real.recovery?.baseBytes];
  const smaller = size && read && read < size * COMPARABLE_SIZE && ["fetch", "load", "replay", "verify"].includes(name);
  if (smaller) return [null, `${evidence}, but on ${formatBytes(read)}, not ${formatBytes(size)}`];
  return [phase.complete || null, evidence];
}

function phaseOf(report: Report, name: string): Phase | undefined {
  return report.phases.find((phase) => phase.name === name);
}

function recovered({ failure, recovery }: Report): boolean {
  return recovery !== null && (failure === null || failure.code === "check-failed");
}

function refutedBy({ failure }: Report, ...codes: string[]): AssumptionStanding {
  return failure && codes.includes(failure.code) ? [false, failure.message] : null;
}

function confirmedBy(shown: boolean, evidence: string): AssumptionStanding {
  return shown ? [true, evidence] : null;
}
