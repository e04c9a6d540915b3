import type { CheckResult } from "./check.ts";
import type { Failure, Objective, SandboxFacts } from "./report.ts";
import type { ServiceFacts } from "./services.ts";

/** What the stages of a run observed, in the form that the judge weighs. */
export interface PassEvidence {
  isolation: NonNullable<SandboxFacts["isolation"]>;
  /** A dump has no WAL and no list of its files, so the claims about those are not made of it. */
  isDump: true;
  /** The drill names production, so its word is needed. */
  asksProduction: true;
  /** What comes of holding the repository against production's answer. */
  production: { fault: Failure | null };
  backup: {
    /** Where the listed backup starts, and the same as read from the files that were restored. */
    chosen: string;
    restored: string;
    /** How many files its manifest lists, and how many were read and matched. Null if we did not count them. */
    files: { listed: number; matched: number } | null;
  };
  /** Where the target lies, as the runner read it from the repository, and where the server says that it stopped. */
  position: { expected: string; reached: string };
  /** By segment number: where the archive ends, and where it must have got to by the newest backup. */
  archive: { reaches: number; needs: number; file: string; backup: string } | "none";
  /** What is newer than the point reached and has no place in its history. Only `latest` has any. */
  unexplained: { files: string[]; why: string }[];
  /** The timeline of the last record, by the server's own history file and by the plan. A paused server has none. */
  timeline: { followed: number; planned: number } | "paused";
  examination: {
    /** The names of the drill's checks. */
    declared: string[];
    checks: CheckResult[];
    /** By check name. A command runs in a sandbox of its own. */
    commandSandboxes: Map<string, PassEvidence["isolation"]>;
    /** One for each that the drill declares. */
    services?: ServiceFacts[];
    databases: { listed: string[]; examined: string[] } | "off";
    failure: Failure | null;
  };
  /** Null for an objective that the drill does not set. None holds if a step of a game day failed. */
  objectives: { rto: Objective; rpo: Objective; whyNoRpo?: string; failedSteps?: string[] };
}
