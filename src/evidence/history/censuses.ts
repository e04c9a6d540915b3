import { createInterface } from "node:readline";
import * as z from "zod";
import { DrillError } from "../../core/errors.ts";
import { withScope } from "../../core/scope.ts";
import { isSound, outcomeOfReports, recordAfter, turnOf } from "../../report/history/run-outcome.ts";
import { type Census, censusSchema } from "../../result/census.ts";
import { type DrillRecord, mergeRecords } from "../../result/drill-record.ts";
import { FILES } from "../../result/files.ts";
import { openStorages } from "../../storage/open.ts";
import { AbsentFile, type Storage, within } from "../../storage/storage.ts";
import { type KeptDrill, placesOf, readRuns } from "./recent.ts";

/** A drill may have been failing for long, but a pass without a census is rare: its check could not be answered. */
const MOST_PASSES = 5;

export interface PastCensuses extends Pick<DrillRecord, "baselines"> {
  /** Each with the order of the run that took it. */
  censuses: (Census & { order: number })[];
}

/** What the drift checks saw in the drill's last passes, however many failures have followed. */
export function readPastCensuses(drill: KeptDrill, signal: AbortSignal): Promise<PastCensuses> {
  const { local, uploaded } = placesOf(drill);
  return withScope(async (scope) => {
    const storages = await openStorages(scope, uploaded ? [local, uploaded] : [local]);
    const past: PastCensuses = { censuses: [], baselines: [] };
    let passes = 0;
    for await (const { reports, unreadable } of readRuns(storages, drill.name, signal)) {
      const run = { ...outcomeOfReports(reports.map(({ report }) => report)), doubt: unreadable[0] };
      past.baselines = mergeRecords([past, recordAfter(run)]).baselines;
      const [first] = reports;
      if (!first || !isSound(run)) continue;
      const { order } = turnOf(run);
      for (const census of await readCensuses(first.storage, first.entry, signal))
        past.censuses.push({ ...census, order });
      if (++passes === MOST_PASSES) break;
    }
    return past;
  }).catch((error: unknown) => {
    throw error instanceof DrillError ? new DrillError("store-unavailable", error.message, error.hint) : error;
  });
}

/** Those in one report's folder. */
export async function readCensuses(storage: Storage, folder: string, signal: AbortSignal): Promise<Census[]> {
  const path = within(folder, FILES.census);
  const found: Census[] = [];
  try {
    for await (const line of createInterface(storage.read(path, signal)))
      found.push(censusSchema.parse(JSON.parse(line)));
  } catch (error) {
    if (error instanceof AbsentFile) return [];
    if (!(error instanceof SyntaxError || error instanceof z.ZodError)) throw error;
    const message = `${within(storage.location, path)} is damaged.`;
    throw new DrillError("store-unavailable", message, "Delete it; the check then compares with the pass before.");
  }
  return found;
}
