import { DrillError } from "../core/errors.ts";
import { withScope } from "../core/scope.ts";
import { type KeptDrill, placesOf, readRuns } from "../evidence/history/recent.ts";
import type { RunOutcome } from "../report/history/run-outcome.ts";
import { summarise } from "../report/history/runs.ts";
import { openStorages } from "../storage/open.ts";
import { within } from "../storage/storage.ts";

/** How far back a history is read that is older than the drill's record, or has outlived it. */
const MOST_RUNS = 60;

export interface RecentRuns {
  /** Newest first. */
  runs: RunOutcome[];
  /** Why its uploads could not be read, so that these are of this machine's history alone. */
  uploadsUnread: string | null;
}

/** Reads on until `isEnough`. */
export async function readRecentRuns(
  drill: KeptDrill,
  isEnough: (runs: readonly RunOutcome[]) => boolean,
  signal: AbortSignal,
): Promise<RecentRuns> {
  const read = (...places: string[]): Promise<RunOutcome[]> =>
    withScope(async (scope) => {
      const runs: RunOutcome[] = [];
      for await (const { reports, unreadable } of readRuns(await openStorages(scope, places), drill.name, signal)) {
        const targets = reports.map(({ report, storage, entry }) => summarise(report, within(storage.location, entry)));
        runs.push({ targets, doubt: unreadable[0] });
        if (runs.length >= MOST_RUNS || isEnough(runs)) break;
      }
      return runs;
    });
  const { local, uploaded } = placesOf(drill);
  try {
    return { runs: await (uploaded ? read(local, uploaded) : read(local)), uploadsUnread: null };
  } catch (error) {
    if (!(error instanceof DrillError)) throw error;
    return { runs: await read(local), uploadsUnread: error.message };
  }
}
