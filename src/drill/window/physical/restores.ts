import { type CopyDigest, digestCopy } from "../../../checks/integrity/two-routes/digest-copy.ts";
import { formatLsn, type Lsn } from "../../../core/lsn.ts";
import type { Micros } from "../../../core/time.ts";
import type { ReplayedServer } from "../../../recovery/physical/cluster.ts";
import type { Physical } from "../../../recovery/physical/recovery.ts";
import type { StopCondition } from "../../../recovery/physical/stop.ts";
import type { Failure } from "../../../result/report.ts";
import type { Route } from "../../../wal/route.ts";
import { isDamage, type Visit } from "../examine.ts";
import type { WindowContext } from "./context.ts";
import { entryOf, type Member } from "./members.ts";

/** A backup, and how far to replay it. */
export interface Journey {
  member: Member;
  route: Route;
  to: Lsn | "its end" | "the archive's end";
}

/** What to do with the copy there. */
interface Inspection {
  check?: boolean;
  digest?: boolean;
}

interface Arrival {
  lsn: Lsn;
  reachedAt: Micros;
  digest?: CopyDigest;
}

type Fault = Pick<Failure, "code" | "message">;

/** Restores a backup. If that meets damage, it is entered in the ledger, and nothing is returned. */
export async function restore(
  context: WindowContext,
  journey: Journey,
  inspection: Inspection,
): Promise<Arrival | undefined> {
  const { member, to } = journey;
  let aimed = journey;
  try {
    return await context.examiner.restore(visitOf(journey), (copy) => {
      if (to === "its end") context.members.noteEnd(member, copy.stop.end);
      else aimed = { ...journey, to: copy.stop.end };
      return inspect(context, member, copy, inspection);
    });
  } catch (fault) {
    if (!isDamage(fault)) throw fault;
    if (await isExplainedByWal(context, aimed, fault)) return undefined;
    if (to !== "its end" && fault.code !== "backup-damaged") {
      // Only its own end tells a bad backup from data that went bad after it, and which WAL it brings along.
      const wasEndKnown = member.backup.endLsn !== null;
      if (!(await passesAt(context, { ...journey, to: "its end" }))) return undefined;
      if (!wasEndKnown && (await isExplainedByWal(context, aimed, fault))) return undefined;
    }
    await blameBackup(context, aimed, fault);
    return undefined;
  }
}

/** Whether it can be restored, and passes the built-in checks there. */
export async function passesAt(context: WindowContext, journey: Journey): Promise<boolean> {
  return (await restore(context, journey, { check: true })) !== undefined;
}

/** Reads and verifies every object of a backup, and starts no server. */
export async function readBackup(context: WindowContext, member: Member, route: Route): Promise<void> {
  const journey = { member, route, to: "its end" } as const;
  await context.examiner.read(visitOf(journey)).catch((fault: unknown) => {
    if (!isDamage(fault)) throw fault;
    return blame(context, journey, fault);
  });
}

/** Enters a failure under the WAL file that explains it, or else under its backup. */
export async function blame(context: WindowContext, journey: Journey, fault: Fault): Promise<void> {
  if (!(await isExplainedByWal(context, journey, fault))) await blameBackup(context, journey, fault);
}

async function isExplainedByWal({ lostWal }: WindowContext, journey: Journey, { code }: Fault): Promise<boolean> {
  if (code === "backup-damaged" || code === "integrity-failed") return false;
  const { member, route, to } = journey;
  const lsn = to === "its end" ? member.backup.endLsn : to;
  const last = typeof lsn === "bigint" ? Math.min(route.geometry.segmentAt(lsn - 1n), route.last) : route.last;
  return (await lostWal.read(journey, lostWal.legOf(member, null, route).first, last)) !== null;
}

/** What fails only beyond the backup's end may have come from production, and does not rule the backup out. */
async function blameBackup({ book }: WindowContext, journey: Journey, { code, message }: Fault): Promise<void> {
  const { member, route, to } = journey;
  const { label } = member.backup;
  const where = to === "the archive's end" ? label : `${label}, restored to ${nameOf(journey)}`;
  const placed = message.includes(label) ? message : `In ${where}: ${message}`;
  const stop = typeof to === "bigint" ? { timeline: route.timeline, lsn: String(to) } : undefined;
  const { stamp } = await entryOf(book, member);
  const isRuledOut = to === "its end" || code === "backup-damaged";
  book.recordLoss(member.id, { code, message: placed }, { backup: member.id, stamp, stop, isRuledOut });
}

/** The digest comes first, since the checks write to the catalog. If it cannot be made, they tell whose fault that is. */
async function inspect(
  { examiner, book }: WindowContext,
  member: Member,
  { server, database, stop, recoveredTo }: ReplayedServer,
  inspection: Inspection,
): Promise<Arrival> {
  const digest = inspection.digest
    ? await digestCopy(server, database, stop.end, examiner.run.signal).catch(async (error: unknown) => {
        await examiner.check(server);
        throw error;
      })
    : undefined;
  if (inspection.check) {
    await examiner.check(server);
    (await entryOf(book, member)).isChecked = true;
  }
  return { lsn: stop.end, reachedAt: recoveredTo, digest };
}

function nameOf({ to }: Journey): string {
  return typeof to === "bigint" ? formatLsn(to) : to;
}

function stopOf({ member, to }: Journey): StopCondition {
  if (to === "the archive's end") return { kind: "end" };
  const lsn = to === "its end" ? member.backup.endLsn : to;
  return lsn === null ? { kind: "consistent" } : { kind: "up-to", lsn };
}

function visitOf(journey: Journey): Visit<Physical> {
  const { member, route } = journey;
  const { id, backup, cluster: repository } = member;
  const target = { requested: nameOf(journey), kind: "immediate" } as const;
  const plan = { repository, target, backup, route, until: stopOf(journey), resolved: null, time: null, seed: null };
  return { id, label: backup.label, plan };
}
