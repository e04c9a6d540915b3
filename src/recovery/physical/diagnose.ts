import { backupDamaged, DrillError, diskFull, isDiskFull } from "../../core/errors.ts";
import { formatLsn, type Lsn } from "../../core/lsn.ts";
import { sandboxUnavailable } from "../../sandbox/capture.ts";
import { walGap } from "../../wal/faults.ts";
import { scan } from "../../wal/follow.ts";
import type { WalPrefetcher } from "./feed/prefetcher.ts";
import { targetBeforeBackup } from "./plan/choose.ts";
import type { StopPoint } from "./stop.ts";

const MACHINE =
  /shared memory|out of memory|Cannot allocate|semaphore|administrator command|Input\/output error|Read-only file system|File too large|could not (load library|access file|fork|restore file)|resource manager with ID|configuration (file|parameter)|Permission denied|Too many open files/;
const OTHER_BUILD = /incompatible with server/;
const BASE =
  /backup_label|control file|could not (locate|find)|relation mapping|invalid page|could not (open|read|access status)|checksum|magic/;
const KILLED = 128 + 9;
const SEE_LOG = "See postgres.log beside the report.";

/** Checksums every record around the place where replay gave up, and throws if one is damaged. */
async function findDamage(
  { supply, route, backup }: WalPrefetcher,
  from: Lsn,
  last: number,
  stop: StopPoint | undefined,
): Promise<void> {
  const visit = ({ end }: { end: Lsn }): boolean => stop !== undefined && end >= stop.end;
  await scan(supply, route, { from: from > backup.startLsn ? from : backup.startLsn, visit, thorough: true }, { last });
}

/** PostgreSQL takes a damaged record for the end of the WAL, so ending early is the only sign of one. */
export async function explainShortReplay(
  survey: WalPrefetcher,
  reached: Lsn,
  stop: StopPoint | undefined,
): Promise<DrillError> {
  const { geometry } = survey.route;
  // From the segment's start, to learn the last recoverable time as well.
  const segment = geometry.segmentAt(reached);
  await findDamage(survey, geometry.startOf(Math.max(0, segment - 1)), survey.route.firstAbsent(segment) - 1, stop);
  const expected = stop ? formatLsn(stop.end) : "the target";
  return new DrillError(
    "replay-failed",
    `Replay ended at ${formatLsn(reached)} in ${survey.route.nameAt(segment)}, not at ${expected}.`,
    SEE_LOG,
  );
}

/** Whose fault it is that the server exited. Log wording drifts, so it is consulted last and loosely. */
export async function explainExit(
  survey: WalPrefetcher,
  exit: { status: number; logTail: readonly string[]; segment: number | undefined; stop: StopPoint | undefined },
): Promise<DrillError> {
  const { route, backup } = survey;
  const { status, logTail, segment, stop } = exit;
  const said = logTail.find(
    (line) => /(FATAL|PANIC):|terminated by signal/.test(line) && !/the database system is/.test(line),
  );
  const cause = said?.replace(/^.*?(FATAL|PANIC|LOG): +/, "") ?? logTail.at(-1) ?? `status ${status}`;
  const message = `PostgreSQL stopped during recovery: ${cause}.`;
  if (isDiskFull(logTail.join("\n"))) return diskFull(message);
  if (status === KILLED || /terminated by signal 9\b/.test(logTail.join("\n"))) {
    return sandboxUnavailable(
      "PostgreSQL was killed during recovery.",
      `The machine may have run out of memory. ${SEE_LOG}`,
    );
  }
  if (!said || MACHINE.test(cause))
    return sandboxUnavailable(message, `The sandbox lacks something that this backup needs. ${SEE_LOG}`);
  if (OTHER_BUILD.test(cause)) {
    return new DrillError(
      "version-unsupported",
      message,
      `Use a build of PostgreSQL made like production's. ${SEE_LOG}`,
    );
  }
  if (segment !== undefined) await findDamage(survey, route.geometry.startOf(Math.max(0, segment - 2)), segment, stop);
  if (cause.includes("WAL ends before")) {
    if (!survey.sawEnd) return targetBeforeBackup("the target", backup);
    return walGap(
      route.nameAt(route.last + 1),
      null,
      `is missing, and the backup ${backup.label} is not consistent without it`,
    );
  }
  return BASE.test(cause) ? backupDamaged(message) : new DrillError("replay-failed", message, SEE_LOG);
}
