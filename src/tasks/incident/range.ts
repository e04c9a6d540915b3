import type { Backup } from "../../backup/catalogue.ts";
import { DrillError, UsageError } from "../../core/errors.ts";
import type { StopLookup } from "../../recovery/physical/feed/feed.ts";
import type { ReplayPlan } from "../../recovery/physical/plan/plan.ts";
import { descendsFrom } from "../../recovery/physical/plan/timelines.ts";
import type { Restoration } from "../../recovery/physical/restoration.ts";
import type { StopCondition } from "../../recovery/physical/stop.ts";
import { parseTarget, type Target } from "../../spec/target.ts";
import type { IncidentRun } from "./inquiry.ts";

/** Two points in the past, as the user gave them. */
export interface Bounds {
  from?: Target;
  to: Target;
}

/** A stretch of one line of history. */
export interface Range {
  /** Its goal is the stretch's end, and its backup the one to restore. */
  plan: ReplayPlan;
  /** Null for the moment at which that backup becomes consistent. */
  from: StopCondition | null;
  /** The backups before that one on the same line, newest first. */
  older: Backup[];
}

export function parseBounds({ from, to = "latest" }: { from?: string; to?: string }): Bounds {
  return { from: from === undefined ? undefined : parseBound("--from", from), to: parseBound("--to", to) };
}

function parseBound(flag: string, written: string): Target {
  let target: Target;
  try {
    target = parseTarget(written);
  } catch (error) {
    throw error instanceof UsageError ? new UsageError(`${flag}: ${error.message}`) : error;
  }
  if (!["immediate", "random", "worst"].includes(target.kind) && (target.kind !== "latest" || flag === "--to"))
    return target;
  throw new UsageError(`${flag}: "${written}" does not bound a range; give a time, "2h ago", lsn:…, xid:… or name:…`);
}

/** Without a `from`, the range starts at the newest backup before its end. */
export async function planRange(inquiry: IncidentRun, bounds: Bounds): Promise<Range> {
  const { session, run } = inquiry;
  const end = await session.plan(bounds.to, run.startedAt);
  const { backups } = (await session.open()).repository;
  const line = backups
    .slice(backups.indexOf(end.backup))
    .filter((each) => each === end.backup || descendsFrom(end.route.lineage, each));
  const startAt = (backup: Backup, from: StopCondition | null): Range => ({
    plan: { ...end, backup },
    from,
    older: line.slice(line.indexOf(backup) + 1),
  });
  if (!bounds.from) return startAt(end.backup, null);
  try {
    const start = await session.plan(bounds.from, run.startedAt);
    const usable = line.find((backup) => backup.startLsn <= start.backup.startLsn);
    if (start.backup.startLsn > end.backup.startLsn || (start.time ?? 0) > (end.time ?? Infinity)) throw backwards();
    if (usable) return startAt(usable, start.goal);
  } catch (error) {
    if (!(error instanceof DrillError && error.code === "target-before-backup")) throw error;
  }
  const oldest = line.at(-1) ?? end.backup;
  const text = `--from lies before the oldest backup, ${oldest.label}; commits before that backup's end were not examined.`;
  inquiry.note("warn", text);
  inquiry.limits.push({ id: "range", text });
  return startAt(oldest, null);
}

/** Restores the range's backup. `start` leads to the beginning of the range. */
export async function restoreRange(
  inquiry: IncidentRun,
  { plan, from }: Range,
): Promise<Restoration & { start: StopLookup }> {
  const { endLsn, label } = plan.backup;
  const first: StopCondition = from ?? (endLsn === null ? { kind: "consistent" } : { kind: "up-to", lsn: endLsn });
  inquiry.attempt.plan = plan;
  inquiry.note("info", `Restoring ${label}`);
  const restoration = await inquiry.session.restore(inquiry.run, plan, [first, plan.goal]);
  const start: StopLookup = () => {
    const finding = restoration.site.survey.findings.find(({ goal }) => goal === first);
    if (finding && "fault" in finding) throw finding.fault;
    if (from && finding && finding.stop.end > (restoration.destination(0)()?.end ?? 0n)) throw backwards();
    return finding?.stop;
  };
  return { ...restoration, start };
}

function backwards(): UsageError {
  return new UsageError("--from lies after --to.");
}
