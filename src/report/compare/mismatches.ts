import { PHASES, type PhaseName } from "../../core/phases.ts";
import { count, formatBytes, formatDuration } from "../../core/units.ts";
import { assumes } from "../../result/assumptions.ts";
import type { Report } from "../../result/report.ts";
import { believedSize, isCached, isTabletopAgainstReal, NEARLY, phaseOf } from "./sides.ts";

/** A way in which the second report is not of the recovery that the first describes. */
export interface Mismatch {
  id: string;
  text: string;
  /** The phases that it makes shorter in the second report, so that a good time there shows nothing. */
  shortens: PhaseName[];
}

type MismatchRule = (a: Report, b: Report) => Mismatch | null;

const GROWS_WITH_DATA: PhaseName[] = ["fetch", "load", "replay", "verify"];

/** These leave no time on the machine comparable. */
export const DECISIVE = ["not-a-recovery", "smaller", "in-memory"];

const notARecovery: MismatchRule = (a, b) =>
  a.kind === b.kind || ["drill", "restore", "tabletop"].includes(b.kind)
    ? null
    : { id: "not-a-recovery", text: `A ${b.kind} run does not time a whole recovery.`, shortens: [...PHASES] };

const size: MismatchRule = (a, b) => {
  const onPaper = a.kind === "tabletop";
  const [first, second] = onPaper
    ? [believedSize(a), b.recovery?.baseBytes]
    : [a.recovery?.restoredBytes, b.recovery?.restoredBytes];
  if (!first || !second || (second >= first * NEARLY && first >= second * NEARLY)) return null;
  const text = onPaper
    ? `The tabletop is for a backup of ${formatBytes(first)}, but the real run read ${formatBytes(second)}.`
    : `The first run restored ${formatBytes(first)}, and the second ${formatBytes(second)}.`;
  return second < first ? { id: "smaller", text, shortens: GROWS_WITH_DATA } : { id: "larger", text, shortens: [] };
};

const inMemory: MismatchRule = (a, b) => {
  const [first, second] = [a, b].map((report) => assumes(report, "scratch-in-memory"));
  if (first === second) return null;
  const text = `The ${second ? nameOfSecond(a) : "first run"} restored into memory, not onto a disk.`;
  return second ? { id: "in-memory", text, shortens: GROWS_WITH_DATA } : { id: "on-disk", text, shortens: [] };
};

const cluster: MismatchRule = (a, b) => {
  const [first, second] = [a.recovery?.systemId, b.recovery?.systemId];
  if (!first || !second || first === second) return null;
  const text = `They are of different clusters, with the system identifiers ${first} and ${second}.`;
  return { id: "other-cluster", text, shortens: [] };
};

const machine: MismatchRule = (a, b) => {
  if (!a.recovery || !b.recovery || a.runner.cores === b.runner.cores) return null;
  const text = `The first run had ${count(a.runner.cores, "core")}, and the second ${b.runner.cores}.`;
  return { id: "other-machine", text, shortens: [] };
};

const procedure: MismatchRule = (a, b) => {
  const [first, second] = [a.recovery?.procedure, b.recovery?.procedure];
  if (!first || !second || first === second) return null;
  return { id: "other-procedure", text: `The first recovery was ${first}, and the second ${second}.`, shortens: [] };
};

const provision: MismatchRule = (a, b) => {
  const believedMs = isTabletopAgainstReal(a, b) && phaseOf(a, "provision")?.durationMs;
  if (!believedMs) return null;
  const text = `The tabletop allows ${formatDuration(believedMs)} to provision a server, but the real run only started a sandbox.`;
  return { id: "no-provisioning", text, shortens: ["provision"] };
};

const wal: MismatchRule = (a, b) => {
  if (!isTabletopAgainstReal(a, b) || !phaseOf(a, "replay")?.durationMs) return null;
  const [replayed, worst] = [b.recovery?.walBytes ?? null, b.projection?.worst?.walBytes ?? 0];
  const isLess =
    b.target.requested === "immediate" || assumes(b, "worst-unprojected") || (replayed ?? 0) < worst * NEARLY;
  if (replayed === null || !isLess) return null;
  const text = `The real run replayed ${formatBytes(replayed)} of WAL, and other recovery points need more. To time the longest, run it with --target worst.`;
  return { id: "less-wal", text, shortens: ["replay"] };
};

const pageCache: MismatchRule = (a, b) => {
  if (!isCached(b) || isCached(a)) return null;
  const text = `The ${nameOfSecond(a)} read ${b.recovery?.pageCache === "mixed" ? "part of " : ""}the backup from the page cache, not from disk.`;
  return { id: "page-cache", text, shortens: ["fetch"] };
};

const startup: MismatchRule = (a, b) => {
  const [first, second] = [a, b].map((report) => phaseOf(report, "startup")?.basis === "measured");
  if (a.kind === "tabletop" || b.kind === "tabletop" || first === second || !a.recovery || !b.recovery) return null;
  const text = `Only the ${first ? "first" : "second"} run started the application, so only its time includes that.`;
  return { id: "other-startup", text, shortens: first ? ["startup"] : [] };
};

/** The gravest first. */
const RULES = [size, inMemory, cluster, provision, wal, startup, pageCache, machine, procedure];

export function mismatchesOf(a: Report, b: Report): Mismatch[] {
  const otherKind = notARecovery(a, b);
  return otherKind ? [otherKind] : RULES.flatMap((rule) => rule(a, b) ?? []);
}

export function shortening(mismatches: readonly Mismatch[], name: string): Mismatch | undefined {
  return mismatches.find(({ shortens }) => shortens.some((phase) => phase === name));
}

function nameOfSecond(first: Report): string {
  return first.kind === "tabletop" ? "real run" : "second run";
}
