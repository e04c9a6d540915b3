import * as z from "zod";
import { PHASES } from "../core/phases.ts";
import { duration, path, size, throughput } from "./fields.ts";
import { sloSchema } from "./slo.ts";

/** The drill file's keys for what the team believes and has promised. */
export const exerciseKeys = {
  objectives: z.strictObject({ rto: duration.optional(), rpo: duration.optional() }).prefault({}),
  tabletop: z
    .strictObject({
      phases: z.partialRecord(z.enum(PHASES), duration).prefault({}),
      size: size.optional(),
      throughput: throughput.optional(),
    })
    .prefault({}),
  slo: sloSchema.optional(),
  runbook: path.optional(),
};
