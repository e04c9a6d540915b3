import type { Assumption } from "./report.ts";

/** The id of each loss that the drill file accepts. */
export const ACCEPTED_LOSS = "loss-accepted";

/** An id, and its text if it applies to this run. */
export type Candidates = Record<string, string | false | undefined>;

export function assumes({ assumptions = [] }: { assumptions?: Assumption[] }, ...ids: string[]): boolean {
  return assumptions.some(({ id }) => ids.includes(id));
}

export function applicable(candidates: Candidates): Assumption[] {
  return Object.entries(candidates).flatMap(([id, text]) => (text ? [{ id, text }] : []));
}
