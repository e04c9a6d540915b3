import { blamesBackup } from "../../core/errors.ts";
import type { PassEvidence } from "../../result/pass-evidence.ts";
import type { Failure, Report } from "../../result/report.ts";
import { verdictOf } from "../../result/verdict.ts";
import { CLAIMS, type Claim } from "./claims.ts";

const REPLAYED = ["backup", "position", "timeline"] as const;
const OF_REPLAY: readonly Claim[] = [...REPLAYED, "archive", "unexplained"];
const REHEARSED = ["isolation", ...OF_REPLAY, "examination", "objectives"] as const;

/** What each kind of run must prove. A tabletop proves nothing, and no report shows it as if it did. */
export const REQUIRED_CLAIMS: Record<Report["kind"], readonly Claim[]> = {
  drill: REHEARSED,
  restore: REHEARSED,
  bisect: ["isolation", "backup", "position"],
  salvage: ["isolation", ...REPLAYED, "unexplained", "examination"],
  extract: ["isolation", ...REPLAYED, "unexplained"],
  tabletop: [],
};

/** Not exported, so nothing outside this file can make a `Proof`. */
const PROVED: unique symbol = Symbol("proved");

/** Shows that the evidence for every claim of this kind of run was present and weighed. */
type Proof<Kind extends Report["kind"]> = { [PROVED]: Kind };

export type Judgement<Kind extends Report["kind"]> =
  | { verdict: "passed" | "objective-missed"; failure: null; proof: Proof<Kind> }
  | { verdict: "failed" | "error" | "cancelled"; failure: Failure };

/** A pass is a list of things proved, not the absence of an error. `stoppedBy` is what ended a stage, if anything. */
export function judge<Kind extends Report["kind"]>(
  kind: Kind,
  evidence: Partial<PassEvidence>,
  stoppedBy?: Failure,
): Judgement<Kind> {
  const outcome = stoppedBy ?? prove(kind, evidence);
  if (!(PROVED in outcome)) return { verdict: verdictOf(outcome.code), failure: outcome };
  const missed = [evidence.objectives?.rto, evidence.objectives?.rpo].some((each) => each?.status === "missed");
  return { verdict: missed ? "objective-missed" : "passed", failure: null, proof: outcome };
}

function prove<Kind extends Report["kind"]>(kind: Kind, evidence: Partial<PassEvidence>): Proof<Kind> | Failure {
  return refute(REQUIRED_CLAIMS[kind], evidence) ?? { [PROVED]: kind };
}

/** Why a restore proves no part of a recovery window; null if it does. Its data is checked apart. */
export function refuteRestore(evidence: Partial<PassEvidence>): Failure | null {
  return refute(["isolation", ...REPLAYED], evidence);
}

function refute(required: readonly Claim[], evidence: Partial<PassEvidence>): Failure | null {
  const claims = required.filter((claim) => !(evidence.isDump && OF_REPLAY.includes(claim)));
  if (evidence.asksProduction) claims.splice(1, 0, "production");
  const failures = claims.flatMap((claim) => weigh(claim, evidence[claim]) ?? []);
  // Proof that the backup is bad outranks trouble on this machine.
  return failures.find(({ code }) => blamesBackup(code)) ?? failures[0] ?? null;
}

function weigh<C extends Claim>(claim: C, evidence: PassEvidence[C] | undefined): Failure | null {
  const { unproven, refute } = CLAIMS[claim];
  return evidence === undefined ? unproven : refute(evidence);
}
