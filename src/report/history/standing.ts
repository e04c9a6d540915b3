import { formatAge, formatDuration } from "../../core/units.ts";
import {
  type DrillRecord,
  listedMirrorsOf,
  type MirrorOutcome,
  mergeRecords,
  openFailures,
} from "../../result/drill-record.ts";
import { describeOutcome, doubtAbout, isPass, type RunOutcome, recordAfter } from "./run-outcome.ts";
import { type PastRun, worstOf } from "./runs.ts";
import { type Coverage, coverageOf, currentWindows, type KnownWindow, type MirrorWindow } from "./windows.ts";

/** Worst first. */
export const STATES = ["failed", "never-run", "overdue", "proven"] as const;
export type DrillState = (typeof STATES)[number];

/** Half an interval of slack, because a run is dated by its start and arrives only at its end. */
const INTERVALS_ALLOWED = 1.5;
const DAY_MS = 86_400_000;
const BACKUPS_SHOWN = 5;

/** Whether a drill's backups are proven, and by what. */
export interface Standing {
  drill: string;
  state: DrillState;
  /** Why it is not proven. */
  reason: string | null;
  maxAgeMs: number;
  lastRun: PastRun | null;
  lastPass: PastRun | null;
  /** What its last pass proved. */
  covers: Coverage | null;
  /** Of each mirror that has one. */
  windows: MirrorWindow[];
  /** Those that its latest passes restored, newest first. */
  backups: string[];
  /** Empty unless the repository has several copies. */
  mirrors: MirrorStanding[];
  /** The latest time that it restored another cluster than in the run before. */
  clusterChange: { at: string; change: string } | null;
}

export interface MirrorStanding {
  location: string;
  /** Of its last run. */
  verdict: MirrorOutcome["verdict"] | null;
  /** What became of that run, unless it passed. */
  reason: string | null;
  lastPassedAt: string | null;
}

/** What a drill's file and state add to its reports. */
export interface KnownState {
  record?: DrillRecord;
  /** Reasons for which it is failed, whatever its runs say. */
  objections?: string[];
  /** As the ledger has them. */
  windows?: KnownWindow[];
  /** The drill file's, which outranks what its last run recorded. */
  expectEveryMs?: number;
  mirrorsInFile?: string[];
}

export interface StandingRules extends KnownState {
  now: number;
  maxAgeMs?: number;
}

/** The report that speaks for a run: its worst verdict, and then its slowest target. */
export function speakerOf(targets: readonly PastRun[]): PastRun {
  return worstOf(targets.toSorted((a, b) => (b.measuredMs ?? 0) - (a.measuredMs ?? 0)));
}

/** `runs` are newest first. */
export function standingOf(drill: string, runs: readonly RunOutcome[], rules: StandingRules): Standing {
  const [newest] = runs;
  const reported = runs.filter(({ targets }) => targets.length > 0);
  const passes = reported.filter(isPass);
  const [lastRun = null, lastPass = null] = [reported[0], passes[0]].map((run) => run && speakerOf(run.targets));
  const maxAgeMs = rules.maxAgeMs ?? INTERVALS_ALLOWED * (rules.expectEveryMs ?? lastRun?.expectEveryMs ?? DAY_MS);
  const ageMs = rules.now - Date.parse(lastPass?.startedAt ?? "");
  const record = mergeRecords([rules.record, ...reported.map(recordAfter)]);
  const mirrors = currentMirrors(record, rules.mirrorsInFile);
  const [failure] = openFailures(record, mirrors);
  const judge = (): [DrillState, string | null] => {
    if (newest && !isPass(newest)) return ["failed", doubtAbout(newest) ?? lastRun?.failure ?? missedIn(lastRun)];
    if (failure && mirrors.length > 1)
      return ["failed", `the last run on ${failure.mirror} ${describeOutcome(failure)}`];
    if (failure) return ["failed", `its last run ${describeOutcome(failure)}`];
    if (rules.objections?.[0]) return ["failed", rules.objections[0]];
    if (!newest) return ["never-run", "no run was found"];
    // A run dated in the future would otherwise stay the newest, and fresh, until that day.
    if (Math.abs(ageMs) <= maxAgeMs) return ["proven", null];
    const when = ageMs < 0 ? "is dated in the future" : `was ${formatAge(ageMs)} ago`;
    return ["overdue", `its last pass ${when}, and ${formatDuration(maxAgeMs)} is allowed`];
  };
  const [state, reason] = judge();
  const proofs = passes.flatMap(({ targets }) => targets);
  return {
    drill,
    state,
    reason,
    maxAgeMs,
    lastRun,
    lastPass,
    covers: passes[0] ? coverageOf(passes[0].targets) : null,
    windows: currentWindows(
      reported.flatMap(({ targets }) => targets.slice(0, 1)),
      rules.windows ?? [],
      mirrors,
    ),
    backups: [...new Set(proofs.flatMap(({ backup }) => backup ?? []))].slice(0, BACKUPS_SHOWN),
    mirrors: mirrors.length > 1 ? mirrors.map((mirror) => standingOfMirror(mirror, record)) : [],
    clusterChange: lastChangeIn(reported),
  };
}

function missedIn(run: PastRun | null): string {
  return run?.window?.objective.status === "missed" ? "the recovery window was missed" : "an objective was missed";
}

export function mirrorNamesOf({ mirrors }: Standing): string[] {
  return mirrors.map(({ location }) => location);
}

/**
 * A mirror that is gone from the drill file no longer counts, and one that is put back does. But a file that names an
 * unknown one may only be lying in another folder, or lack a variable, so then it takes a run to drop any.
 */
function currentMirrors(record: DrillRecord, inFile: string[] | undefined): string[] {
  const listed = listedMirrorsOf(record);
  const known = new Set([...listed, ...record.outcomes.map(({ mirror }) => mirror)]);
  if (inFile?.every((mirror) => known.has(mirror))) return inFile;
  return [...known].filter((mirror) => listed.includes(mirror) || inFile?.includes(mirror));
}

function standingOfMirror(location: string, { outcomes }: DrillRecord): MirrorStanding {
  const last = outcomes.find(({ mirror }) => mirror === location);
  return {
    location,
    verdict: last?.verdict ?? null,
    reason: last && last.verdict !== "passed" ? `its last run ${describeOutcome(last)}` : null,
    lastPassedAt: last?.lastPassedAt ?? null,
  };
}

function lastChangeIn(runs: readonly RunOutcome[]): Standing["clusterChange"] {
  for (const [at, { targets }] of runs.entries()) {
    const before = runs[at + 1]?.targets ?? [];
    const other = targets.find((target) => before.length > 0 && !before.some((each) => isSameCluster(each, target)));
    if (other) return { at: other.startedAt, change: describeChange(before[0] as PastRun, other) };
  }
  return null;
}

/** A run that failed early knows only its repository. */
export function isSameCluster(one: PastRun, other: PastRun): boolean {
  if (one.systemId && other.systemId) return one.systemId === other.systemId;
  return !one.location || !other.location || [one.location, ...one.mirrors].includes(other.location);
}

export function describeChange(before: PastRun, after: PastRun): string {
  return before.systemId && after.systemId
    ? `system identifier ${after.systemId}, not ${before.systemId}`
    : `repository ${after.location}, not ${before.location}`;
}

/** By state, and then by how long it has gone unproven. */
export function worstFirst<T extends Standing>(standings: readonly T[]): T[] {
  const order = ({ state, lastPass, drill }: Standing): string =>
    `${STATES.indexOf(state)} ${state === "proven" ? "" : (lastPass?.startedAt ?? "")} ${drill}`;
  return standings.toSorted((a, b) => (order(a) < order(b) ? -1 : 1));
}
