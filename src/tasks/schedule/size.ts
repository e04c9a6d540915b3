import type { Backup } from "../../backup/catalogue.ts";
import { DrillError, messageOf } from "../../core/errors.ts";
import { withScope } from "../../core/scope.ts";
import { microsOf } from "../../core/time.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { defaultBudgetMs } from "../../spec/window.ts";
import { type ScheduledJob, windowOf } from "./job.ts";

const GIB = 2 ** 30;
const HOUR_MS = 3_600_000;
const LISTING_MS = 20_000;
/** For a backup that does not record its size once restored. */
const ASSUMED_COMPRESSION = 5;
const ASSUMED_DATA_BYTES = 64 * GIB;
/** Slower than any store that anyone restores from. */
const SLOWEST_BYTES_PER_MS = 10_000;

/** Once the window's budget is spent: the step under way and a second look at damage, of two restores each, and a reading. */
const RESTORES_PAST_BUDGET = 5;

/** What a drill's pod asks for. */
export interface PodSize {
  storageGi: number;
  memoryGi: number;
  deadlineSeconds: number;
  /** Set if the backup's size could not be learnt, to the reason. */
  guessedBecause?: string;
}

/** From the newest backup, or the largest that the window needs, unless `dataBytes` is given. */
export async function sizePod(job: ScheduledJob, dataBytes: number | undefined, signal: AbortSignal): Promise<PodSize> {
  const { loaded } = job;
  const found = dataBytes ?? (loaded ? await backupBytes(loaded, signal) : "some of its variables are not set here");
  const bytes = typeof found === "number" ? found : ASSUMED_DATA_BYTES;
  // Half as much again for replay and growth; each target but the last is checked on a second copy.
  const copies = 1.5 * (loaded && loaded.targets.length > 1 ? 2 : 1);
  const targets = loaded?.targets.length ?? 1;
  const restoreMs = Math.max(bytes / SLOWEST_BYTES_PER_MS, 2 * (loaded?.objectives.rto ?? 0));
  const window = windowOf(job);
  const windowMs = window
    ? (window.budgetMs ?? defaultBudgetMs(targets * restoreMs)) + RESTORES_PAST_BUDGET * restoreMs
    : 0;
  return {
    storageGi: Math.ceil((copies * bytes) / GIB) + 4,
    memoryGi: Math.ceil((loaded?.sandbox.memory ?? Math.min(15 * GIB, bytes / 8)) / GIB) + 1,
    deadlineSeconds: Math.ceil((targets * Math.max(4 * HOUR_MS, restoreMs) + windowMs) / HOUR_MS) * 3600,
    guessedBecause: typeof found === "string" ? found : undefined,
  };
}

/** A string is the reason why it is not known. */
async function backupBytes(drill: Drill, signal: AbortSignal): Promise<number | string> {
  if (drill.source.type === "command") return "its source's commands are not run to find out";
  const { readRepository } = await import("../../drill/stages/open.ts");
  const patience = AbortSignal.timeout(LISTING_MS);
  try {
    return await withScope(async (scope) => {
      const { recovery } = await readRepository(drill, scope, AbortSignal.any([signal, patience]));
      const all: SizedBackup[] =
        "listing" in recovery
          ? recovery.listing.dumps.map(({ takenAt, storedBytes }) => ({
              kind: "full",
              startedBy: takenAt,
              endedBy: takenAt,
              storedBytes,
              restoredBytes: null,
            }))
          : recovery.contents.clusters.flatMap(({ backups }) => backups);
      const sizes = restoredBy(drill, all).map(
        ({ restoredBytes, storedBytes }) => restoredBytes ?? ASSUMED_COMPRESSION * (storedBytes ?? 0),
      );
      return Math.max(0, ...sizes) || "no backup records its size";
    });
  } catch (error) {
    if (patience.aborted) return "the repository did not answer in time";
    if (error instanceof DrillError) return messageOf(error).replace(/\.$/, "");
    throw error;
  }
}

type SizedBackup = Pick<Backup, "kind" | "startedBy" | "endedBy" | "storedBytes" | "restoredBytes">;

/** The window restores one at a time, back to the last full backup before it. `backups` are newest first. */
function restoredBy({ objectives }: Drill, backups: SizedBackup[]): SizedBackup[] {
  if (objectives.window === undefined) return backups.slice(0, 1);
  const start = microsOf(new Date()) - objectives.window * 1000;
  const oldest = backups.findIndex(
    ({ kind, endedBy, startedBy }) => kind === "full" && (endedBy ?? startedBy) <= start,
  );
  return oldest < 0 ? backups : backups.slice(0, oldest + 1);
}
