import { describeWindow } from "../../report/window/describe.ts";
import { isRehearsal, type Report } from "../../result/report.ts";
import { defaultBudgetMs } from "../../spec/window.ts";
import type { Drill } from "../file/schema.ts";
import type { RunLifecycle } from "../lifecycle.ts";
import type { Repository, UnlistedRepository } from "../stages/open.ts";
import type { TargetResult } from "../target-result.ts";
import { isDamage } from "./examine.ts";
import { boundsOf, untestedWindow, type WindowBounds, type WindowOutcome } from "./standing.ts";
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
  const bounds = boundsOf(drill.objectives.window ?? 0, lifecycle.run.startedAt);
  const budgetMs = drill.window.budget ?? defaultBudgetMs(lifecycle.run.clock());
  if (!reports.every(isRehearsal)) {
    if (repository.recovery) await enterDamage(repository, bounds, results);
    return { reports };
  }
  const covered = (outcome: WindowOutcome): Report[] => reports.map((report) => withWindow(report, outcome));
  if (!repository.recovery) return { reports: covered(untestedWindow(bounds, drill, repository.failure)) };

  const { work, known } = await learnFromTargets(repository, bounds, results);
  if (!work) return { reports: covered(known) };
  const prove = (): Promise<WindowOutcome> =>
    discardCopies(results)
      .then(() => work.prove(budgetMs))
      .catch((error: unknown) => untested(repository, bounds, error, work));
  if (reports.every(({ failure }) => !failure)) return { reports: covered(await prove()) };
  return { reports: covered(known), afterwards: () => prove().then(describeOutcome) };
}

/** There is no `work` to go on with if the window could not be laid out. */
async function learnFromTargets(
  repository: Repository,
  bounds: WindowBounds,
  results: readonly TargetResult[],
): Promise<{ work?: WindowRun; known: WindowOutcome }> {
  let work: WindowRun | undefined;
  try {
    work = await WindowRun.open(repository, bounds);
    return { work, known: await work.learnFrom(results) };
  } catch (error) {
    return { known: untested(repository, bounds, error, work) };
  }
}

async function enterDamage(
  repository: Repository,
  bounds: WindowBounds,
  results: readonly TargetResult[],
): Promise<void> {
  if (!results.some(({ failure, verified }) => isDamage(failure) || isDamage(verified?.failure))) return;
  const { trouble } = (await learnFromTargets(repository, bounds, results)).known;
  if (!trouble) return;
  const text = `The damage was not entered in the window's ledger: ${trouble.message}`;
  repository.lifecycle.run.emit({ type: "note", level: "warn", text });
}

/** The window's work must not need room for a second copy. */
async function discardCopies(results: readonly TargetResult[]): Promise<void> {
  for (const site of new Set(results.map((result) => result.site))) await site?.discard();
}

function untested(
  { drill, lifecycle }: Repository,
  bounds: WindowBounds,
  error: unknown,
  work: WindowRun | undefined,
): WindowOutcome {
  const done = work && { ...work.done(), earlier: work.book.ledger };
  return untestedWindow(bounds, drill, lifecycle.failureOf(error), done);
}

function describeOutcome({ window, trouble }: WindowOutcome): string {
  const fault = damageIn(window) ?? trouble;
  return fault ? `${describeWindow(window)} ${fault.message}` : describeWindow(window);
}
