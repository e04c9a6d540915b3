import { roundMs } from "../../core/clock.ts";
import { HUMAN_PHASES } from "../../core/phases.ts";
import { formatTime, type Micros, microsOf } from "../../core/time.ts";
import type { Objective, Phase, Report } from "../../result/report.ts";
import type { DrillSpec } from "../../spec/drill.ts";

/** Long enough for a quiet weekend, and short enough that a dead archive cannot stay green. */
export const DEFAULT_RPO_MS = 72 * 3_600_000;

export function withDefaultRpo(objectives: DrillSpec["objectives"]): DrillSpec["objectives"] {
  return objectives.rpo === undefined ? { ...objectives, rpo: DEFAULT_RPO_MS } : objectives;
}

export function objectiveOf(limitMs: number | null | undefined, actualMs: number | null): Objective {
  if (limitMs === undefined || limitMs === null) return null;
  return { limitMs, status: actualMs === null ? "untested" : actualMs <= limitMs ? "met" : "missed" };
}

export interface WallClock {
  writableMs: number | null;
  /** Null unless the recovery ran to its end: part of one is no RTO. */
  measuredMs: number | null;
}

interface RtoCircumstances {
  /** The people's part of the recovery did not come to its end. */
  isBrokenOff?: boolean;
  /** False for a real recovery, which has its server. */
  isRehearsal?: boolean;
}

export function measuredRto(
  phases: readonly Phase[],
  wall: WallClock,
  limitMs: number | null | undefined,
  { isBrokenOff = false, isRehearsal = true }: RtoCircumstances = {},
): Report["rto"] {
  const outside = phases.filter(({ name, basis }) => basis === "declared" || HUMAN_PHASES.includes(name));
  const serverWaitMs = isRehearsal ? waitForServer(phases) : 0;
  const totalMs =
    wall.measuredMs === null || isBrokenOff
      ? null
      : outside.reduce((sum, phase) => sum + (phase.durationMs ?? 0), wall.measuredMs + serverWaitMs);
  const excludes = phases.filter(({ basis }) => basis === "untested").map(({ name }) => name);
  const objective = objectiveOf(limitMs, totalMs);
  return { ...wall, ...(serverWaitMs > 0 && { serverWaitMs }), totalMs, lowerBoundMs: null, excludes, objective };
}

/** A drill only starts a sandbox, which says nothing against the time declared for getting a server. */
function waitForServer(phases: readonly Phase[]): number {
  const provision = phases.find(({ name, basis }) => name === "provision" && basis === "measured");
  return roundMs(Math.max(0, (provision?.declaredMs ?? 0) - (provision?.durationMs ?? 0)));
}

export interface MeasuredRpo {
  /** The moment of the loss. */
  lostAt: Date;
  rpo: Report["rpo"];
  whyNot?: string;
}

export function measuredRpo(
  startedAt: Date,
  newestRecord: Micros | null,
  limitMs: number | null | undefined,
): Report["rpo"] {
  if (newestRecord === null)
    return { ms: null, basis: "untested", newestRecordAt: null, objective: objectiveOf(limitMs, null) };
  // A live archive can gain a record between the run's start and its listing.
  const ms = Math.max(0, Math.round((microsOf(startedAt) - newestRecord) / 1000));
  return { ms, basis: "measured", newestRecordAt: formatTime(newestRecord), objective: objectiveOf(limitMs, ms) };
}
