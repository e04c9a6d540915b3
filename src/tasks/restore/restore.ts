import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, UsageError } from "../../core/errors.ts";
import type { Attempt } from "../../drill/attempt.ts";
import type { Drill } from "../../drill/file/schema.ts";
import type { Recovered } from "../../drill/recover.ts";
import { runDrill } from "../../drill/run.ts";
import type { Session } from "../../drill/session.ts";
import { readControl } from "../../postgres/control-file.ts";
import { withClient } from "../../postgres/server.ts";
import { outboundInSettings } from "../../recovery/physical/outbound.ts";
import type { Restoration } from "../../recovery/physical/restoration.ts";
import type { Report } from "../../result/report.ts";
import type { Run } from "../../result/run.ts";
import { findBinDir } from "../../sandbox/binaries.ts";
import { handOver } from "../../sandbox/user.ts";
import { removeTree, workspaceAt } from "../../sandbox/workspace.ts";
import { cutoverSteps } from "./cutover.ts";
import { claimDestination, type RestoreOptions } from "./destination.ts";
import { holdOutbound } from "./hold.ts";
import { makeDurable, moveOut, placeTablespaces, type Tablespace } from "./install.ts";
import { tidyWal } from "./tidy-wal.ts";

const UNFIT_MACHINE = ["version-unsupported", "sandbox-unavailable", "isolation-unproven", "disk-full"];

/** The real recovery: a drill that works inside its destination, and ends by handing the copy over instead of deleting it. */
export async function runRestore(run: Run, drill: Drill, options: RestoreOptions): Promise<Report[]> {
  if (drill.targets.length > 1) throw new UsageError("A restore needs a single target; choose one with --target.");
  const destination = await claimDestination(drill, run.outDir, options);
  const workspace = workspaceAt(join(destination.dataDir, "pgrehearse-work"));
  await mkdir(workspace.root);
  const mapped = new Map([...destination.tablespaces].filter(([old]) => /^\d+$/.test(old)));
  await Promise.all([...mapped.values()].map(handOver));
  // The workspace is deleted only while it holds nothing that was recovered.
  let state = "untouched" as "untouched" | "in-workspace" | "moved" | "finished";

  async function finish({ arrival, restoration }: Recovered, attempt: Attempt): Promise<void> {
    state = "in-workspace";
    const tablespaces = await listTablespaces({ arrival, restoration });
    await restoration.copy.stop("INT");
    const { redoSegment } = await readControl(arrival.server.sandbox, arrival.server.dataDir);
    await moveOut(restoration, destination);
    state = "moved";
    attempt.directory = destination.dataDir;
    const lift = await holdOutbound(destination.dataDir, restoration, false);
    await tidyWal(destination.dataDir, restoration.site.survey, arrival.stop.end, redoSegment);
    const placed = await placeTablespaces(destination, tablespaces);
    await makeDurable(destination);
    const outbound = [
      ...outboundInSettings(restoration),
      ...(attempt.inventory?.outbound ?? []),
      ...(attempt.verification?.queues ?? []),
    ];
    const pgCtl = join(drill.sandbox.binDir ?? (await findBinDir(arrival.server.major)) ?? "", "pg_ctl");
    attempt.cutover = cutoverSteps({ destination, restoration, outbound, placed, lift, pgCtl });
    state = "finished";
  }

  async function rescue({ provision, restoration }: Session, attempt: Attempt): Promise<void> {
    if (!provision || state === "moved") return;
    // Nothing has been recovered, and the same command should work once the machine is put right.
    if (!restoration && mapped.size === 0 && UNFIT_MACHINE.includes(attempt.failure?.code ?? "")) return;
    state = "in-workspace";
    attempt.directory = destination.dataDir;
    await (restoration && keepUnfinished(restoration))?.catch((error: unknown) => {
      run.emit({
        type: "note",
        level: "warn",
        text: `What was recovered stays under ${workspace.root}: ${messageOf(error)}`,
      });
    });
  }

  async function keepUnfinished(restoration: Restoration): Promise<void> {
    await restoration.copy.abandon();
    await moveOut(restoration, destination);
    state = "moved";
    await holdOutbound(destination.dataDir, restoration, true);
    await placeTablespaces(destination, []);
    await makeDurable(destination);
  }

  const checks = drill.checks.filter(({ type }) => type !== "command");
  let reports: Report[] = [];
  try {
    reports = await runDrill(
      run,
      { ...drill, checks },
      { kind: "restore", backup: options.backup, workspace, mapped, finish, rescue },
    );
    return reports;
  } finally {
    const failure = reports[0]?.failure;
    if (state !== "in-workspace") await removeTree(workspace.root);
    if (state === "untouched") await destination.release();
    else if (failure) await destination.mark(`${failure.code}: ${failure.message}\n${failure.hint}\nRun ${run.id}.`);
    else if (state === "finished") await destination.unmark();
  }
}

async function listTablespaces({ arrival, restoration }: Recovered): Promise<Tablespace[]> {
  const sql = "select oid::text, spcname::text as name from pg_catalog.pg_tablespace";
  const { rows } = await withClient(arrival.server, arrival.database, (client) =>
    client.query<{ oid: string; name: string }>(sql),
  );
  const located = [...restoration.base.tablespaces, ...restoration.site.survey.needs.tablespaces];
  return rows.map(({ oid, name }) => ({
    oid,
    aliases: [oid, name, located.find((each) => each.oid === oid)?.location ?? oid],
  }));
}
