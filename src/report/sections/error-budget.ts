import { count, formatDuration } from "../../core/units.ts";
import type { ErrorBudget } from "../../result/error-budget.ts";
import type { Cell, Figure } from "../document.ts";
import { formatNumber, formatShare, joined } from "../words.ts";

const DAY_MS = 86_400_000;

/** A drill spends nothing, so its report says what an outage as long as its RTO would use. */
export function budgetAtStakeFigure(budget: ErrorBudget): Figure {
  const label = "Error budget";
  if (budget.share === null) return { label, value: "untested", notes: [allowance(budget)] };
  const value = formatShare(budget.share);
  const days = budget.windowMs / DAY_MS;
  const window = Number.isInteger(days) ? `${days}-day` : formatDuration(budget.windowMs);
  const notes = [
    `An outage this long would use ${value} of the ${window} error budget`,
    allowance(budget),
    ...failedRequests(budget, "would fail"),
    ...policyLevel(budget, "would reach policy level"),
  ];
  return { label, value, basis: "if this were an outage", notes };
}

/** What a real incident used. */
export function budgetFigure(budget: ErrorBudget): Figure {
  const value = budget.share === null ? "untested" : formatShare(budget.share);
  const notes = [allowance(budget), ...failedRequests(budget, "failed"), ...policyLevel(budget, "policy level")];
  return { label: "Error budget spent", value, notes };
}

function allowance({ target, totalMs, windowMs, requests }: ErrorBudget): string {
  const allowed = requests ? count(requests.total, "failed request") : `${formatDuration(totalMs)} of downtime`;
  return `${target}% allows ${allowed} in ${formatDuration(windowMs)}`;
}

function failedRequests({ requests }: ErrorBudget, verb: string): Cell[] {
  if (!requests || requests.spent === null) return [];
  return [`${count(requests.spent, "request")} ${verb}, at a declared ${formatNumber(requests.perSecond)} a second`];
}

/** The level at which a policy starts is no news, unless it asks for something. */
function policyLevel({ level, share }: ErrorBudget, lead: string): Cell[] {
  if (!level || (level.at === 0 && !level.action)) return [];
  const text = joined([`${lead} ${level.name}`, level.action], ": ");
  return [{ text, tone: level.at === 0 ? undefined : (share ?? 0) >= 1 ? "bad" : "warn" }];
}
