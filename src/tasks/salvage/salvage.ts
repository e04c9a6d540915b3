import { copyFile } from "node:fs/promises";
import { join } from "node:path";
import { validateChecks } from "../../checks/verify.ts";
import { formatBytes } from "../../core/units.ts";
import { examine } from "../../drill/examine.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { type Server, startUpOptions } from "../../postgres/server.ts";
import { inDatabase } from "../../postgres/sql-session.ts";
import type { ReplayPlan } from "../../recovery/physical/plan/plan.ts";
import type { Restoration } from "../../recovery/physical/restoration.ts";
import { spareBytes } from "../../recovery/watchdog.ts";
import type { Salvage } from "../../result/incident.ts";
import type { Report } from "../../result/report.ts";
import type { Run } from "../../result/run.ts";
import { capture as runInside } from "../../sandbox/capture.ts";
import { parseTarget } from "../../spec/target.ts";
import { IncidentRun } from "../incident/inquiry.ts";
import { databasesOf, openAt, viewAt } from "../incident/view.ts";
import { Capture } from "./capture.ts";
import { CONFLICTS_FILE, compare, PATCH_FILE } from "./compare.ts";
import { locateCulprits } from "./culprits.ts";
import { noteLimits, salvageFailed, summarise } from "./summary.ts";
import { type DamageTrace, traceDamage } from "./trace.ts";

export { CONFLICTS_FILE, PATCH_FILE };

export interface SalvageRequest {
  xids: number[];
  /** Is told the disk that will be needed, before any is used. */
  announce(text: string): void;
}

/** Writes the patch that undoes some transactions, and tries it on the latest copy. It throws only a UsageError. */
export async function salvage(run: Run, drill: Drill, request: SalvageRequest): Promise<Report> {
  await validateChecks(drill);
  const inquiry = new IncidentRun(run, drill, parseTarget("latest"));
  return inquiry.report("salvage", async () => {
    const { session, attempt } = inquiry;
    const { culprits, plan } = await locateCulprits(inquiry, request.xids);
    attempt.plan = plan;
    request.announce(await describeDisk(plan, (await session.open()).workspace.root));
    const restoration = await session.restore(run, plan);
    const { copy, site } = restoration;
    const trace = await site.guard.race(traceDamage(site.survey, culprits, plan.backup.startLsn));
    const capture = new Capture(site.sandbox.paths.work, trace.blind);
    await captureSteps(restoration, trace, capture);
    const latest = await openAt(copy, restoration.destination(0));
    attempt.stop = latest.stop;
    run.emit({ type: "phase-ended", phase: "replay" });

    run.emit({ type: "phase-started", phase: "verify" });
    const summary = await summarise(inquiry, latest, trace, capture.names);
    const folder = await site.guard.race(compare(inquiry, latest.server, { capture, trace, summary }));
    for (const name of [PATCH_FILE, CONFLICTS_FILE]) await copyFile(join(folder, name), join(run.outDir, name));
    inquiry.found.salvage = summary;
    noteLimits(inquiry, summary, capture, trace);
    await site.guard.race(applyPatch(join(folder, PATCH_FILE), latest.server, summary.database));
    summary.applied = true;
    // Repeating erasures would hide a patch that brought someone back.
    const checks = drill.checks.map((check) => (check.type === "erased" ? { ...check, reapply: undefined } : check));
    await examine(run, session, { ...drill, checks }, attempt, latest);
    requireSomething(summary);
  });
}

async function describeDisk({ backup, route }: ReplayPlan, folder: string): Promise<string> {
  const wal = (route.last + 1 - route.geometry.segmentAt(backup.startLsn)) * route.geometry.segmentBytes;
  const base = backup.restoredBytes ?? backup.storedBytes;
  const copy =
    base === null
      ? "one copy of the cluster"
      : `${backup.restoredBytes === null ? "at least" : "about"} ${formatBytes(base)} for one copy of the cluster`;
  return (
    `Disk needed: ${copy} (twice that if the transactions locked a table), up to ${formatBytes(wal)} for WAL and growth, ` +
    `and several times the size of the damaged rows. The scratch disk has ${formatBytes(Math.max(0, await spareBytes(folder)))} to spare.`
  );
}

async function captureSteps({ copy, site }: Restoration, trace: DamageTrace, capture: Capture): Promise<void> {
  let database: string | undefined;
  for (const [step, deeds] of trace.steps.entries()) {
    const stops = { removed: deeds[0]?.commit.before, added: deeds.at(-1)?.commit.after };
    for (const side of ["removed", "added"] as const) {
      await viewAt(
        copy,
        () => stops[side],
        async (arrival) => {
          database ??= (await databasesOf(arrival)).get(trace.database);
          if (database === undefined) return;
          await inDatabase(arrival.server, database, site.guard.signal, (session) =>
            capture.save(session, deeds, step, side),
          );
        },
      );
    }
  }
}

/** The very file that the user gets, through psql as they would run it. Its errors may quote rows, so only a code is kept. */
async function applyPatch(file: string, server: Server, database: string): Promise<void> {
  await server.sandbox.put(file, PATCH_FILE);
  const env = {
    PGHOST: server.sandbox.paths.sockets,
    PGPORT: String(server.port),
    PGUSER: server.user,
    PGDATABASE: database,
    PGOPTIONS: `${startUpOptions(server.major)} -c client_min_messages=error`,
  };
  const psql = ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-v", "VERBOSITY=sqlstate", "-f", PATCH_FILE];
  const { exitCode, stderr } = await runInside(server.sandbox, psql, { env, cwd: server.sandbox.paths.work });
  if (exitCode !== 0)
    throw salvageFailed(`The patch failed on the latest copy, so do not apply it: ${stderr.split("\n").at(-1)}`);
}

function requireSomething({ tables }: Salvage): void {
  if (tables.length === 0 || tables.some(({ refused }) => !refused)) return;
  throw salvageFailed(
    `No table can be patched. ${tables.map(({ table, refused }) => `${table}: ${refused}.`).join(" ")}`,
  );
}
