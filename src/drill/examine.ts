import { outboundInCatalog } from "../checks/outbound.ts";
import { verify } from "../checks/verify.ts";
import type { ReplayedServer } from "../recovery/physical/cluster.ts";
import type { Run } from "../result/run.ts";
import type { Attempt } from "./attempt.ts";
import type { Drill } from "./file/schema.ts";
import type { Session } from "./session.ts";

/** The verify phase: runs a drill's checks on a copy, lists what in it could act, and notes both in the attempt. */
export async function examine(
  run: Run,
  session: Session,
  drill: Drill,
  attempt: Attempt,
  arrival: ReplayedServer,
): Promise<void> {
  const { guard } = session;
  const { workspace } = await session.open();
  const { server, stop } = arrival;
  const backup = attempt.plan?.backup;
  const recoveredTo = attempt.plan?.time ?? stop.lastTime ?? backup?.endedBy ?? backup?.startedBy ?? 0;
  attempt.stop = stop;
  run.emit({ type: "phase-started", phase: "verify" });
  const subject = { server, recoveredTo, scratchDir: workspace.folder("checks") };
  // Checks have timeouts of their own, and may rightly be silent for longer than a stall.
  const both = Promise.all([
    verify({ ...run, signal: guard.signal }, drill, subject),
    outboundInCatalog(server, arrival.database),
  ]);
  [attempt.verification, attempt.inventory] = await guard.race(both);
  run.emit({ type: "phase-ended", phase: "verify" });
}
