import * as z from "zod";
import { PHASES } from "../core/phases.ts";
import { duration, path, size, text, throughput } from "./fields.ts";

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
  slo: z.strictObject({ target: text, window: duration }).optional(),
  runbook: path.optional(),
};
