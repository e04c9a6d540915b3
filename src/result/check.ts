import * as z from "zod";

export const checkResultSchema = z.object({
  name: z.string(),
  type: z.string(),
  database: z.string().nullable(),
  status: z.enum(["passed", "failed", "empty", "error", "skipped"]),
  severity: z.enum(["error", "warning"]),
  examined: z.number().nullable(),
  violations: z.number().nullable(),
  value: z.union([z.string(), z.number(), z.boolean()]).nullable(),
  durationMs: z.number().nullable(),
  message: z.string().nullable().describe("One sentence on what was found; never row data"),
  samples: z.array(z.string()).describe("Up to ten offenders, by key only"),
  counts: z.record(z.string(), z.number()).describe("Further figures of this kind of check"),
});

export type CheckResult = z.infer<typeof checkResultSchema>;

export const NOT_REACHED = "The run ended before it.";

/** A declared check that the run never got to. */
export function skippedResult(
  check: Pick<CheckResult, "name" | "type" | "severity"> & { database?: string },
  message = NOT_REACHED,
): CheckResult {
  const { name, type, database = null, severity } = check;
  const unknown = { examined: null, violations: null, value: null, durationMs: null };
  return { name, type, database, status: "skipped", severity, ...unknown, message, samples: [], counts: {} };
}
