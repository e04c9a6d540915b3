import { formatBytes, formatDuration } from "../../core/units.ts";
import { assumes } from "../../result/assumptions.ts";
import type { Assumption, Report } from "../../result/report.ts";
import { openGapsIn } from "../../result/window.ts";
import { measuredPhases } from "../history/runs.ts";
import { describeWindow } from "../window/describe.ts";
import { causeOf } from "../window/gaps.ts";
import { formatTransfer, joined, listOf } from "../words.ts";
import { type Mismatch, shortening } from "./mismatches.ts";
import { believedSize, isCached, isOtherDatabase, isTabletopAgainstReal, phaseOf } from "./sides.ts";

export interface JudgedAssumption extends Assumption {
  /**
   * `lifted` is between two real runs: the first had to assume it and the second did not. `measured` is a figure that
   * nobody had given, so there was no belief to refute.
   */
  status: "refuted" | "confirmed" | "lifted" | "measured" | "untested";
  evidence: string | null;
}

type AssumptionStanding = [holds: boolean | "measured" | null, evidence: string] | null;
type AssumptionRule = (paper: Report, real: Report) => AssumptionStanding;

const ORDER = ["refuted", "confirmed", "lifted", "measured", "untested"];
/** A shorter read measures start-up, not throughput. */
const SHORTEST_READ_MS = 1000;

/** Sizes are given in round figures, and a catalogue's leaves out the WAL inside a backup. */
const SIZE_MARGIN = 1.1;

/** Why a good result shows nothing, by the mismatch's id. */
const CAVEATS: Record<string, string> = {
  "not-a-recovery": "not in a whole recovery",
  smaller: "on a smaller backup",
  "in-memory": "in memory",
  "no-provisioning": "to start a sandbox, not to get a server",
  "less-wal": "with less WAL than the worst point needs",
  "page-cache": "from the page cache",
};

/** By the ids that a tabletop gives its assumptions. */
const JUDGES: Record<string, AssumptionRule> = {
  size(paper, real) {
    const [believed, read] = [believedSize(paper), real.recovery?.baseBytes];
    if (!believed || !read) return null;
    // A tabletop opens the repository only to take a size that nobody gave.
    return [paper.source ? "measured" : read <= believed * SIZE_MARGIN, `${formatBytes(read)} read`];
  },
  throughput(paper, real) {
    const [size, fetch] = [believedSize(paper), phaseOf(real, "fetch")];
    if (!size || !paper.rto.lowerBoundMs || !fetch?.bytes || !fetch.durationMs || !fetch.complete) return null;
    const evidence = formatTransfer(fetch.bytes, fetch.durationMs);
    if (fetch.durationMs < SHORTEST_READ_MS) return [null, `${evidence}: too short a read to tell`];
    const holds = fetch.bytes / fetch.durationMs >= size / paper.rto.lowerBoundMs;
    return holds && isCached(real) ? [null, `${evidence}, but from the page cache`] : [holds, evidence];
  },
  unestimated(paper, real) {
    const timed = real.phases.filter(({ name, basis }) => basis === "measured" && paper.rto.excludes.includes(name));
    const spelt = timed.map(({ name, durationMs }) => `${name} took ${formatDuration(durationMs ?? 0)}`);
    return timed.length > 0 ? ["measured", listOf(spelt)] : null;
  },
  "data-loss"(paper, real) {
    const believed = paper.rpo.ms;
    if (real.rpo.ms === null) return null;
    const evidence = `the run's RPO was ${formatDuration(real.rpo.ms)}`;
    if (believed === null) return ["measured", evidence];
    // The belief is about the worst moment, and a run sees only one.
    return real.rpo.ms > believed ? [false, evidence] : [null, `${evidence}, but other moments may be worse`];
  },
  "repository-readable": (_, real) =>
    refutedBy(real, "source-unavailable") ?? confirmedBy("fetch" in measuredPhases(real), "the backup was read"),
  "backup-restorable": (_, real) =>
    refutedBy(real, "no-backup", "backup-damaged", "target-before-backup", "integrity-failed", "backups-disagree") ??
    confirmedBy(recovered(real), `${real.recovery?.backup} was restored`),
  "wal-complete": (paper, real) =>
    refutedBy(real, "wal-gap", "wal-corrupt", "target-not-reached", "replay-failed") ??
    confirmedBy(recovered(real) && reachesTarget(paper, real), `replayed to ${real.target.requested}`),
  window(_, { window }) {
    if (!window) return null;
    // Work that is left, or cold, shows nothing either way.
    const isRefuted = openGapsIn(window).some((gap) => ["loss", "too-short", "no-archive"].includes(causeOf(gap)));
    return [isRefuted ? false : window.objective.status === "met" || null, describeWindow(window)];
  },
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
export function judgeAssumptions(a: Report, b: Report, mismatches: readonly Mismatch[]): JudgedAssumption[] {
  const canLift = a.kind === b.kind && a.kind !== "tabletop" && !b.failure;
  const isSameCluster = !mismatches.some(({ id }) => id === "other-cluster");
  const judged = a.assumptions.map((assumption): JudgedAssumption => {
    // A run without a window has not lifted what another's window left untested.
    const isOfOtherWork = assumption.id.startsWith("window-") && !b.window;
    if (canLift && isSameCluster && !isOfOtherWork && !assumes(b, assumption.id))
      return { ...assumption, status: "lifted", evidence: null };
    const [holds = null, evidence = null] =
      (isTabletopAgainstReal(a, b) && judge(assumption.id, a, b, mismatches)) || [];
    if (holds === "measured") return { ...assumption, status: holds, evidence };
    return { ...assumption, status: holds === null ? "untested" : holds ? "confirmed" : "refuted", evidence };
  });
  const added = b.assumptions.filter(({ id }) => !assumes(a, id));
  return [
    ...judged,
    ...added.map((assumption) => ({ ...assumption, status: "untested" as const, evidence: null })),
  ].sort((x, y) => ORDER.indexOf(x.status) - ORDER.indexOf(y.status));
}

function judge(id: string, paper: Report, real: Report, mismatches: readonly Mismatch[]): AssumptionStanding {
  if (id.startsWith("phase-")) return judgeDuration(id.slice("phase-".length), paper, real, mismatches);
  const standing = (Object.hasOwn(JUDGES, id) && JUDGES[id]?.(paper, real)) || null;
  if (standing?.[0] !== true) return standing;
  if (mismatches.some((each) => each.id === "not-a-recovery"))
    return [null, `${standing[1]}, but ${CAVEATS["not-a-recovery"]}`];
  return isOtherDatabase(paper, real)
    ? [null, `${standing[1]}, but that backup is under half the believed size`]
    : standing;
}

function judgeDuration(name: string, paper: Report, real: Report, mismatches: readonly Mismatch[]): AssumptionStanding {
  const [believedMs, phase] = [phaseOf(paper, name)?.durationMs ?? null, phaseOf(real, name)];
  if (believedMs === null || phase?.basis !== "measured" || phase.durationMs === null) return null;
  const evidence = joined([`took ${formatDuration(phase.durationMs)}`, !phase.complete && "and did not finish"], " ");
  if (phase.durationMs > believedMs) return [false, evidence];
  const mismatch = shortening(mismatches, name);
  return mismatch ? [null, `${evidence}, but ${CAVEATS[mismatch.id]}`] : [phase.complete || null, evidence];
}

function reachesTarget(paper: Report, { target: { requested } }: Report): boolean {
  return requested === "latest" || (requested !== "immediate" && requested === paper.target.requested);
}

function recovered({ failure, recovery }: Report): boolean {
  return recovery !== null && (failure === null || ["check-failed", "service-failed"].includes(failure.code));
}

function refutedBy({ failure }: Report, ...codes: string[]): AssumptionStanding {
  return failure && codes.includes(failure.code) ? [false, failure.message] : null;
}

function confirmedBy(shown: boolean, evidence: string): AssumptionStanding {
  return shown ? [true, evidence] : null;
}
