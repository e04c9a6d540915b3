import type { Inventory } from "../checks/outbound.ts";
import type { Verification } from "../checks/verify.ts";
import { formatLsn } from "../core/lsn.ts";
import { type Micros, timeOrNull } from "../core/time.ts";
import { outboundInSettings } from "../recovery/physical/outbound.ts";
import type { ReplayPlan } from "../recovery/physical/plan/plan.ts";
import { routeFrom } from "../recovery/physical/plan/timelines.ts";
import type { StopPoint } from "../recovery/physical/stop.ts";
import type { Failure, Phase, RecoveryFacts, Report } from "../result/report.ts";
import type { Run } from "../result/run.ts";
import type { Target } from "../spec/target.ts";
import { timelineAt } from "../wal/history.ts";
import { deriveAssumptions } from "./assumptions/conditions.ts";
import { assembleReport } from "./report/assemble.ts";
import { measuredRpo, measuredRto, type WallClock } from "./report/objectives.ts";
import type { Session } from "./session.ts";

/** What has been learnt about one target so far. A report can be made of it at any stage. */
export interface Attempt {
  target: Target;
  plan?: ReplayPlan;
  stop?: StopPoint;
  verification?: Verification;
  inventory?: Inventory;
  failure?: Failure;
  wall?: WallClock;
  /** It shares one restore with other targets. */
  stepped?: boolean;
  phases?: Phase[];
  /** restore: where the data directory is. */
  directory?: string;
  cutover?: string[];
}

export interface Context {
  run: Run;
  session: Session;
  kind: Report["kind"];
  /** The time of the archive's newest record. */
  newestRecord: Micros | null;
  /** What the RPO counts back from: the run's start, or with people's phases before it, the machine's. */
  lostAt?: Date;
}

export function reportOf(
  attempt: Attempt,
  phases: Phase[],
  { run, session, kind, newestRecord, lostAt = run.startedAt }: Context,
): Report {
  const { drill, restoration } = session;
  const { target, plan, stop, verification, inventory } = attempt;
  const resolved = plan?.resolved ?? (stop ? `lsn:${formatLsn(stop.lastRecord)}` : null);
  const recovery = plan ? recoveryFacts(attempt, plan, session) : null;
  return assembleReport(run, drill, {
    kind,
    failure: attempt.failure ?? verification?.failure ?? null,
    source: session.source?.facts() ?? null,
    sandbox: session.provision?.facts ?? null,
    target: { requested: target.requested, resolved, seed: plan?.seed ?? null },
    recovery,
    ...(attempt.cutover && { cutover: attempt.cutover }),
    phases,
    rto: measuredRto(phases, attempt.wall ?? { writableMs: null, measuredMs: null }, drill.objectives.rto),
    rpo: measuredRpo(lostAt, newestRecord, drill.objectives.rpo),
    checks: verification?.checks ?? skippedChecks(session),
    outbound: [
      ...(restoration ? outboundInSettings(restoration) : []),
      ...(inventory?.outbound ?? []),
      ...(verification?.queues ?? []),
    ],
    assumptions: deriveAssumptions(attempt, phases, session),
  });
}

function recoveryFacts(
  { stop, directory }: Attempt,
  plan: ReplayPlan,
  { drill, restoration, source }: Session,
): RecoveryFacts {
  const { backup, route } = restoration?.site.survey ?? plan;
  const { geometry } = route;
  return {
    backup: backup.label,
    backupEndedAt: timeOrNull(backup.endedBy),
    postgresMajor: restoration?.site.profile.major ?? backup.postgresMajor,
    timeline: stop ? timelineAt(route.lineage, stop.lastRecord) : route.timeline,
    lsn: stop ? formatLsn(stop.end) : null,
    lastCommitAt: timeOrNull(stop?.lastCommitAt),
    procedure: drill.recovery,
    baseBytes: restoration?.base.storedBytes ?? null,
    walBytes: stop ? Number(stop.end - backup.startLsn) : null,
    restoredBytes: restoration?.base.restoredBytes ?? null,
    firstSegment: route.nameAt(geometry.segmentAt(backup.startLsn)),
    lastSegment: stop ? route.nameAt(geometry.segmentAt(stop.end - 1n)) : null,
    pageCache: source?.facts().remote === false ? (restoration?.base.pageCache ?? null) : null,
    directory: directory ?? null,
  };
}

function skippedChecks({ drill }: Session): Report["checks"] {
  return drill.checks.map((check) => ({
    name: check.name,
    type: check.type,
    database: check.database ?? drill.database,
    status: "skipped",
    severity: check.severity,
    examined: null,
    violations: null,
    value: null,
    durationMs: null,
    message: "The run ended before it.",
    samples: [],
    counts: {},
  }));
}

/** The archive's newest timestamped record, whatever the target. Null if it cannot be read: an RPO is never guessed. */
export async function findNewestRecord({ repository, restoration, guard, drill }: Session): Promise<Micros | null> {
  const survey = restoration?.site.survey;
  const newest = repository?.backups[0];
  if (!repository || !newest || guard.signal.aborted) return null;
  try {
    const route = await routeFrom(repository, newest, drill.timeline);
    if (survey?.sawEnd && survey.backup.label === newest.label && survey.route.timeline === route.timeline)
      return survey.lastTime;
    const archived = await guard.watch("reading the archive's end", repository.newestTime(route, newest, route.last));
    // WAL that came inside the backup may be newer than any in the archive.
    return archived === null || survey?.route.bundled.size
      ? Math.max(archived ?? 0, survey?.lastTime ?? 0) || null
      : archived;
  } catch {
    return null;
  }
}
