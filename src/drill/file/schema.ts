import * as z from "zod";
import type { DrillError } from "../../core/errors.ts";
import type { Production } from "../../production/answer.ts";
import type { CheckResult } from "../../result/check.ts";
import type { Assumption } from "../../result/report.ts";
import { type SourceSpec, sourceSchema } from "../../sources/registry.ts";
import { checkDrillKeys, type DrillSpec, drillKeys } from "../../spec/drill.ts";
import { parseTarget } from "../../spec/target.ts";

const { $schema, name, ...otherKeys } = drillKeys;

export const drillSchema = z
  .strictObject({ $schema, name, source: sourceSchema, ...otherKeys })
  .superRefine(checkDrillKeys)
  .transform(({ $schema: _, target, targets, ...rest }) => ({
    ...rest,
    targets: (targets ?? [target ?? parseTarget("latest")]) as DrillSpec["targets"],
  }));

export interface Drill extends DrillSpec {
  source: SourceSpec;
  /** The highest that any mirror has used. A restore's own must lie above it, whichever mirror it reads. */
  highestTimeline?: number;
  /** What production said before the repository was listed, or why it said nothing. Only a drill has one. */
  answer?: Production | DrillError;
  /** What a real recovery sets aside of the drill file. They are said at the start, and again in the report. */
  warnings?: Assumption[];
  /** Those that a real recovery goes without, and that are therefore not among `checks`. */
  skippedChecks?: CheckResult[];
}
