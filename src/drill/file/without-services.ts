import { skippedResult } from "../../result/check.ts";
import type { Drill } from "./schema.ts";

/** For a command that starts no service. Its report shows the checks that probe them as skipped. */
export function withoutServices(drill: Drill): Drill {
  if (drill.services.length === 0 && !drill.leavesOutServices) return drill;
  const probes = drill.checks.filter(({ type }) => type === "http" || type === "command");
  const why = "It is for the services, which only a drill starts.";
  return {
    ...drill,
    services: [],
    leavesOutServices: true,
    checks: drill.checks.filter((check) => !probes.includes(check)),
    skippedChecks: [...(drill.skippedChecks ?? []), ...probes.map((check) => skippedResult(check, why))],
  };
}
