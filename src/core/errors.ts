/** Causes that lie in the backup, the archive, the data or the runbook. No other code says that this run's backup is bad. */
const BACKUP_FAULTS = [
  "check-failed",
  "integrity-failed",
  "no-backup",
  "backup-damaged",
  "backups-disagree",
  "wal-gap",
  "wal-corrupt",
  "archive-unusable",
  "timeline-conflict",
  "not-production",
  "target-before-backup",
  "target-not-reached",
  "replay-failed",
  "check-never-fails",
  "check-never-passed",
  "salvage-failed",
  "step-failed",
  "service-failed",
] as const;

/** Each has a row in the manual's table of failures. */
export const FAILURE_CODES = [
  ...BACKUP_FAULTS,
  "source-unavailable",
  "store-unavailable",
  "production-unavailable",
  "sandbox-unavailable",
  "isolation-unproven",
  "version-unsupported",
  "disk-full",
  "stalled",
  "objective-unjudged",
  "target-ambiguous",
  "cause-unknown",
  "internal",
  "upload-failed",
  "mirror-unproven",
] as const;

export type FailureCode = (typeof FAILURE_CODES)[number];

/** An expected failure: it prints as a sentence and a hint, never as a stack. */
export class DrillError extends Error {
  constructor(
    readonly code: FailureCode,
    message: string,
    readonly hint: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** A bad drill file, input file or argument: exit 2, and no report. */
export class UsageError extends Error {}

export function unreadableInput(path: string, cause: unknown): UsageError {
  return new UsageError(`${path}: cannot be read: ${messageOf(cause)}`);
}

/** Puts `place`, such as a flag or a file's line, in front of any UsageError that `parse` throws. */
export function parseAt<T>(place: string, parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    throw error instanceof UsageError ? new UsageError(`${place}: ${error.message}`) : error;
  }
}

/** The reason with which a run's signal is aborted when someone interrupts it. */
export class Cancelled extends Error {
  constructor(readonly signal: "SIGINT" | "SIGTERM" | "SIGHUP") {
    super(`Interrupted by ${signal}.`);
  }
}

export function blamesBackup(code: string): boolean {
  return BACKUP_FAULTS.some((fault) => fault === code);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system or PostgreSQL error, such as ENOENT or 42P01. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error ? String(error.code) : undefined;
}

/** True for our own failed writes and for a program's complaint about one. */
export function isDiskFull(error: unknown): boolean {
  return /ENOSPC|EDQUOT|No space left on device|Disk quota exceeded/i.test(messageOf(error));
}

const MACHINE_ERRORS = [
  ...["out of memory", "Cannot allocate", "Too many open files", "File too large"],
  ...["Input/output error", "Read-only file system", "Permission denied", "Operation not"],
];

/** Whether a program's complaint quotes a system error that no file's contents can bring about. */
export function isMachineError(complaint: string): boolean {
  return MACHINE_ERRORS.some((phrase) => complaint.includes(phrase));
}

export const DAMAGE_HINT =
  "Take a new backup now, and find out what changed this one. To test an older one, use pgrehearse run --backup LABEL.";

/** `message` is a whole sentence that names the file. */
export function backupDamaged(message: string, hint: string = DAMAGE_HINT): DrillError {
  return new DrillError("backup-damaged", message, hint);
}

export function diskFull(detail: string): DrillError {
  return new DrillError(
    "disk-full",
    `There is not enough disk space: ${detail}`,
    "Free some space, or point sandbox.workDir or TMPDIR at a larger disk.",
  );
}

/** Something failed, and nothing shows whether the backup or this machine is to blame. */
export function unknownCause(message: string, hint: string): DrillError {
  return new DrillError("cause-unknown", message, `This does not prove that the backup is bad. ${hint}`);
}

/** For a `catch`: a file that is not there gives `fallback`, and every other error goes on. */
export function ifAbsent<T>(fallback: T): (error: unknown) => T {
  return (error) => {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return fallback;
    throw error;
  };
}

/** For a `catch`: an error of this class gives `fallback`, and every other goes on. */
export function ifThrown<T>(kind: new (...args: never[]) => Error, fallback: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof kind) return fallback;
    throw error;
  };
}

/** For a `catch`: an error of this class becomes the result, and every other goes on. */
export function keepThrown<E extends Error>(kind: new (...args: never[]) => E): (error: unknown) => E {
  return (error) => {
    if (error instanceof kind) return error;
    throw error;
  };
}

/** For a `catch`: a path that the system refuses, for whatever reason, gives `fallback`. */
export function ifUnreadable<T>(fallback: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof Error && "syscall" in error) return fallback;
    throw error;
  };
}

/** Gives any thrown value a code; what nobody expected is `internal`. */
export function asDrillError(error: unknown): DrillError {
  if (error instanceof DrillError) return error;
  if (isDiskFull(error)) return diskFull(messageOf(error));
  const hint = "This is a fault in pgrehearse and says nothing about the backup. Report it with the run's log.";
  return new DrillError("internal", messageOf(error), hint, { cause: error });
}

export function sandboxUnavailable(message: string, hint = "Run pgrehearse doctor for the fix."): DrillError {
  return new DrillError("sandbox-unavailable", message, hint);
}
