import { join } from "node:path";
import { ifThrown } from "../../core/errors.ts";
import { withScope } from "../../core/scope.ts";
import { LookupError } from "../../postgres/catalog/tables.ts";
import type { Server } from "../../postgres/server.ts";
import { SqlSession } from "../../postgres/sql-session.ts";
import type { Salvage } from "../../result/incident.ts";
import type { IncidentRun } from "../incident/incident-run.ts";
import type { DamagedRowSaver } from "./capture.ts";
import { countOutcome, eventTriggers, screenHistory, triggersOn } from "./decide.ts";
import { screenErased } from "./erased.ts";
import { CONFLICTS_FILE, PATCH_FILE, writeConflicts, writePatch } from "./files.ts";
import { prepare, ROUTINE_SETTINGS, routine } from "./routine.ts";
import { inKeyOrder, readRules } from "./rules.ts";
import { EXACT_SETTINGS } from "./shape.ts";
import { type StagedTable, stage } from "./stage.ts";
import type { DamageTrace } from "./trace.ts";

/**
 * Holds the damaged rows against the latest copy, which is left as it was, and fills in the summary. Returns the scratch
 * folder of the two files, so that a run cut short hands over no half of a patch.
 */
export async function compare(
  { pipeline }: IncidentRun,
  server: Server,
  { capture, trace, summary }: { capture: DamagedRowSaver; trace: DamageTrace; summary: Salvage },
): Promise<string> {
  const scratchDir = pipeline.workspace.folder("salvage");
  const { drill } = pipeline;
  const { signal } = pipeline.watchdog;
  return withScope(async (scope) => {
    const session = await SqlSession.open(scope, server, summary.database, { signal, writable: true });
    await session.client.query([...EXACT_SETTINGS, ...ROUTINE_SETTINGS].join(""));
    const all: StagedTable[] = [];
    for (const table of capture.tables.values()) all.push(await stage(session, table, all.length + 1));

    const checks = drill.checks.filter(({ database = drill.database }) => database === summary.database);
    const accepted = all.filter(({ refused }) => !refused);
    const rules = await readRules(session, accepted, checks);
    const ordered = inKeyOrder(accepted, rules);
    for (const check of checks.filter((check) => check.type === "erased")) {
      // A check that names what is not there is reported when the checks run.
      await screenErased(session, all, check, { scope, scratchDir, signal }).catch(ifThrown(LookupError, null));
    }
    for (const staged of ordered) {
      await session.client.query(prepare(staged));
      await screenHistory(session, staged, trace, capture.names);
    }
    if (ordered.length > 0) await session.query(routine(ordered, rules, "rehearsal"));

    const restoring: StagedTable[] = [];
    for (const staged of [...ordered, ...all.filter(({ refused }) => refused)]) {
      const { undoes, ...table } = await countOutcome(session, staged);
      const altered = capture.altered.has(table.table) && table.refused;
      if (table.deleted + table.changed + table.inserted > 0 || altered) summary.tables.push(table);
      summary.restorable += table.restorable;
      summary.conflicts += table.conflicts;
      if (table.restorable === 0) continue;
      restoring.push(staged);
      summary.triggers.push(...(await triggersOn(session, staged, undoes)));
    }
    if (restoring.length > 0) summary.triggers.push(...(await eventTriggers(session)));
    await writePatch(join(scratchDir, PATCH_FILE), session, restoring, rules, summary);
    await writeConflicts(join(scratchDir, CONFLICTS_FILE), session, all);
    return scratchDir;
  });
}
