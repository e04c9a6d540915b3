import * as z from "zod";
import { rate, text } from "./fields.ts";

export const checkSchema = z.discriminatedUnion("type", [
  z.looseObject({ name: text, type: z.literal("sql"), query: text }),
]);
export type CheckSpec = z.output<typeof checkSchema>;

export const queueSchema = z.strictObject({
  name: text,
  database: text.optional(),
  table: text,
  pending: text.describe("SQL condition for an intent that a worker would send"),
  since: text.optional().describe("Column that says when the intent was made"),
  rate: rate.optional().describe("How fast the worker sends, such as 50/s"),
});
export type QueueSpec = z.output<typeof queueSchema>;
