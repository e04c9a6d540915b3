import { readFileSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { setImmediate as yieldToOthers } from "node:timers/promises";
import { messageOf, UsageError } from "../../core/errors.ts";
import { type PastRun, summarise } from "../../report/history/runs.ts";
import { inParallel } from "../../sources/common/parallel.ts";
import { AbsentFile, type Entry, type Storage, within } from "../../storage/storage.ts";
import { FILES } from "../files.ts";
import { MAX_REPORT_BYTES, parseReport, readReportText } from "../read-report.ts";

/** A report, and where its files are. */
export interface StoredRun {
  run: PastRun;
  storage: Storage;
  /** Within the storage; "" is its root. */
  path: string;
}

export interface Loaded {
  runs: StoredRun[];
  /** A sentence for each report that could not be understood. */
  unreadable: string[];
}

const REMOTE_LANES = 48;
const HIDDEN = /(^|\/)\./;

/** Every report below the given places, however they are laid out. One that is in two of them counts once. */
export async function loadHistory(storages: Storage[], signal: AbortSignal): Promise<Loaded> {
  const loaded: Loaded = { runs: [], unreadable: [] };
  const seen = new Set<string>();
  for (const storage of storages) {
    await inParallel(reportPaths(storage, signal), storage.remote ? REMOTE_LANES : 1, signal, async (file, lane) => {
      const path = file === FILES.report ? "" : dirname(file);
      const folder = within(storage.location.replace(/\/+$/, ""), path);
      try {
        const text = await readText(storage, file, lane);
        if (text === null) return;
        const run = summarise(parseReport(text, `${folder}/${FILES.report}`), folder);
        const identity = JSON.stringify({ ...run, folder: "" });
        if (!seen.has(identity)) loaded.runs.push({ run, storage, path });
        seen.add(identity);
      } catch (error) {
        // A store that fails is not a damaged report: passing over it would quietly leave runs out.
        if (storage.remote && !(error instanceof UsageError)) throw error;
        loaded.unreadable.push(error instanceof UsageError ? error.message : `${folder}: ${messageOf(error)}`);
      }
    });
  }
  return loaded;
}

async function* reportPaths(storage: Storage, signal: AbortSignal): AsyncGenerator<string> {
  const isReport = ({ path, kind }: Entry): boolean =>
    kind === "file" && basename(path) === FILES.report && !HIDDEN.test(path);
  for await (const page of storage.walkNames("", signal)) {
    yield* page.filter(isReport).map(({ path }) => path);
    await yieldToOthers();
  }
}

/** Null if retention has removed it since it was listed. On disk, a stream for each file would treble the time. */
async function readText(storage: Storage, file: string, signal: AbortSignal): Promise<string | null> {
  const path = join(storage.location, file);
  const size = storage.remote ? null : statSync(path, { throwIfNoEntry: false })?.size;
  if (typeof size === "number" && size <= MAX_REPORT_BYTES) return new TextDecoder().decode(readFileSync(path));
  return readReportText(storage.read(file, signal)).catch((error) =>
    error instanceof AbsentFile ? null : Promise.reject(error),
  );
}
