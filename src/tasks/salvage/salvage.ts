import { copyFile } from "node:fs/promises";
import { join } from "node:path";
import { formatBytes } from "../../core/units.ts";
import type { Drill } from "../../drill/file/schema.ts";
import type { PipelineOptions, PublishedReport } from "../../drill/options.ts";
import { type Server, startUpOptions } from "../../postgres/server.ts";
import { inDatabase } from "../../postgres/sql-session.ts";
import type { ReplayedServer } from "../../recovery/physical/cluster.ts";
import type { LoadedBase } from "../../recovery/physical/load.ts";
import type { ReplayPlan } from "../../recovery/physical/plan/plan.ts";
import { spareBytes } from "../../recovery/watchdog.ts";
import type { Salvage } from "../../result/incident.ts";
import { capture as runInside } from "../../sandbox/capture.ts";
import { parseTarget } from "../../spec/target.ts";
import { investigate } from "../incident/incident-run.ts";
import { databasesOf, viewAt, withoutPrepared } from "../incident/view.ts";
import { DamagedRowSaver } from "./capture.ts";
import { compare } from "./compare.ts";
import { locateCulprits } from "./culprits.ts";
import { CONFLICTS_FILE, PATCH_FILE } from "./files.ts";
import { noteLimits, salvageFailed, summarise } from "./summary.ts";
import { type DamageTrace, traceDamage } from "./trace.ts";

/** Writes the patch that undoes some transactions, and tries it on the latest copy. It throws only a UsageError. */
export function salvage(drill: Drill, xids: readonly number[], options: PipelineOptions): Promise<PublishedReport[]> {
  return investigate({ kind: "salvage", drill, target: parseTarget("latest") }, options, async (incident) => {
    const { pipeline } = incident;
    const { watchdog } = pipeline;
    const { culprits, plan } = await locateCulprits(incident, xids);
    options.observer.tell(await describeDisk(plan, pipeline.workspace.root));
    const loaded = await incident.restore(plan);
    const trace = await watchdog.race(traceDamage(loaded.context.prefetcher, culprits, plan.backup.startLsn));
    const capture = new DamagedRowSaver(loaded.context.sandbox.paths.work, trace.blind);
    await captureSteps(loaded, trace, capture);
    const latest = await withoutPrepared(await loaded.promote(0));
    incident.record({ recovered: latest });
    pipeline.endReplay();

    pipeline.beginVerify();
    const summary = await summarise(incident, latest, trace, capture.names);
    const folder = await watchdog.race(
      compare(incident, latest.server, { wal: loaded.context.prefetcher, capture, trace, summary }),
    );
    for (const name of [PATCH_FILE, CONFLICTS_FILE])
      await copyFile(join(folder, name), join(pipeline.run.outDir, name));
    incident.record({ own: { salvage: summary } });
    noteLimits(incident, summary, capture, trace);
    await watchdog.race(applyPatch(join(folder, PATCH_FILE), latest.server, summary.database));
    summary.applied = true;
    // Repeating erasures would hide a patch that brought someone back.
    const checks = drill.checks.map((check) => (check.type === "erased" ? { ...check, reapply: undefined } : check));
    incident.record({ verified: await pipeline.verify(latest, { ...drill, checks }) });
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

async function captureSteps(
  { cluster: copy, context }: LoadedBase,
  trace: DamageTrace,
  capture: DamagedRowSaver,
): Promise<void> {
  let database: string | undefined;
  for (const [step, commits] of trace.steps.entries()) {
    const stops = { removed: commits[0]?.commit.before, added: commits.at(-1)?.commit.after };
    for (const side of ["removed", "added"] as const) {
      const save = async (replayed: ReplayedServer): Promise<void> => {
        database ??= (await databasesOf(replayed)).get(trace.database);
        if (database === undefined) return;
        await inDatabase(replayed.server, database, context.watchdog.signal, (session) =>
          capture.save(session, commits, step, side),
        );
      };
      await viewAt(copy, () => stops[side], save);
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
