import * as z from "zod";
import { duration, text } from "./fields.ts";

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
