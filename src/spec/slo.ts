import * as z from "zod";
import { UsageError } from "../core/errors.ts";
import { duration, rate, readWith, text } from "./fields.ts";

/** The sign is required: a bare 0.99 could be 99% or 0.99%. */
export function parsePercent(written: string): number {
  const match = /^(\d{1,6}(?:[.,]\d{1,9})?)\s*%$/.exec(written.trim());
  if (!match?.[1]) throw new UsageError(`"${written}" is not a percentage; write it like 99.5%`);
  return Number(match[1].replace(",", "."));
}

const percent = readWith(parsePercent);

const levelSchema = z.strictObject({
  name: text,
  at: percent.describe("The share of the budget from which this level applies, such as 50%"),
  action: text.optional().describe("What the team has agreed to do then"),
});

const DEFAULT_POLICY = [
  { name: "normal", at: "0%" },
  { name: "warning", at: "50%" },
  { name: "critical", at: "75%" },
  { name: "exhausted", at: "100%" },
];

export const sloSchema = z.strictObject({
  target: percent.refine((n) => n > 0 && n < 100, "must be above 0% and below 100%, or there is no budget"),
  window: duration.refine((ms) => ms > 0, "must be longer than zero").prefault("30d"),
  rate: rate.optional().describe("For a request-based SLO: the traffic, such as 200/s"),
  policy: z
    .array(levelSchema)
    .refine(
      (levels) => new Set(levels.map(({ at }) => at)).size === levels.length,
      "two levels start at the same share",
    )
    .prefault(DEFAULT_POLICY),
});

export type Slo = z.output<typeof sloSchema>;
