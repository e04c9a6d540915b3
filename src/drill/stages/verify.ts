import type { SoundTables } from "../../checks/integrity/sound-tables.ts";
import { outboundInCatalog } from "../../checks/outbound.ts";
import { type Verification, verify } from "../../checks/verify.ts";
import { queryOnce } from "../../postgres/server.ts";
import { type CopySurvey, surveyCopy } from "../../production/likeness.ts";
import type { RecoveredServer } from "../../recovery/recovery.ts";
import type { Watchdog } from "../../recovery/watchdog.ts";
import type { Outbound } from "../../result/report.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import { recallBaseline } from "../../state/baselines.ts";
import { answered } from "../production/consult.ts";
import type { Repository } from "./open.ts";

export interface VerifiedCopy extends Omit<Verification, "queues"> {
  /** What in the databases could act, and the drill's queues. */
  outbound: Outbound[];
  /** What it has of the things that production was asked about, if production answered. */
  survey?: CopySurvey;
}

/** Runs the built-in and the declared checks, and lists what in the copy could reach outside. */
export async function verifyCopy(
  { lifecycle, workspace, drill: asked }: Repository,
  drill: DrillSpec,
  { server, database, recoveredTo }: RecoveredServer,
  soundTables?: SoundTables,
): Promise<VerifiedCopy> {
  const { run, watchdog } = lifecycle;
  const { signal } = watchdog;
  const production = answered(asked);
  // First, since the checks may create extensions.
  const survey = production && (await watchdog.race(surveyCopy(server, database, production, signal)));
  // Checks have timeouts of their own, and may rightly be silent for longer than a stall.
  const [{ queues, assumptions, ...verification }, inventory] = await watchdog.race(
    Promise.all([
      verify({ ...run, signal }, drill, {
        server,
        recoveredTo,
        soundTables,
        scratchDir: workspace.folder("checks"),
        outages: watchdog.outages,
        baselineOf: (check, lane) => recallBaseline(drill, check, recoveredTo, lane),
      }),
      outboundInCatalog(server, database, signal),
    ]),
  );
  return {
    ...verification,
    survey,
    outbound: [...inventory.outbound, ...queues],
    assumptions: [...inventory.assumptions, ...assumptions],
  };
}

/** Integrity checks load amcheck, which a read-only server cannot do. */
export function needsWritableCopy({ integrity, checks, services }: DrillSpec): boolean {
  return (
    integrity !== "off" || services.length > 0 || checks.some((check) => check.type === "command" || "reapply" in check)
  );
}

/** Repeated erasures come after the first sync, and must be as durable as the rest. */
export async function syncIfWritten(copy: RecoveredServer, { wrote }: VerifiedCopy, watchdog: Watchdog): Promise<void> {
  if (!wrote) return;
  await watchdog.race(queryOnce(copy.server, copy.database, "checkpoint"));
  await copy.sync();
}
