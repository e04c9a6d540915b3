import { skippedResult } from "../../result/check.ts";
import type { Drill } from "./schema.ts";

export const FOR_SERVICES = "It is for the services, which only a drill starts.";

/** In a drill that has services. */
export function isProbe({ type }: { type: string }): boolean {
  return type === "http" || type === "command";
}

/** For a command that starts no service. Its report shows the checks that probe them as skipped. */
export function withoutServices(drill: Drill): Drill {
  if (drill.services.length === 0 && !drill.leavesOutServices) return drill;
  const probes = drill.checks.filter(isProbe);
  return {
    ...drill,
    services: [],
    leavesOutServices: true,
    checks: drill.checks.filter((check) => !probes.includes(check)),
    skippedChecks: [...(drill.skippedChecks ?? []), ...probes.map((check) => skippedResult(check, FOR_SERVICES))],
  };
}
