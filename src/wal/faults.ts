import { DrillError } from "../core/errors.ts";
import { formatTime, type Micros } from "../core/time.ts";

function reach(lastTime: Micros | null): string {
  return lastTime === null ? "" : ` The last recoverable time is ${formatTime(lastTime)}.`;
}

/** For a fault that a later backup gets past, so that the time before it is not the last. */
export function withoutReach(message: string): string {
  return message.replace(/ The last recoverable time is \S+\./, "");
}

export function walGap(
  name: string,
  lastTime: Micros | null = null,
  because = "is missing from the archive",
): DrillError {
  return new DrillError(
    "wal-gap",
    `The WAL file ${name} ${because}.${reach(lastTime)}`,
    "Put it back from another copy, or take a new base backup now: nothing after the hole can be recovered from this one.",
  );
}

export function walCorrupt(name: string, cause: string, lastTime: Micros | null = null): DrillError {
  return new DrillError(
    "wal-corrupt",
    `The WAL file ${name} is damaged: ${cause}.${reach(lastTime)}`,
    "Replace it from another copy, or take a new base backup now. A segment that was copied unfinished must be named NAME.partial.",
  );
}

export function walIncomplete(name: string, lastTime: Micros | null): DrillError {
  return new DrillError(
    "wal-gap",
    `From the WAL file ${name} on, the server ran with wal_level = minimal, which leaves changes out of the WAL.${reach(lastTime)}`,
    "Take a new base backup now: nothing after that point can be recovered from this one.",
  );
}

/** Adds what is still recoverable to a fault that a source raised without knowing it. */
export function withReach(error: unknown, lastTime: Micros | null): unknown {
  if (!(error instanceof DrillError) || error.code !== "wal-corrupt") return error;
  return new DrillError(error.code, error.message + reach(lastTime), error.hint);
}

export function targetNotReached(what: string, lastTime: Micros | null): DrillError {
  return new DrillError(
    "target-not-reached",
    `The archive ends before ${what}.${reach(lastTime)}`,
    "Choose an earlier target or latest. If the database was running then, check that archiving works and that archive_timeout is set.",
  );
}

export function targetInOutage(what: string, lastTime: Micros | null, resumedAt: Micros): DrillError {
  const before = lastTime === null ? "" : ` Before it, the last recoverable time is ${formatTime(lastTime)}.`;
  return new DrillError(
    "target-not-reached",
    `The archive has nothing for ${what}: one timeline ends before it, and the next timeline began at ${formatTime(resumedAt)}.${before}`,
    "Choose a time outside that stretch. If the old primary was running then, what it committed was never archived.",
  );
}
