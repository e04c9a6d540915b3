import * as z from "zod";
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
}
