import * as z from "zod";
import { PHASES } from "../core/phases.ts";
import { parseDuration } from "../core/units.ts";
import { duration, path, readWith, size, throughput } from "./fields.ts";
import { sloSchema } from "./slo.ts";
import { windowSchema } from "./window.ts";

const durationOrOff = readWith((written) => (/^off$/i.test(written.trim()) ? null : parseDuration(written)));

/** The drill file's keys for what the team believes and has promised. */
export const exerciseKeys = {
  objectives: z
    .strictObject({
      rto: duration.optional(),
      rpo: durationOrOff.optional().describe("A duration, or off; 72h for run unless set"),
      window: duration.optional().describe("Every point this far back must be proved recoverable"),
    })
    .prefault({}),
  window: windowSchema.prefault({}),
  tabletop: z
    .strictObject({
      phases: z.partialRecord(z.enum(PHASES), duration).prefault({}),
      size: size.optional().describe("What a restore must read; the newest backup's size unless set"),
      throughput: throughput.optional().describe("How fast the repository can be read"),
      backupEvery: duration.optional().describe("The time between backups"),
      walEvery: duration.optional().describe("The longest that a commit waits to reach the WAL archive"),
    })
    .prefault({}),
  slo: sloSchema.optional(),
  runbook: path.optional().describe("A Markdown runbook; its steps' estimates fill in tabletop.phases"),
};
