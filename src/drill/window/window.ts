import { describeWindow } from "../../report/window/describe.ts";
import { isRehearsal, type Report } from "../../result/report.ts";
import { defaultBudgetMs } from "../../spec/window.ts";
import type { Drill } from "../file/schema.ts";
import type { RunLifecycle } from "../lifecycle.ts";
import type { Repository, UnlistedRepository } from "../stages/open.ts";
import type { TargetResult } from "../target-result.ts";
import { isDamage } from "./examine.ts";
import { boundsOf, untestedWindow, type WindowOutcome } from "./standing.ts";
import { damageIn, withWindow } from "./verdict.ts";
import { WindowRun } from "./window-run.ts";

interface JudgedTargets {
  repository: Repository | UnlistedRepository;
  results: readonly TargetResult[];
  reports: Report[];
}

export interface CoveredTargets {
  reports: Report[];
  /** The work that must wait until they are published. It returns what to tell a person of it. */
  afterwards?(): Promise<string>;
}

/**
 * Adds the recovery window to the targets' reports, which are judged already, so that none of this is in their RTO.
 * Bad news does not wait for it. A run that is not the drill as written proves nothing, and only enters its damage.
 */
export async function coverWindow(
  lifecycle: RunLifecycle,
  drill: Drill,
  { repository, results, reports }: JudgedTargets,
): Promise<CoveredTargets> {
  const { run } = lifecycle;
  const bounds = boundsOf(drill.objectives.window ?? 0, run.startedAt);
  const budgetMs = drill.window.budget ?? defaultBudgetMs(run.clock());
  const covered = (outcome: WindowOutcome): Report[] => reports.map((report) => withWindow(report, outcome));
  const isAsWritten = reports.every(isRehearsal);
  const metDamage = results.some(({ failure, verified }) => isDamage(failure) || isDamage(verified?.failure));
  if (!isAsWritten && !(metDamage && repository.recovery)) return { reports };
  if (!repository.recovery) return { reports: covered(untestedWindow(bounds, drill, repository.failure)) };

  let work: WindowRun | undefined;
  const untested = (error: unknown): WindowOutcome =>
    untestedWindow(bounds, drill, lifecycle.failureOf(error), work && { ...work.done(), earlier: work.book.ledger });
  const learn = async (): Promise<WindowOutcome> => {
    work = await WindowRun.open(repository, bounds);
    return work.learnFrom(results);
  };
  const prove = async (): Promise<WindowOutcome> => {
    for (const site of new Set(results.map((result) => result.site))) await site?.discard();
    return (work as WindowRun).prove(budgetMs);
  };

  const known = await learn().catch(untested);
  if (!isAsWritten) {
    const text = `The damage was not entered in the window's ledger: ${known.trouble?.message}`;
    if (known.trouble) run.emit({ type: "note", level: "warn", text });
    return { reports };
  }
  if (known.trouble) return { reports: covered(known) };
  if (reports.every(({ failure }) => !failure)) return { reports: covered(await prove().catch(untested)) };
  const afterwards = async (): Promise<string> => {
    const { window, trouble } = await prove().catch(untested);
    return [describeWindow(window), (damageIn(window) ?? trouble)?.message ?? []].flat().join(" ");
  };
  return { reports: covered(known), afterwards };
}
