import { setMaxListeners } from "node:events";
import { messageOf } from "../../core/errors.ts";
import { redact } from "../../core/secrets.ts";
import { placesOf } from "../../evidence/history/recent.ts";
import type { SealedFolder } from "../../evidence/seal/share.ts";
import { describeOutcome, outcomeOfReports, recordAfter, turnOf } from "../../report/history/run-outcome.ts";
import { wasOnlyInterrupted, worstOf } from "../../report/history/runs.ts";
import { type DrillRecord, listedMirrorsOf, openFailures } from "../../result/drill-record.ts";
import { isRehearsal, type Report } from "../../result/report.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import { keepRun } from "../../state/keep-run.ts";

export interface SealedReport {
  report: Report;
  sealed: SealedFolder;
  /** Its folder's name in a history. */
  entry: string;
  /** Where the report will be found on this machine. */
  folder: string;
}

/** A report that could not be written is still recorded and announced. */
type DeliveredReport = SealedReport | (Pick<SealedReport, "report" | "folder"> & { sealed?: undefined });

export interface Delivery {
  /** Why the upload failed, if it did. */
  uploadFailure?: string;
  /** Why the drill's state lacks some of this run. */
  stateFaults: unknown[];
}

export type Warn = (what: string, error: unknown) => void;

/** Whoever interrupts a run still gets its report sent, but is not kept waiting for a receiver that is down. */
const GRACE_MS = 5000;

/** Puts a run into its drill's state, and sends it everywhere that the drill file names. No failure stops the rest. */
export async function deliver(
  drill: DrillSpec,
  sealedReports: DeliveredReport[],
  interruption: AbortSignal,
  warn: Warn,
): Promise<Delivery> {
  const cutoff = new AbortController();
  setMaxListeners(0, cutoff.signal);
  const startGrace = (): void =>
    void setTimeout(() => cutoff.abort(new Error("given up after the interruption")), GRACE_MS).unref();
  if (interruption.aborted) startGrace();
  interruption.addEventListener("abort", startGrace);
  let uploadFailure: string | undefined;
  const perform = (tasks: Task[], onFailure = warn): Promise<unknown> =>
    Promise.all(tasks.map(([what, task]) => task().catch((error) => onFailure(what, error))));
  const uploading = perform(uploads(drill, sealedReports, cutoff.signal), (what, error) => {
    uploadFailure ??= redact(messageOf(error));
    warn(what, error);
  });
  const reports = sealedReports.map(({ report }) => report);
  const [first] = sealedReports as [DeliveredReport];
  // Only the drill as written counts: a tabletop that fed the dead man's switch would hide that none has run.
  const keeping = reports.every(isRehearsal)
    ? keepRun(drill, reports, first.sealed?.folder ?? first.folder, cutoff.signal)
    : undefined;
  if (keeping) {
    // Bad news does not wait for a store, but a pass is not announced until its evidence is safe.
    const [kept] = reports.some(({ failure }) => failure) ? [] : await Promise.all([keeping, uploading]);
    const record = kept?.record ?? recordAfter(outcomeOfReports(reports));
    await perform(announcements(drill, sealedReports, { record, uploadFailure }, cutoff.signal));
  }
  const [kept] = await Promise.all([keeping, uploading]);
  interruption.removeEventListener("abort", startGrace);
  return { uploadFailure, stateFaults: kept?.faults ?? [] };
}

/** What to say if it fails, and the work, which loads its own libraries. */
type Task = [failure: string, work: () => Promise<void>];

function uploads(drill: DrillSpec, sealedReports: DeliveredReport[], signal: AbortSignal): Task[] {
  if (!drill.upload) return [];
  const written = sealedReports.filter((each) => each.sealed !== undefined);
  return written.map((each) => [
    "the upload failed",
    async () => (await import("../../evidence/upload.ts")).upload(each.sealed, uploadUrl(drill, each), signal),
  ]);
}

function announcements(
  drill: DrillSpec,
  sealedReports: DeliveredReport[],
  { record, uploadFailure }: { record: DrillRecord; uploadFailure: string | undefined },
  signal: AbortSignal,
): Task[] {
  const located = sealedReports.map((each) => ({
    report: withOtherMirrors(uploadFailure ? unstored(each.report, uploadFailure) : each.report, record),
    evidence: drill.upload && each.sealed && !uploadFailure ? uploadUrl(drill, each) : each.folder,
  }));
  const reports = located.map(({ report }) => report);
  const failedMirrors = listedMirrorsOf(record).length > 1 ? openFailures(record).length : 0;
  const tasks = drill.notify.map(
    (to, n): Task => [
      `notification ${n + 1} (${to.type}) failed`,
      async () => (await import("../../monitoring/notify.ts")).notify(to, n + 1, located, signal),
    ],
  );
  // An interrupted run measured nothing, so the last real figures stand and the alert on silence keeps counting.
  if (wasOnlyInterrupted(reports)) return tasks;
  const { textfileDir, pushgateway } = drill.metrics;
  if (textfileDir) {
    const write = async (): Promise<void> =>
      (await import("../../monitoring/metrics.ts")).writeTextfiles(textfileDir, drill, { reports, failedMirrors });
    tasks.push(["the metrics were not written", write]);
  }
  if (pushgateway) {
    const push = async (): Promise<void> =>
      (await import("../../monitoring/metrics.ts")).pushMetrics(pushgateway, drill, { reports, failedMirrors }, signal);
    tasks.push(["the metrics were not pushed", push]);
  }
  return tasks;
}

function unstored(report: Report, cause: string): Report {
  const message = `The backup was recovered, but its evidence was not stored: ${cause}`;
  const hint = "Check the bucket that `upload` names, and the credentials. This says nothing bad about the backup.";
  return { ...report, verdict: "error", failure: { code: "upload-failed", message, hint } };
}

/** One mirror's pass must not close the incident that another's failure opened, nor its lesser trouble play that down. */
function withOtherMirrors(report: Report, record: DrillRecord): Report {
  const { mirror, order } = turnOf(outcomeOfReports([report]));
  const others = openFailures(record).filter((outcome) => outcome.mirror !== mirror || outcome.order > order);
  const worst = worstOf([report, ...others]);
  if (report.verdict === "cancelled" || !("mirror" in worst)) return report;
  const message = `The last run on the mirror ${worst.mirror} ${describeOutcome(worst)}. This run read ${mirror}, and ended as ${report.failure?.code ?? report.verdict}.`;
  const hint = "The drill counts as failed until that mirror passes or is removed from the drill file.";
  return { ...report, verdict: worst.verdict, failure: { code: "mirror-unproven", message, hint } };
}

function uploadUrl(drill: DrillSpec, { entry }: SealedReport): string {
  return `${placesOf(drill).uploaded}/${entry}`;
}
