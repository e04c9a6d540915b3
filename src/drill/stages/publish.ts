import type { KeyObject } from "node:crypto";
import { cp, mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { asDrillError, DrillError, isDiskFull, messageOf } from "../../core/errors.ts";
import { redact } from "../../core/secrets.ts";
import { sweepDrafts } from "../../evidence/drafts.ts";
import { redactDrillText } from "../../evidence/drill-copy.ts";
import { entryName, keepInHistory } from "../../evidence/history/keep.ts";
import { placesOf } from "../../evidence/history/recent.ts";
import { applyRetention } from "../../evidence/history/retention.ts";
import { sealIndex } from "../../evidence/index-file.ts";
import type { ReportFolders } from "../../evidence/report-folders.ts";
import { readSigningKey } from "../../evidence/seal/keys.ts";
import { seal } from "../../evidence/seal/manifest.ts";
import { describeReport } from "../../report/describe.ts";
import { wasOnlyInterrupted } from "../../report/history/runs.ts";
import { toHtml } from "../../report/html.tsx";
import { renderJunit } from "../../report/junit.ts";
import { toMarkdown } from "../../report/markdown.ts";
import { FILES, isShareable, jsonText } from "../../result/files.ts";
import { isRehearsal, type Report } from "../../result/report.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import { StateNotUploaded } from "../../state/store.ts";
import type { PipelineOptions, PublishedReport } from "../options.ts";
import { deliver, type SealedReport } from "./deliver.ts";

const UNKEPT = "later runs may not know of this one";

/** Nothing that goes wrong in keeping or sending the reports changes a verdict; the observer is warned. */
export async function publishReports(
  drill: DrillSpec,
  reports: Report[],
  place: ReportFolders,
  { signal, observer }: PipelineOptions,
): Promise<PublishedReport[]> {
  const warn = (what: string, error: unknown): null => {
    observer.warn(`${drill.name}: ${what}: ${messageOf(error)}`);
    return null;
  };
  const key = drill.signingKey
    ? await readSigningKey(drill.signingKey).catch((error) => warn("the evidence is not signed", error))
    : null;
  const sealedReports = await writeEvidence(drill, reports, place, key).catch(async (error) => {
    const fault = isDiskFull(error) ? unwritten(reports, place) : error;
    const lost = reports.map((report) => ({ report: withoutEvidence(report, fault), folder: place.path }));
    for (const each of (await deliver(drill, lost, signal, warn)).stateFaults) warn(UNKEPT, each);
    throw fault;
  });

  const drillDir = placesOf(drill).local;
  const kept = await Promise.all(
    sealedReports.map(({ sealed, entry }) =>
      keepInHistory(sealed, drillDir, entry).catch((error) => warn("this run is not in the history", error)),
    ),
  );
  // Without --out the history is the report's home, unless it could not take all of it.
  const moved =
    place.isDraft && sealedReports.every(({ sealed }, n) => kept[n] && [...sealed.digests.keys()].every(isShareable));
  if (moved) for (const each of sealedReports) each.folder = join(drillDir, each.entry);

  const published = sealedReports.map(({ report, folder }) => ({ report, folder }));
  observer.published(published);
  const { uploadFailure, stateFaults } = await deliver(drill, sealedReports, signal, warn);
  if (moved) await place.discard();
  if (reports[0] && kept.every(Boolean)) {
    // A store that refused the reports has been complained of.
    if (uploadFailure === undefined) for (const fault of stateFaults) warn(UNKEPT, fault);
    const isRecorded = reports.every(isRehearsal) && !wasOnlyInterrupted(reports);
    const sparesRehearsals = !isRecorded || stateFaults.some((fault) => !(fault instanceof StateNotUploaded));
    await applyRetention(drillDir, drill, reports[0].runId, { sparesRehearsals }).catch((error) =>
      warn("old runs were not deleted", error),
    );
  }
  const drafts = await sweepDrafts().catch((error) => warn("old drafts were not swept", error));
  for (const { text, isOld } of drafts?.kept ?? []) if (isOld) observer.warn(text);
  return uploadFailure === undefined ? published : published.map((each) => ({ ...each, uploadFailure }));
}

async function writeEvidence(
  drill: DrillSpec,
  reports: Report[],
  place: ReportFolders,
  key: KeyObject | null,
): Promise<SealedReport[]> {
  const folders = place.foldersFor(reports.length);
  const published = reports.map((report, n) => ({ report, folder: folders[n] ?? place.path }));
  await spreadRunFiles(place.path, folders);
  for (const { report, folder } of published) await writeReportFiles(folder, report, drill);
  await place.finish();
  const sealedReports = await Promise.all(
    published.map(async ({ report, folder }, n) => ({
      report,
      folder,
      entry: entryName(report, n, reports.length),
      sealed: { folder, key, digests: await seal(folder, key) },
    })),
  );
  if (!folders.includes(place.path)) await sealIndex(place.path, published, key);
  return sealedReports;
}

/** A drill exists for its evidence, so without that it is no pass. */
function withoutEvidence(report: Report, fault: unknown): Report {
  const { code, message, hint } = asDrillError(fault);
  return report.failure ? report : { ...report, verdict: "error", failure: { code, message: redact(message), hint } };
}

function unwritten(reports: Report[], { path }: ReportFolders): DrillError {
  const verdicts = reports.map(({ verdict }) => verdict).join(", ");
  const message = `The run ended as ${verdicts}, but the disk of ${path} has no room for its report.`;
  return new DrillError("disk-full", message, "Free some space there, or give --out a folder on another disk.");
}

/** Gives each folder the files that the run left in `outDir`, which keeps them only if it is one of the folders. */
async function spreadRunFiles(outDir: string, folders: string[]): Promise<void> {
  const names = (await readdir(outDir)).filter((name) => name !== FILES.unfinished);
  for (const folder of folders.filter((folder) => folder !== outDir)) {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    for (const name of names) await cp(join(outDir, name), join(folder, name), { recursive: true });
  }
  if (!folders.includes(outDir)) for (const name of names) await rm(join(outDir, name), { recursive: true });
}

async function writeReportFiles(folder: string, report: Report, drill: DrillSpec): Promise<void> {
  const write = (name: string, text: string): Promise<void> => writeFile(join(folder, name), text, { mode: 0o600 });
  const document = describeReport(report);
  await write(FILES.report, jsonText(report));
  await write(FILES.markdown, toMarkdown(document));
  await write(FILES.html, toHtml(document));
  await write(FILES.junit, renderJunit(report));
  await write(FILES.drill, redactDrillText(drill.file.text));
}
