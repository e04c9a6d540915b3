import { count } from "../../core/units.ts";
import { findColumn, findTable } from "../../postgres/catalog/tables.ts";
import type { Outbound } from "../../result/report.ts";
import type { QueueSpec } from "../../spec/checks.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import type { CheckContext, CheckFinding } from "../check.ts";
import { ageAt, COUNT, rowsOf } from "../queries/fragments.ts";
import type { CheckRequest } from "../run/one.ts";

export function queueRequest(spec: QueueSpec, drill: DrillSpec): CheckRequest {
  const { name, timeout, database = drill.database } = spec;
  return { name, type: "queue", severity: "error", database, timeout, examine: (context) => countQueue(spec, context) };
}

/** Counts the messages that a worker would send again. Those beyond `maxPending` are violations. */
async function countQueue(spec: QueueSpec, { begin, recoveredTo }: CheckContext): Promise<CheckFinding> {
  const session = await begin();
  const table = await findTable(session, spec.table);
  const age = spec.since ? ageAt(recoveredTo, "min", findColumn(table, spec.since)) : "null";
  const found = await session.one(`select ${COUNT} as pending, ${age} as age from ${rowsOf(table, spec.pending)}`);
  const oldest = Number.isFinite(found.age) && { oldestMs: Math.max(0, Math.round(found.age)) };
  const pending = Number(found.pending);
  const violations = Math.max(0, pending - (spec.maxPending ?? pending));
  const excess = `Expected at most ${spec.maxPending} pending in ${spec.table} (maxPending), but ${count(pending, "message")} would be sent again.`;
  return { examined: null, violations, message: violations > 0 ? excess : null, counts: { pending, ...oldest } };
}

export function describeQueue(spec: QueueSpec, database: string, counts: Record<string, number>): Outbound {
  const { pending = null, oldestMs = null } = counts;
  return {
    kind: "queue",
    name: spec.name,
    database,
    stopped: "no worker runs in the sandbox, and it has no network",
    pending,
    oldestMs,
    drainMs: spec.rate && pending !== null ? Math.round((pending / spec.rate) * 1000) : null,
  };
}
