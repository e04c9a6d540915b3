import { isRehearsal, type Report } from "../../result/report.ts";
import type { Drill } from "../file/schema.ts";
import type { RunLifecycle } from "../lifecycle.ts";
import type { TargetResult } from "../target-result.ts";
import type { Repository, UnlistedRepository } from "./open.ts";

interface JudgedTargets {
  repository: Repository | UnlistedRepository;
  results: readonly TargetResult[];
  reports: Report[];
}

/** Adds the recovery window to the targets' reports. They are judged already, so none of this is in their RTO. */
export async function coverWindow(
  lifecycle: RunLifecycle,
  drill: Drill,
  { repository, results, reports }: JudgedTargets,
): Promise<Report[]> {
  if (drill.objectives.window === undefined) return reports;
  const [{ proveWindow, recordDamage }, { withWindow }] = await Promise.all([
    import("../window/window.ts"),
    import("../window/verdict.ts"),
  ]);
  if (!reports.every(isRehearsal)) {
    if (repository.recovery) await recordDamage(repository, results);
    return reports;
  }
  const outcome = await proveWindow(lifecycle, drill, repository, results);
  return reports.map((report) => withWindow(report, outcome));
}
