import type { KeyObject } from "node:crypto";
import { join } from "node:path";
import { DrillError, isDiskFull, messageOf, UsageError } from "../../core/errors.ts";
import { startEventLog } from "../../evidence/event-log.ts";
import { entryName, keepInHistory } from "../../evidence/history/keep.ts";
import { applyRetention } from "../../evidence/history/retention.ts";
import { sealIndex } from "../../evidence/index-file.ts";
import { claimDraftFolder, claimOutFolder } from "../../evidence/out-folder.ts";
import { spreadJobFiles, writeReportFiles } from "../../evidence/report-files.ts";
import { readSigningKey } from "../../evidence/seal/keys.ts";
import { seal } from "../../evidence/seal/manifest.ts";
import { defaultHistoryDir } from "../../evidence/state-folder.ts";
import { folderName, isShareable } from "../../result/files.ts";
import type { Report } from "../../result/report.ts";
import type { Run } from "../../result/run.ts";
import { newRunId, startRun } from "../../result/start-run.ts";
import type { Drill } from "../file/schema.ts";
import { deliver, type SealedReport } from "./deliver.ts";

/**
 * Work that ends in a report for each of its targets, also when it fails. It throws only a UsageError.
 * One that stays on after its reports are ready hands them to `publish`; what it then returns is ignored.
 */
export type Job = (run: Run, publish: (reports: Report[]) => Promise<unknown>) => Promise<Report[]>;

/** Where one run's reports go. */
export interface Place {
  outDir: string;
  foldersFor(reports: number): string[];
  /** Called once the reports' files are written, before they are sealed. */
  finish(): Promise<void>;
  discard(): Promise<void>;
}

export interface RecordOptions {
  /** A new or empty folder for the reports. Without one they are only in the history. */
  out?: string;
  /** Instead of `out`, when several drills share one folder. */
  place?: Place;
  signal: AbortSignal;
  /** Awaited once the folder is claimed, before the run's clock starts. */
  ready?(): Promise<void>;
  /** Called before the job starts, to listen to its events. */
  watch?(run: Run): void;
  /** Called once the reports are on disk, before anything is sent elsewhere. */
  show?(recorded: PublishedReport[]): unknown;
  /** Hears of what went wrong in keeping or sending the reports. None of it changes a verdict. */
  warn?(text: string): void;
}

export interface PublishedReport {
  report: Report;
  /** Holds report.json and the rest. */
  folder: string;
}

/** Runs a job and keeps its evidence. */
export async function recordRun(drill: Drill, options: RecordOptions, job: Job): Promise<PublishedReport[]> {
  const id = newRunId();
  const place = options.place ?? (await claimPlace(drill, id, options.out));
  await options.ready?.();
  const run = startRun(id, place.outDir, options.signal);
  const endLog = startEventLog(run, drill);
  options.watch?.(run);
  let published: Promise<PublishedReport[]> | undefined;
  const publish = (reports: Report[]): Promise<PublishedReport[]> => {
    endLog(reports);
    published ??= publishReports(drill, reports, place, options);
    return published;
  };
  try {
    return await publish(await job(run, publish));
  } catch (error) {
    endLog([]);
    if (error instanceof UsageError && !published) await place.discard();
    throw error;
  }
}

async function claimPlace(drill: Drill, id: string, out: string | undefined): Promise<Place> {
  const { path, finish, discard } = await (out === undefined ? claimDraftFolder(id) : claimOutFolder(out));
  const foldersFor = (reports: number): string[] =>
    reports === 1 ? [path] : Array.from({ length: reports }, (_, n) => join(path, folderName(drill.name), `${n + 1}`));
  return { outDir: path, foldersFor, finish, discard };
}

async function publishReports(
  drill: Drill,
  reports: Report[],
  place: Place,
  options: RecordOptions,
): Promise<PublishedReport[]> {
  const warn = (what: string, error: unknown): null => {
    options.warn?.(`${drill.name}: ${what}: ${messageOf(error)}`);
    return null;
  };
  const key = drill.signingKey
    ? await readSigningKey(drill.signingKey).catch((error) => warn("the evidence is not signed", error))
    : null;
  const parcels = await writeEvidence(drill, reports, place, key).catch((error) => {
    throw isDiskFull(error) ? unwritten(reports, place) : error;
  });

  const drillDir = join(drill.history.dir ?? defaultHistoryDir(), folderName(drill.name));
  const kept = await Promise.all(
    parcels.map(({ sealed, entry }) =>
      keepInHistory(sealed, drillDir, entry).catch((error) => warn("this run is not in the history", error)),
    ),
  );
  // Without --out the history is the report's home, unless it could not take all of it.
  const isDraft = options.out === undefined && !options.place;
  const moved = isDraft && parcels.every(({ sealed }, n) => kept[n] && [...sealed.digests.keys()].every(isShareable));
  if (moved) for (const parcel of parcels) parcel.folder = join(drillDir, parcel.entry);

  const recorded = parcels.map(({ report, folder }) => ({ report, folder }));
  await options.show?.(recorded);
  await deliver(drill, parcels, options.signal, warn);
  if (moved) await place.discard();
  if (reports[0] && kept.every(Boolean)) {
    await applyRetention(drillDir, drill, reports[0].runId).catch((error) => warn("old runs were not deleted", error));
  }
  return recorded;
}

async function writeEvidence(
  drill: Drill,
  reports: Report[],
  place: Place,
  key: KeyObject | null,
): Promise<SealedReport[]> {
  const folders = place.foldersFor(reports.length);
  const recorded = reports.map((report, n) => ({ report, folder: folders[n] ?? place.outDir }));
  await spreadJobFiles(place.outDir, folders);
  for (const { report, folder } of recorded) await writeReportFiles(folder, report, drill);
  await place.finish();
  const parcels = await Promise.all(
    recorded.map(async ({ report, folder }, n) => ({
      report,
      folder,
      entry: entryName(report, n, reports.length),
      sealed: { folder, key, digests: await seal(folder, key) },
    })),
  );
  if (!folders.includes(place.outDir)) await sealIndex(place.outDir, recorded, key);
  return parcels;
}

function unwritten(reports: Report[], { outDir }: Place): DrillError {
  const verdicts = reports.map(({ verdict }) => verdict).join(", ");
  const message = `The run ended as ${verdicts}, but the disk of ${outDir} has no room for its report.`;
  return new DrillError("disk-full", message, "Free some space there, or give --out a folder on another disk.");
}
