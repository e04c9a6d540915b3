import { UsageError } from "../core/errors.ts";
import type { ReplayedServer } from "../recovery/physical/cluster.ts";
import type { ReplayPlan } from "../recovery/physical/plan/plan.ts";
import { descendsFrom } from "../recovery/physical/plan/timelines.ts";
import type { Restoration } from "../recovery/physical/restoration.ts";
import type { Run } from "../result/run.ts";
import type { Attempt } from "./attempt.ts";
import { examine } from "./examine.ts";
import { failureOf } from "./report/assemble.ts";
import type { Session } from "./session.ts";

type Planned = Attempt & { plan: ReplayPlan };

/**
 * Checks several targets on one restore that steps forward. `done` hears of each as it is settled.
 * Targets on another branch of history are left unsettled, for a restore of their own.
 */
export async function stepThrough(
  run: Run,
  session: Session,
  attempts: readonly Attempt[],
  backup: string | undefined,
  done: (attempt: Attempt) => void,
): Promise<void> {
  run.emit({ type: "phase-started", phase: "fetch" });
  const planned: Planned[] = [];
  await session.open();
  for (const attempt of attempts) {
    try {
      planned.push(Object.assign(attempt, { plan: await session.plan(attempt.target, run.startedAt, backup) }));
    } catch (error) {
      if (error instanceof UsageError) throw error;
      done(Object.assign(attempt, { failure: failureOf(run, error) }));
    }
  }
  const [lead] = planned.toSorted((a, b) => Number(a.plan.backup.startLsn - b.plan.backup.startLsn));
  if (!lead) return;
  const shares = ({ plan }: Planned): boolean =>
    plan.route.timeline === lead.plan.route.timeline &&
    descendsFrom(lead.plan.route.lineage, plan.backup) &&
    (plan.goal.kind !== "consistent" || plan.backup === lead.plan.backup);
  const sharing = planned.filter((attempt) => attempt === lead || shares(attempt));
  const restoration = await session.restore(
    run,
    lead.plan,
    sharing.map(({ plan }) => plan.goal),
  );

  for (let nth = 0; nth < sharing.length; nth++) {
    const last = nth === sharing.length - 1;
    const destination = restoration.destination(nth);
    const arrival = await (last ? restoration.copy.promoteAt(destination) : restoration.copy.advanceTo(destination));
    const attempt = sharing.find(({ plan }) => plan.goal === restoration.site.survey.findings[nth]?.goal) as Planned;
    attempt.stepped = true;
    if (last) run.emit({ type: "phase-ended", phase: "replay" });
    await (last && arrival
      ? examine(run, session, session.drill, attempt, arrival)
      : examinePaused(run, session, restoration, attempt, nth, arrival));
    done(attempt);
  }
}

/** A paused copy answers most checks for nothing. What it cannot answer is put to a promoted fork. */
async function examinePaused(
  run: Run,
  session: Session,
  restoration: Restoration,
  attempt: Attempt,
  nth: number,
  paused: ReplayedServer | null,
): Promise<void> {
  const { drill } = session;
  // Integrity checks load amcheck, which a read-only server cannot do.
  const writes =
    drill.integrity !== "off" || drill.checks.some((check) => check.type === "command" || "reapply" in check);
  if (paused && !writes) {
    await examine(run, session, drill, attempt, paused);
    if (!attempt.verification?.needsPromotion) return;
  }
  const fork = await restoration.copy.fork();
  await examine(run, session, drill, attempt, await fork.promoteAt(restoration.destination(nth)));
  await fork.discard();
}
