import type { Scope } from "../core/scope.ts";
import type { Micros } from "../core/time.ts";
import type { Server } from "../postgres/server.ts";
import type { SqlSession } from "../postgres/sql-session.ts";
import type { Baseline } from "../result/census.ts";
import type { CheckResult } from "../result/check.ts";
import type { Run } from "../result/run.ts";
import type { IsolationProof, Sandbox } from "../sandbox/sandbox.ts";
import type { Outages } from "../storage/outage.ts";
import type { SoundTables } from "./integrity/sound-tables.ts";

export const MAX_SAMPLES = 10;

/** How many rows tables have, by their database's name and their OID. */
export type RowCounts = Map<`${string}/${number}`, number | undefined>;

export interface CheckedCopy {
  server: Server;
  /** The time that the copy stands at: a time target, or else its last timestamped record. */
  recoveredTo: Micros;
  /** An empty, owner-only folder on the host. */
  scratchDir: string;
  /** What a `drift` check of this name saw in the drill's last pass, no later than `recoveredTo`. */
  baselineOf?(check: string, signal: AbortSignal): Promise<Baseline>;
  /** For a check that reads a bucket, to wait for it. */
  outages?: Outages;
  /** The tables of the drill's queues, which are meant to drain. */
  queueTables?: string[];
  /** Opens a command's sandbox on the services' network. */
  companion?: Sandbox["companion"];
  /** Shared by the targets of one restore. */
  soundTables?: SoundTables;
  /** Those that the integrity checks have just seen. */
  rowCounts?: RowCounts;
}

export interface CheckContext extends CheckedCopy {
  run: Run;
  /** Closed when the check ends. */
  scope: Scope;
  database: string;
  /** Aborted when the run is interrupted or the check's time is up. */
  signal: AbortSignal;
  /** Opens the check's transaction, which is closed for it. */
  begin(): Promise<SqlSession>;
}

export interface CheckFinding extends Partial<Pick<CheckResult, "value" | "samples" | "counts">> {
  /** Null when there were rows, but counting them would have cost more than the check. */
  examined: number | null;
  violations: number;
  /** One sentence, without row data. */
  message: string | null;
  /** It has nothing to compare with yet. */
  isSkipped?: boolean;
  /** Of the sandbox in which it ran a program of the user's. */
  isolation?: IsolationProof;
}

/** One kind of declared check. Transactions, time limits, emptiness and errors are the caller's business. */
export interface CheckKind<Spec> {
  /** Throws a UsageError if a file that the check needs is bad. */
  validate?(spec: Spec): Promise<void>;
  examine(spec: Spec, context: CheckContext): Promise<CheckFinding>;
}

/** Events reach the log, so they carry neither a check's value nor its offenders' keys. */
export function announce(run: Run, result: CheckResult): void {
  run.emit({ type: "check-ended", result: { ...result, value: null, samples: [] } });
}

/** The check cannot be answered as it is written. The message is fit for a report. */
export class CheckError extends Error {}

/** A paused copy cannot answer, though a promoted one may. */
export class NeedsPromotion extends CheckError {}
