import type { PipelineOptions, PublishedReport, RunObserver } from "../../drill/options.ts";
import { exitStatus } from "../../result/verdict.ts";
import { printReports } from "./print-reports.ts";
import { showProgress } from "./progress.ts";
import { tell } from "./tell.ts";

export interface ReportFlags {
  out?: string;
  json?: boolean;
}

/** Shows a run's progress until its reports go to `show`, or `stop` is called. `label` tells concurrent runs apart. */
export function terminalObserver(show: RunObserver["published"], label?: string): RunObserver & { stop(): void } {
  let stopProgress = (): void => {};
  return {
    tell,
    warn: (text) => tell(`warning: ${text}`),
    stop: () => stopProgress(),
    started(run) {
      stopProgress = showProgress(run, label);
    },
    published(reports) {
      stopProgress();
      show(reports);
    },
  };
}

/** The whole of a command that makes reports: progress, the printed result and the exit status. */
export async function runAndPrint(
  flags: ReportFlags,
  signal: AbortSignal,
  task: (options: PipelineOptions) => Promise<PublishedReport[]>,
): Promise<PublishedReport[]> {
  const observer = terminalObserver((reports) => printReports(reports, flags));
  const published = await task({ out: flags.out, signal, observer }).finally(observer.stop);
  process.exitCode = statusOf(published, signal);
  return published;
}

export function statusOf(published: readonly PublishedReport[], signal: AbortSignal): number {
  const verdicts = published.map(({ report }) => report.verdict);
  return exitStatus(verdicts, signal);
}
