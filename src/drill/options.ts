import type { ReportFolders } from "../evidence/report-folders.ts";
import type { Report } from "../result/report.ts";
import type { Run } from "../result/run.ts";

export interface PublishedReport {
  report: Report;
  /** Holds report.json and the rest. */
  folder: string;
  /** Why the drill's `upload` was not stored, if it was not. */
  uploadFailure?: string;
}

/** Shows a run to somebody. It has no say in what the run does. */
export interface RunObserver {
  started(run: Run): void;
  /** The reports are on disk, and nothing has been sent elsewhere yet. */
  published(reports: PublishedReport[]): void;
  /** What a person should see at once, such as a wait for the lock. */
  tell(text: string): void;
  /** What went wrong in keeping or sending the reports. */
  warn(text: string): void;
}

export interface PipelineOptions {
  /** A new or empty folder, or this drill's part of a shared one. Without it, reports are only in the history. */
  out?: string | ReportFolders;
  /** First wait until no other run of this drill file is going. */
  exclusive?: boolean;
  /** It is the drill as written, which takes the next mirror's turn and changes the drill's state. */
  isRehearsal?: boolean;
  signal: AbortSignal;
  observer: RunObserver;
}
