import type { ErrorBudget } from "../result/error-budget.ts";
import type { Drill } from "../spec/drill.ts";

export function errorBudgetOf(drill: Drill, outageMs: number | null): ErrorBudget | null {
  if (!drill.slo) return null;
  const totalMs = drill.slo.window * (1 - Number.parseFloat(drill.slo.target) / 100);
  return { totalMs, share: outageMs === null ? null : outageMs / totalMs };
}
