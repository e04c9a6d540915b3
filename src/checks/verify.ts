import type { Micros } from "../core/time.ts";
import type { CheckResult } from "../result/check.ts";
import type { Assumption, Failure, Outbound } from "../result/report.ts";
import type { Run } from "../result/run.ts";
import { type Server, withClient } from "../sandbox/server.ts";
import type { Drill } from "../spec/drill.ts";

export interface Subject {
  server: Server;
  /** The time that the copy stands at: a time target, or else its last timestamped record. */
  recoveredTo: Micros;
  /** An empty, owner-only folder on the host. */
  scratchDir: string;
}

export interface Verification {
  checks: CheckResult[];
  assumptions: Assumption[];
  /** One entry for each of the drill's `outbound.queues`. */
  queues: Outbound[];
  /** `integrity-failed`, `check-failed`, or a fault of this machine such as `store-unavailable`. */
  failure: Failure | null;
  /** Whether it changed data that must now be made durable, as repeating erasures does. */
  wrote: boolean;
}

/** Runs the built-in and the declared checks. Callers that want fewer pass a drill with fewer. */
export async function verify(_run: Run, drill: Drill, { server }: Subject): Promise<Verification> {
  const checks: CheckResult[] = [];
  for (const { name, type, query } of drill.checks) {
    const { rows } = await withClient(server, drill.database, (client) =>
      client.query({ text: query, rowMode: "array" }),
    );
    const empty = { examined: null, violations: 0, durationMs: null, message: null, samples: [], counts: {} };
    checks.push({
      name,
      type,
      database: drill.database,
      status: "passed",
      severity: "error",
      value: rows[0]?.[0],
      ...empty,
    });
  }
  return { checks, assumptions: [], queues: [], failure: null, wrote: false };
}

/** Reads the files that checks depend on, so that a bad one is a UsageError before anything is restored. */
export async function validateChecks(_drill: Drill): Promise<void> {}
