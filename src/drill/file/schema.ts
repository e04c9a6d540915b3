import * as z from "zod";
import type { DrillError } from "../../core/errors.ts";
import type { Production } from "../../production/answer.ts";
import type { CheckResult } from "../../result/check.ts";
import type { Assumption } from "../../result/report.ts";
import { type SourceSpec, sourceSchema } from "../../sources/registry.ts";
import { checkDrillKeys, type DrillSpec, drillKeys } from "../../spec/drill.ts";
import { checkServices } from "../../spec/services.ts";
import { parseTarget } from "../../spec/target.ts";

const { $schema, name, ...otherKeys } = drillKeys;

const written = z.strictObject({ $schema, name, source: sourceSchema, ...otherKeys }).superRefine(checkDrillKeys);
type Written = z.output<typeof written>;

function withTargets({
  $schema: _,
  target,
  targets,
  ...rest
}: Written): Omit<Written, "$schema" | "target" | "targets"> & Pick<DrillSpec, "targets"> {
  return { ...rest, targets: (targets ?? [target ?? parseTarget("latest")]) as DrillSpec["targets"] };
}

export const drillSchema = written.superRefine(checkServices).transform(withTargets);
/** A real recovery starts no service, and may have had to set the services or some of their probes aside. */
export const recoverySchema = written.transform(withTargets);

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
