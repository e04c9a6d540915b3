import * as z from "zod";
import { duration, text } from "./fields.ts";

const LEAST_BUDGET_MS = 3_600_000;
/** A steady night takes about two drills, so this leaves room to catch up. */
const BUDGET_IN_DRILLS = 4;

export function defaultBudgetMs(drillMs: number): number {
  return Math.max(LEAST_BUDGET_MS, BUDGET_IN_DRILLS * drillMs);
}

const acceptedSchema = z.strictObject({
  loss: text.describe("Its name in the report, such as wal:000000010000000000000003"),
  reason: text.describe("Every report shows it"),
});

/** How `objectives.window` is proved. */
export const windowSchema = z.strictObject({
  budget: duration
    .optional()
    .describe("No new work on the window begins after this long; an hour, or four times the drill if that is longer"),
  accept: z.array(acceptedSchema).default([]).describe("Damage that is known, and no longer fails the drill"),
});
