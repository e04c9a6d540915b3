import pg from "pg";
import { startStopwatch } from "../../core/clock.ts";
import { type Scope, withScope } from "../../core/scope.ts";
import type { Server } from "../../postgres/server.ts";
import type { Assumption } from "../../result/report.ts";
import type { Run } from "../../result/run.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import type { Answer } from "../attempt.ts";
import type { Subject } from "../check.ts";
import { type Database, listDatabases, openAnywhere } from "../databases.ts";
import type { Session } from "../session.ts";
import { skipped } from "./findings.ts";
import { ASPECTS } from "./probe.ts";
import { Sweep } from "./sweep.ts";

const ASSUMPTIONS = {
  "integrity-off": "Integrity checks were off, so damaged pages, indexes and sequences would not have been noticed.",
  "integrity-standard":
    "Constraints were not re-proved from the rows, nor indexes compared with their tables; integrity: deep does both.",
  "no-checksums": "The cluster has no data checksums, so altered bytes in a well-formed page cannot be noticed.",
  "no-heap-check": "PostgreSQL 13 cannot check the structure of rows, so table pages were only read.",
};
type AssumptionId = keyof typeof ASSUMPTIONS;

/** The built-in checks, for every database of the cluster. */
export async function checkIntegrity(
  run: Run,
  drill: DrillSpec,
  { server }: Subject,
): Promise<{ answers: Answer[]; assumptions: Assumption[] }> {
  const assume = (id: AssumptionId): Assumption => ({ id, text: ASSUMPTIONS[id] });
  if (drill.integrity === "off") {
    return { answers: ASPECTS.map((aspect) => ({ result: skipped(aspect) })), assumptions: [assume("integrity-off")] };
  }
  const clock = startStopwatch();
  const deep = drill.integrity === "deep";
  const sweep = new Sweep(run, server, deep);
  const checksums = await withScope((scope) => sweepCluster(scope, run, drill, server, sweep)).catch((error) => {
    run.signal.throwIfAborted();
    sweep.findings.fail("pages", drill.database, "the cluster's catalog", error);
    return true;
  });
  run.emit({ type: "step", phase: "verify", name: "integrity", durationMs: clock() });

  const answers = ASPECTS.map((aspect) =>
    aspect === "constraints" && !deep ? { result: skipped(aspect) } : sweep.findings.answer(aspect),
  );
  for (const { result } of answers) if (result.status !== "skipped") run.emit({ type: "check-ended", result });
  const applies = { "integrity-standard": !deep, "no-checksums": !checksums, "no-heap-check": server.major < 14 };
  const limits = Object.entries(applies).flatMap(([id, holds]) => (holds ? assume(id as AssumptionId) : []));
  return { answers, assumptions: [...sweep.findings.assumptions(), ...limits] };
}

/** Returns whether the cluster has data checksums. */
async function sweepCluster(scope: Scope, run: Run, drill: DrillSpec, server: Server, sweep: Sweep): Promise<boolean> {
  const preferred = [drill.database, ...drill.checks.flatMap(({ database }) => database ?? [])];
  const session = await openAnywhere(scope, server, preferred, { signal: run.signal, writable: true });
  const all = await listDatabases(session);
  const [cluster] = await session.catalog<{ checksums: boolean; connections: number }>(
    "select current_setting('data_checksums')::bool as checksums, current_setting('max_connections')::int as connections",
  );
  await session.client.query("commit; set synchronous_commit = off");
  for (const { name } of all.filter(({ valid }) => !valid)) sweep.findings.remark("unchecked-databases", name, [name]);
  const valid = all.filter((database) => database.valid);
  await openForNow(scope, session, valid);
  // The drill's own database is likely the largest, and the largest work should start first.
  const names = valid.map(({ name }) => name).sort((a, b) => +(b === drill.database) - +(a === drill.database));
  await sweep.examine(names, (cluster?.connections ?? 0) - 4);
  return cluster?.checksums ?? false;
}

/** Databases that refuse connections, such as template0, admit them until the scope closes. */
async function openForNow(scope: Scope, session: Session, databases: Database[]): Promise<void> {
  for (const { name } of databases.filter(({ allowsConnections }) => !allowsConnections)) {
    const allow = (yes: boolean): Promise<unknown> =>
      session.client.query(`alter database ${pg.escapeIdentifier(name)} allow_connections ${yes}`);
    await allow(true);
    scope.defer(() => allow(false));
  }
}
