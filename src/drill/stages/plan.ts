import type { PlanOptions, Recovery, RecoveryPlan } from "../../recovery/recovery.ts";
import type { Target } from "../../spec/target.ts";

export interface PlannedRestores {
  /** Each is a list of targets that one restore can step through. */
  restores: RecoveryPlan[][];
  refusals: { target: Target; error: unknown }[];
}

/** Each target gets the backup that a real recovery to it would use, whatever the others need. */
export async function planRestores(
  recovery: Recovery,
  targets: readonly Target[],
  options: PlanOptions,
): Promise<PlannedRestores> {
  const planned: PlannedRestores = { restores: [], refusals: [] };
  for (const target of targets) {
    try {
      const plan = await recovery.plan(target, options);
      const shared = planned.restores.find(([first]) => first && recovery.canShareRestore(first, plan));
      if (shared) shared.push(plan);
      else planned.restores.push([plan]);
    } catch (error) {
      planned.refusals.push({ target, error });
    }
  }
  return planned;
}
