/** The phases of a recovery, in order. */
export const PHASES = [
  "detect",
  "decide",
  "provision",
  "fetch",
  "load",
  "replay",
  "verify",
  "startup",
  "cutover",
] as const;
export type PhaseName = (typeof PHASES)[number];

/** Done by people, outside the machine's wall clock; only `--attended` measures them. */
export const HUMAN_PHASES: readonly PhaseName[] = ["detect", "decide", "cutover"];
