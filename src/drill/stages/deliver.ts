import { setMaxListeners } from "node:events";
import type { SealedFolder } from "../../evidence/seal/share.ts";
import { worstOf } from "../../report/history/runs.ts";
import { folderName } from "../../result/files.ts";
import type { Report } from "../../result/report.ts";
import type { DrillSpec } from "../../spec/drill.ts";

export interface SealedReport {
  report: Report;
  sealed: SealedFolder;
  /** Its folder's name in a history. */
  entry: string;
  /** Where the report will be found on this machine. */
  folder: string;
}

export type Warn = (what: string, error: unknown) => void;

/** Whoever interrupts a run still gets its report sent, but is not kept waiting for a receiver that is down. */
const GRACE_MS = 5000;

/** Sends a run everywhere that its drill file names, all at once. A failure is a warning and stops nothing else. */
export async function deliver(
  drill: DrillSpec,
  sealedReports: SealedReport[],
  interruption: AbortSignal,
  warn: Warn,
): Promise<void> {
  const cutoff = new AbortController();
  setMaxListeners(0, cutoff.signal);
  const startGrace = (): void =>
    void setTimeout(() => cutoff.abort(new Error("given up after the interruption")), GRACE_MS).unref();
  if (interruption.aborted) startGrace();
  interruption.addEventListener("abort", startGrace);
  const tasks = [
    ...uploads(drill, sealedReports, cutoff.signal),
    ...announcements(drill, sealedReports, cutoff.signal),
  ];
  await Promise.all(tasks.map(([what, task]) => task().catch((error) => warn(what, error))));
  interruption.removeEventListener("abort", startGrace);
}

/** What to say if it fails, and the work, which loads its own libraries. */
type Task = [failure: string, work: () => Promise<void>];

function uploads(drill: DrillSpec, sealedReports: SealedReport[], signal: AbortSignal): Task[] {
  if (!drill.upload) return [];
  return sealedReports.map((each) => [
    "the upload failed",
    async () => (await import("../../evidence/upload.ts")).upload(each.sealed, uploadUrl(drill, each), signal),
  ]);
}

/** Only a real drill is announced: a tabletop that fed the dead man's switch would hide that none has run. */
function announcements(drill: DrillSpec, sealedReports: SealedReport[], signal: AbortSignal): Task[] {
  const reports = sealedReports.map(({ report }) => report);
  if (reports.some(({ kind }) => kind !== "drill")) return [];
  const located = sealedReports.map((each) => ({
    report: each.report,
    evidence: drill.upload ? uploadUrl(drill, each) : each.folder,
  }));
  const tasks = drill.notify.map(
    (to, n): Task => [
      `notification ${n + 1} (${to.type}) failed`,
      async () => (await import("../../monitoring/notify.ts")).notify(to, n + 1, located, signal),
    ],
  );
  // An interrupted run measured nothing, so the last real figures stand and the alert on silence keeps counting.
  if (worstOf(reports).verdict === "cancelled") return tasks;
  const { textfileDir, pushgateway } = drill.metrics;
  if (textfileDir) {
    const write = async (): Promise<void> =>
      (await import("../../monitoring/metrics.ts")).writeTextfiles(textfileDir, drill, reports);
    tasks.push(["the metrics were not written", write]);
  }
  if (pushgateway) {
    const push = async (): Promise<void> =>
      (await import("../../monitoring/metrics.ts")).pushMetrics(pushgateway, drill, reports, signal);
    tasks.push(["the metrics were not pushed", push]);
  }
  return tasks;
}

function uploadUrl(drill: DrillSpec, { entry }: SealedReport): string {
  return `${drill.upload?.replace(/\/+$/, "")}/${folderName(drill.name)}/${entry}`;
}
