import { lstatSync, readdirSync, readFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { setImmediate as yieldToOthers } from "node:timers/promises";
import { codeOf, messageOf, UsageError } from "../../core/errors.ts";
import { inParallel } from "../../core/parallel.ts";
import { type PastRun, summarise } from "../../report/history/runs.ts";
import { FILES } from "../../result/files.ts";
import { type Storage, within } from "../../storage/storage.ts";
import { MAX_REPORT_BYTES, parseReport, readReportText, tooLarge } from "../read-report.ts";

/** A report, and where its files are. */
export interface StoredRun {
  run: PastRun;
  storage: Storage;
  /** Within the storage; "" is its root. */
  path: string;
}

export interface StoredRuns {
  runs: StoredRun[];
  /** A sentence for each report that could not be read or understood. */
  unreadable: string[];
}

interface ReportCollector {
  take(path: string, text: string): void;
  complain(path: string, error: unknown): void;
}

const REMOTE_LANES = 48;
const FOLDERS_BETWEEN_YIELDS = 500;
/** Half-written runs begin with a dot, and the root of a volume has a folder that only root may read. */
const PASSED_OVER = /(^|\/)\.|^lost\+found$/;

/** Every report below the given places, however they are laid out. One that is in two of them counts once. */
export async function loadHistory(storages: Storage[], signal: AbortSignal): Promise<StoredRuns> {
  const runs = new Map<string, StoredRun>();
  const unreadable: string[] = [];
  for (const storage of storages) {
    const folderOf = (path: string): string => within(storage.location.replace(/(?<=.)\/+$/, ""), path);
    const alike = new Map<string, number>();
    const reader: ReportCollector = {
      take(path, text) {
        const run = summarise(parseReport(text, `${folderOf(path)}/${FILES.report}`), folderOf(path));
        const likeness = [run.runId, run.drill, run.startedAt, run.target, run.verdict, run.measuredMs].join("\0");
        // A run may have one target several times, such as random. Those reports lie side by side; copies do not.
        const siblings = `${dirname(run.folder)}\0${likeness}`;
        const nth = Math.min((alike.get(siblings) ?? 0) + 1, run.targets ?? 1);
        alike.set(siblings, nth);
        const identity = `${likeness}\0${nth}`;
        if (!runs.has(identity)) runs.set(identity, { run, storage, path });
      },
      complain(path, error) {
        unreadable.push(error instanceof UsageError ? error.message : `${folderOf(path)}: ${messageOf(error)}`);
      },
    };
    await (storage.remote ? readBucket(storage, reader, signal) : readDisk(storage.location, reader, signal));
  }
  return { runs: [...runs.values()], unreadable };
}

/** Synchronous, and without listing a run's own folder: through `Storage`, thousands of runs take twice as long. */
async function readDisk(root: string, reader: ReportCollector, signal: AbortSignal): Promise<void> {
  const folders = [""];
  const decoder = new TextDecoder();
  for (const [n, path] of folders.entries()) {
    if (n % FOLDERS_BETWEEN_YIELDS === 0) await yieldToOthers(undefined, { signal });
    try {
      const file = within(root, path, FILES.report);
      const report = lstatSync(file, { throwIfNoEntry: false });
      if (report?.isFile()) {
        if (report.size > MAX_REPORT_BYTES) throw tooLarge();
        reader.take(path, decoder.decode(readFileSync(file)));
        continue;
      }
      const entries = readdirSync(within(root, path), { withFileTypes: true });
      const names = entries.map(({ name }) => name);
      if (names.includes(FILES.manifest) && !names.includes(FILES.index))
        throw new Error(`it has lost its ${FILES.report}`);
      for (const entry of entries) {
        if (entry.isDirectory() && !PASSED_OVER.test(entry.name)) folders.push(within(path, entry.name));
      }
    } catch (error) {
      // Retention may have removed it since it was listed.
      if (codeOf(error) !== "ENOENT") reader.complain(path, error);
    }
  }
}

/** A store that fails is an error, not a damaged report: passing over it would quietly leave runs out. */
async function readBucket(storage: Storage, reader: ReportCollector, signal: AbortSignal): Promise<void> {
  async function* reportFiles(): AsyncGenerator<string> {
    for await (const page of storage.walkNames("", signal)) {
      yield* page.map(({ path }) => path).filter((path) => basename(path) === FILES.report && !PASSED_OVER.test(path));
    }
  }
  await inParallel(reportFiles(), REMOTE_LANES, signal, async (file, lane) => {
    const path = file === FILES.report ? "" : dirname(file);
    const text = await readReportText(storage.read(file, lane));
    try {
      reader.take(path, text);
    } catch (error) {
      reader.complain(path, error);
    }
  });
}
