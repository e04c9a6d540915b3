import { readCensuses } from "../evidence/history/censuses.ts";
import { isSound, outcomeOfReports, recordAfter, turnOf } from "../report/history/run-outcome.ts";
import { wasOnlyInterrupted } from "../report/history/runs.ts";
import type { DrillRecord } from "../result/drill-record.ts";
import type { Report } from "../result/report.ts";
import type { DrillSpec } from "../spec/drill.ts";
import { DiskStorage } from "../storage/disk.ts";
import { keepBaselines } from "./baselines.ts";
import { recordOutcome, withdrawTurn } from "./turn.ts";

export interface KeptRun {
  /** With this run, and with what other runners have found meanwhile. */
  record: DrillRecord;
  /** Why not all of the state was written. */
  faults: unknown[];
}

/** Puts into the drill's state all that a run as written leaves for later ones. `folder` has its files. */
export async function keepRun(
  drill: DrillSpec,
  reports: readonly Report[],
  folder: string,
  signal: AbortSignal,
): Promise<KeptRun> {
  const run = outcomeOfReports(reports);
  const turn = turnOf(run);
  const faults: unknown[] = [];
  const note = (fault: unknown): void => void faults.push(fault);
  if (wasOnlyInterrupted(reports)) {
    const { runId, rehearsal } = reports[0] as Report;
    // Without a turn it was interrupted before it went on record.
    if (rehearsal?.turn) await withdrawTurn(drill, runId, turn, signal).catch(note);
    return { record: recordAfter(run), faults };
  }
  const keepCensuses = async (): Promise<void> => {
    const seen = isSound(run) ? await readCensuses(new DiskStorage(folder), "", signal) : [];
    await keepBaselines(
      drill,
      seen.map((census) => ({ ...census, order: turn.order })),
      signal,
    );
  };
  const [{ record, fault }] = await Promise.all([recordOutcome(drill, run, signal), keepCensuses().catch(note)]);
  return { record, faults: fault === undefined ? faults : [fault, ...faults] };
}
