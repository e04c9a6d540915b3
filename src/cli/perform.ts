import type { Drill } from "../drill/file/schema.ts";
import { type Job, type PublishedReport, type RecordOptions, recordRun } from "../drill/stages/publish.ts";
import { exitStatus } from "../result/verdict.ts";
import { interruption } from "./interruption.ts";
import { printReports } from "./terminal/print-reports.ts";
import { showProgress } from "./terminal/progress.ts";
import { tell } from "./terminal/tell.ts";

/** The whole of a command that makes reports: progress, evidence, the printed result and the exit status. */
export async function perform(
  drill: Drill,
  flags: { out?: string; json?: boolean },
  job: Job,
): Promise<PublishedReport[]> {
  const show = (recorded: PublishedReport[]): void => printReports(recorded, flags);
  const recorded = await recordWithProgress(drill, { out: flags.out, show }, job);
  process.exitCode = statusOf(recorded);
  return recorded;
}

/** `label` tells the lines of concurrent runs apart. */
export type Showing = Pick<RecordOptions, "out" | "place" | "ready" | "show"> & { label?: string };

export async function recordWithProgress(
  drill: Drill,
  { label, show, ...where }: Showing,
  job: Job,
): Promise<PublishedReport[]> {
  let stopProgress = (): void => {};
  const options: RecordOptions = {
    ...where,
    signal: interruption,
    watch(run) {
      stopProgress = showProgress(run, label);
    },
    show(recorded) {
      stopProgress();
      return show?.(recorded);
    },
    warn: (text) => tell(`warning: ${text}`),
  };
  return recordRun(drill, options, job).finally(() => stopProgress());
}

export function statusOf(recorded: readonly PublishedReport[]): number {
  return exitStatus(
    recorded.map(({ report }) => report.verdict),
    interruption,
  );
}
