import { DrillError } from "../../core/errors.ts";

/** Bytes that are not what their format requires. Only the caller knows which file they came from. */
export class Malformed extends Error {}

/** `problem` is a sentence that names the file. */
export function backupDamaged(problem: string): DrillError {
  return new DrillError(
    "backup-damaged",
    problem,
    "Take a new backup now, and find out what changed this one. Try an older one with --backup LABEL.",
  );
}

export function walCorrupt(file: string, reason: string): DrillError {
  return new DrillError(
    "wal-corrupt",
    `The WAL file ${file} cannot be decoded: ${reason}.`,
    "Replace it from another copy of the archive, or take a new backup: nothing after it can be replayed.",
  );
}

export function removedMidRun(label: string): DrillError {
  return new DrillError(
    "source-unavailable",
    `The backup ${label} was removed from the repository while it was being read.`,
    "Run the drill again, and schedule it away from the retention job.",
  );
}
