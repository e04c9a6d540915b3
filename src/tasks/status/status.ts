import { inParallel } from "../../core/parallel.ts";
import { stateOfDrill } from "../../drill/drill-state.ts";
import type { DrillOutline } from "../../drill/file/outline.ts";
import { isPass, type RunOutcome } from "../../report/history/run-outcome.ts";
import { type Standing, standingOf, worstFirst } from "../../report/history/standing.ts";
import { readRecentRuns } from "../../state/recent-runs.ts";

const DRILLS_AT_ONCE = 32;

export interface DrillStatus extends Standing {
  file: string;
  /** Why its uploads could not be read. Its state then rests on this machine's history alone. */
  uploadsUnread: string | null;
}

/** How each drill stands, worst first, from its state and its newest runs. */
export async function statusOfDrills(
  drills: readonly DrillOutline[],
  maxAgeMs: number | undefined,
  signal: AbortSignal,
): Promise<DrillStatus[]> {
  const now = Date.now();
  const all = await inParallel(drills, DRILLS_AT_ONCE, signal, async (drill, lane): Promise<DrillStatus> => {
    // In this order, a run that ends meanwhile is not taken for one that was killed.
    const { bucketFault, ...state } = await stateOfDrill(drill, lane);
    const { runs, uploadsUnread } = await readRecentRuns(drill, isEnough, lane);
    const standing = standingOf(drill.name, runs, { now, maxAgeMs, ...state });
    return { ...standing, file: drill.file.path, uploadsUnread: uploadsUnread ?? bucketFault };
  });
  return worstFirst(all);
}

/** The run before the last, and a pass of each mirror. */
function isEnough(runs: readonly RunOutcome[]): boolean {
  const proofs = runs.filter(isPass).flatMap((run) => run.targets);
  const isProved = (mirror: string): boolean => proofs.some(({ location }) => location === mirror);
  return runs.length > 1 && proofs[0]?.mirrors.every(isProved) === true;
}
