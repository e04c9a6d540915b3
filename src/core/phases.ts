/** The phases of a recovery, in order. */
export const PHASES = ["detect", "decide", "provision", "fetch", "load", "replay", "verify", "cutover"] as const;
export type PhaseName = (typeof PHASES)[number];
