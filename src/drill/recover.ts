import { roundMs } from "../core/clock.ts";
import { withClient } from "../postgres/server.ts";
import type { ReplayedServer } from "../recovery/physical/cluster.ts";
import type { Restoration } from "../recovery/physical/restoration.ts";
import type { Run } from "../result/run.ts";
import type { Attempt } from "./attempt.ts";
import { examine } from "./examine.ts";
import type { Session } from "./session.ts";

export interface Recovered {
  arrival: ReplayedServer;
  restoration: Restoration;
}

export interface RecoverOptions {
  /** Use this backup rather than the newest that suits the target. */
  backup?: string;
  /** Runs on the checked copy, inside the measured time. */
  finish?(recovered: Recovered, attempt: Attempt): Promise<void>;
}

/** The procedure whose time is the RTO, for a drill and for the real thing: plan, restore, replay, check, sync. */
export async function recover(
  run: Run,
  session: Session,
  attempt: Attempt,
  options: RecoverOptions,
): Promise<Recovered> {
  const began = run.clock();
  const elapsed = (): number => roundMs(run.clock() - began);
  run.emit({ type: "phase-started", phase: "fetch" });
  attempt.plan = await session.plan(attempt.target, run.startedAt, options.backup);
  run.emit({
    type: "note",
    level: "info",
    text: `Restoring ${attempt.plan.backup.label} to ${attempt.plan.resolved ?? attempt.target.requested}`,
  });
  const restoration = await session.restore(run, attempt.plan);
  const { copy, site, base } = restoration;
  const arrival = await copy.promoteAt(restoration.destination(0));
  attempt.wall = { writableMs: elapsed(), measuredMs: null };
  site.meter.reportSteps();

  const outside = base.folders.filter((folder) => folder.outside).map(({ path }) => path);
  async function sync(): Promise<void> {
    const from = run.clock();
    await copy.sync(outside);
    run.emit({
      type: "step",
      phase: "replay",
      name: "syncing to disk",
      durationMs: roundMs(run.clock() - from),
    });
    run.emit({ type: "phase-ended", phase: "replay", bytes: Number(arrival.stop.end - site.survey.backup.startLsn) });
  }
  // The disk works on the sync while the processors work on the checks.
  await Promise.all([sync(), examine(run, session, session.drill, attempt, arrival)]);
  if (attempt.verification?.wrote) {
    await session.guard.race(withClient(arrival.server, arrival.database, (client) => client.query("checkpoint")));
    await copy.sync(outside);
  }
  await options.finish?.({ arrival, restoration }, attempt);
  attempt.wall.measuredMs = elapsed();
  return { arrival, restoration };
}
