import { mkdir, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Report } from "../result/report.ts";
import type { Run } from "../result/run.ts";
import { newRunId, startRun } from "../result/start-run.ts";
import type { Drill } from "../spec/drill.ts";

/** Work that ends in a report for each of its targets, also when it fails. It throws only a UsageError. */
export type Job = (run: Run) => Promise<Report[]>;

export interface RecordOptions {
  /** A new or empty folder for the reports. */
  out?: string;
  signal: AbortSignal;
  /** Called before the job starts, to listen to its events. */
  watch?(run: Run): void;
}

export interface Recorded {
  report: Report;
  /** Holds report.json and the rest. */
  folder: string;
}

/** Runs a job and keeps its evidence. */
export async function recordRun(_drill: Drill, options: RecordOptions, job: Job): Promise<Recorded[]> {
  const id = newRunId();
  const out = resolve(options.out ?? join("pgrehearse-reports", id));
  await mkdir(out, { recursive: true, mode: 0o700 });
  const run = startRun(id, out, options.signal);
  options.watch?.(run);
  const reports = await job(run);
  return Promise.all(
    reports.map(async (report, index) => {
      const folder = reports.length > 1 ? join(out, String(index + 1)) : out;
      await mkdir(folder, { recursive: true });
      await writeFile(join(folder, "report.json"), JSON.stringify(report, null, 2));
      return { report, folder };
    }),
  );
}
