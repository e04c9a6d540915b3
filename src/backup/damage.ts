import { DAMAGE_HINT, DrillError } from "../core/errors.ts";

/** Damage to one file. `problem` begins with its name, and can stand in a catalogue. */
export class DamagedFile extends DrillError {
  constructor(
    label: string,
    readonly problem: string,
  ) {
    super("backup-damaged", `The backup ${label} is damaged: ${problem}`, DAMAGE_HINT);
  }
}

export function removedMidRun(label: string): DrillError {
  return new DrillError(
    "source-unavailable",
    `The backup ${label} was removed from the repository while it was being read.`,
    "Run the drill again, and schedule it away from the retention job.",
  );
}
