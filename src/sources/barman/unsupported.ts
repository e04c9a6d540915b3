import { DrillError } from "../../core/errors.ts";

/** Nothing is known to be wrong with what we cannot read, so it does not blame the backup. */
export function unsupported(subject: string, kind: string): DrillError {
  return new DrillError(
    "source-unavailable",
    `${subject} is ${kind}, which the barman source cannot read.`,
    "Let Barman's own programs fetch it, through a source of type command: see docs/command-source.md.",
  );
}
