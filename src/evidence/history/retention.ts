import { lstat, readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { ifAbsent, ifThrown, ifUnreadable, UsageError } from "../../core/errors.ts";
import { FILES, isShareable } from "../../result/files.ts";
import { isRehearsal, type Report } from "../../result/report.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import { readReport } from "../read-report.ts";
import { isDrillEntry, runIdOf, startOf } from "./entries.ts";
import { PARTIAL_PREFIX } from "./keep.ts";

const ABANDONED_MS = 86_400_000;

/**
 * Deletes a drill's runs that neither `keep` nor `keepRuns` holds on to, and what killed writers left. Its runs as
 * written are spared while its state may still lack what they showed.
 */
export async function applyRetention(
  drillDir: string,
  drill: DrillSpec,
  currentRunId: string,
  { sparesRehearsals }: { sparesRehearsals: boolean },
): Promise<void> {
  const entries = await readdir(drillDir, { withFileTypes: true });
  const names = entries.filter((entry) => entry.isDirectory()).map(({ name }) => name);
  for (const name of names.filter(isPartial)) await sweep(join(drillDir, name));
  const { keep, keepRuns } = drill.history;
  if (keep === undefined && keepRuns === undefined) return;

  // Other kinds stay: they record exercises and real incidents.
  const runs = names.filter(isDrillEntry);
  const newest = new Set(
    [...new Set(runs.map(runIdOf))]
      .sort()
      .reverse()
      .slice(0, keepRuns ?? 0),
  ).add(currentRunId);
  const oldest = Date.now() - (keep ?? 0);
  for (const name of runs.filter((name) => !newest.has(runIdOf(name)) && startOf(name) < oldest)) {
    const report = await ourReportIn(join(drillDir, name), runIdOf(name), drill.name);
    if (report && !(sparesRehearsals && isRehearsal(report))) await remove(drillDir, name);
  }
}

function isPartial(name: string): boolean {
  return name.startsWith(PARTIAL_PREFIX) && runIdOf(name.slice(PARTIAL_PREFIX.length)) !== undefined;
}

/** A folder to which someone has added a note of their own is no longer ours to delete. */
async function ourReportIn(folder: string, runId: string | undefined, drill: string): Promise<Report | null> {
  const entries = await readdir(folder, { withFileTypes: true }).catch(ifUnreadable([]));
  const onlyOurs = entries.every((entry) => entry.isFile() && isShareable(entry.name));
  if (!onlyOurs || !entries.some(({ name }) => name === FILES.manifest)) return null;
  const report = await readReport(folder).catch(ifThrown(UsageError, null));
  return report !== null && report.runId === runId && report.drill === drill ? report : null;
}

/** Renamed first, so that a reader or a kill never meets half a run. */
async function remove(drillDir: string, name: string): Promise<void> {
  const doomed = join(drillDir, PARTIAL_PREFIX + name);
  await rename(join(drillDir, name), doomed).catch(ifAbsent(null));
  await rm(doomed, { recursive: true, force: true });
}

async function sweep(partial: string): Promise<void> {
  const facts = await lstat(partial).catch(ifAbsent(null));
  if (facts && Date.now() - facts.mtimeMs > ABANDONED_MS) await rm(partial, { recursive: true, force: true });
}
