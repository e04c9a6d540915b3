import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../core/errors.ts";
import { formatTime } from "../../core/time.ts";
import type { Report } from "../../result/report.ts";
import type { Repository, UnlistedRepository } from "./open.ts";

/** The verdict is settled, and should not wait long for a remark. */
const PATIENCE_MS = 15_000;

/** Gives the reports that have no window the times that the listing shows to be recoverable. It never fails a run. */
export async function withRecoverable(
  repository: Repository | UnlistedRepository,
  reports: Report[],
): Promise<Report[]> {
  if (!repository.recovery || reports.some(({ window }) => window)) return reports;
  const { run, watchdog } = repository.lifecycle;
  if (watchdog.signal.aborted) return reports;
  const tooLate = sleep(PATIENCE_MS, undefined, { ref: false }).then(() => {
    throw new Error("the repository was slow to answer.");
  });
  try {
    const times = await watchdog.race(Promise.race([repository.recovery.listedTimes(), tooLate]));
    const recoverable = times.map(({ from, to }) => ({ from: formatTime(from), to: formatTime(to) }));
    return reports.map((report) => ({ ...report, recoverable }));
  } catch (error) {
    run.emit({ type: "note", level: "info", text: `The recoverable times are left out: ${messageOf(error)}` });
    return reports;
  }
}
