import { startStopwatch } from "../../core/clock.ts";
import { type Scope, withScope } from "../../core/scope.ts";
import { type Database, listDatabases, openAnywhere } from "../../postgres/catalog/databases.ts";
import type { Server } from "../../postgres/server.ts";
import { SqlSession } from "../../postgres/sql-session.ts";
import { applicable } from "../../result/assumptions.ts";
import type { Assumption } from "../../result/report.ts";
import type { Run } from "../../result/run.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import { announce, type CheckedCopy, type RowCounts } from "../check.ts";
import type { CheckOutcome } from "../run/one.ts";
import { skipped } from "./findings.ts";
import { ASPECTS } from "./probe.ts";
import { type IntegrityScope, ProbeScheduler } from "./scheduler.ts";

const OFF = "Integrity checks were off, so damaged pages, indexes and sequences would not have been noticed.";

/** Every valid database in pg_database, and those whose relations were all listed and probed. */
export type DatabaseCoverage = { listed: string[]; examined: string[] } | "off";

/** The built-in checks, for every database of the cluster. */
export async function checkIntegrity(
  run: Run,
  drill: DrillSpec,
  { server, soundTables }: Pick<CheckedCopy, "server" | "soundTables">,
): Promise<{
  outcomes: CheckOutcome[];
  assumptions: Assumption[];
  databases: DatabaseCoverage;
  rowCounts?: RowCounts;
}> {
  if (drill.integrity === "off") {
    const outcomes = ASPECTS.map((aspect) => ({ result: skipped(aspect) }));
    return { outcomes, assumptions: [{ id: "integrity-off", text: OFF }], databases: "off" };
  }
  const clock = startStopwatch();
  const deep = drill.integrity === "deep";
  const scheduler = new ProbeScheduler(run, server, { deep }, soundTables);
  const checksums = await withScope((scope) => examineCluster(scope, run, drill, server, scheduler)).catch((error) => {
    run.signal.throwIfAborted();
    scheduler.findings.failCatalog("pages", drill.database, "the cluster's catalog", error);
    return true;
  });
  run.emit({ type: "step", phase: "verify", name: "integrity", durationMs: clock() });

  const structures = [scheduler.findings.outcome("pages"), scheduler.findings.outcome("indexes")];
  soundTables?.endTarget(
    structures.every(({ result }) => result.status === "passed") && scheduler.findings.unanswered.size === 0,
  );

  const outcomes = ASPECTS.map((aspect) =>
    aspect === "constraints" && !deep
      ? { result: { ...skipped(aspect), message: "Only with integrity: deep." } }
      : scheduler.findings.outcome(aspect),
  );
  for (const { result } of outcomes) if (result.status !== "skipped") announce(run, result);
  const limits = applicable({
    "integrity-standard":
      !deep &&
      "Rows were not checked against their constraints, and compressed values were not read. Set integrity: deep to do these.",
    "no-checksums":
      !checksums &&
      "The cluster has no data checksums, so corruption inside a page can go unnoticed, here and in production.",
    "no-heap-check":
      server.major < 14 && "PostgreSQL 13 cannot check the structure of rows, so table pages were only read.",
  });
  return {
    outcomes,
    assumptions: [...scheduler.findings.assumptions(), ...limits],
    databases: { listed: scheduler.listed, examined: scheduler.examined },
    rowCounts: scheduler.rowCounts,
  };
}

/** The checks of pages and indexes, for some relations of one database. On a paused copy only its files are scanned. */
export function checkRelations(
  run: Run,
  server: Server,
  database: string,
  relations: Required<IntegrityScope>,
): Promise<CheckOutcome[]> {
  return withScope(async (scope) => {
    const scheduler = new ProbeScheduler(run, server, relations);
    const session = await SqlSession.open(scope, server, database, { signal: run.signal });
    const databases = (await listDatabases(session)).filter(({ name }) => name === database);
    await session.client.query("commit");
    // Every copy is started with four connections for each core, and more.
    await scheduler.examine(session, databases, server.sandbox.cores + 1);
    return [scheduler.findings.outcome("pages"), scheduler.findings.outcome("indexes")];
  });
}

/** Returns whether the cluster has data checksums. */
async function examineCluster(
  scope: Scope,
  run: Run,
  drill: DrillSpec,
  server: Server,
  scheduler: ProbeScheduler,
): Promise<boolean> {
  const preferred = [drill.database, ...drill.checks.flatMap(({ database }) => database ?? [])];
  const session = await openAnywhere(scope, server, preferred, { signal: run.signal, writable: true });
  const all = await listDatabases(session);
  const [cluster] = await session.catalog<{ checksums: boolean; connections: number }>(
    "select current_setting('data_checksums')::bool as checksums, current_setting('max_connections')::int as connections",
  );
  await session.client.query("commit; set synchronous_commit = off");
  for (const { name } of all.filter(({ valid }) => !valid))
    scheduler.findings.remark("unchecked-databases", name, name);
  const valid = all.filter((database) => database.valid);
  scheduler.listed = valid.map(({ name }) => name);
  await openForNow(scope, session, valid);
  // The drill's own database is likely the largest, and the largest work should start first.
  valid.sort((a, b) => +(b.name === drill.database) - +(a.name === drill.database));
  await scheduler.examine(session, valid, (cluster?.connections ?? 0) - 4);
  return cluster?.checksums ?? false;
}

/** Databases that refuse connections, such as template0, admit them until the scope closes. */
export async function openForNow(scope: Scope, session: SqlSession, databases: Database[]): Promise<void> {
  for (const { oid } of databases.filter(({ allowsConnections }) => !allowsConnections)) {
    const allow = (yes: boolean): Promise<unknown> =>
      session.client.query(
        `update pg_catalog.pg_database set datallowconn = ${yes} where oid operator(pg_catalog.=) ${oid}`,
      );
    await allow(true);
    scope.defer(() => allow(false));
  }
}
