import { closeSync, openSync, writeFileSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { withScope } from "../core/scope.ts";
import { count } from "../core/units.ts";
import { loadDrill } from "../drill/file/load.ts";
import { claimOutFolder } from "../evidence/out-folder.ts";
import { escapeTerminal } from "../report/escape.ts";
import { joined } from "../report/words.ts";
import { newRunId, startRun } from "../result/start-run.ts";
import { parseBounds } from "../tasks/incident/range.ts";
import { listTransactions, type Transaction } from "../tasks/transactions/transactions.ts";
import { interruption } from "./interruption.ts";
import { showProgress } from "./terminal/progress.ts";
import { tell } from "./terminal/tell.ts";

export interface TransactionsFlags {
  table?: string[];
  from?: string;
  to?: string;
  database?: string;
  json?: boolean;
  out?: string;
}

/** Columns have fixed widths, because rows are printed as they are found and may be millions. */
const COLUMNS = { xid: 10, committed: -27, lsn: -14, inserted: 9, updated: 9, deleted: 9, tables: 0 };

export async function printTransactions(path: string, flags: TransactionsFlags): Promise<void> {
  const drill = await loadDrill(path);
  const listing = { ...parseBounds(flags), tables: flags.table ?? [], database: flags.database ?? drill.database };
  await withScope(async (scope) => {
    const out = flags.out === undefined ? undefined : await claimOutFolder(flags.out);
    const logDir = out?.path ?? (await mkdtemp(join(tmpdir(), "pgrehearse-log-")));
    let finished = false;
    scope.defer(() => (!out ? rm(logDir, { recursive: true }) : finished ? out.finish() : out.discard()));
    const run = startRun(newRunId(), logDir, interruption);
    const stopProgress = showProgress(run);
    scope.defer(stopProgress);

    let listed = 0;
    const file = out && openSync(join(out.path, "transactions.json"), "wx");
    if (file) scope.defer(() => closeSync(file));
    function write(json: string, text: string): void {
      if (file) writeFileSync(file, json);
      process.stdout.write(flags.json ? json : text);
    }
    await listTransactions(run, drill, listing, (found) => {
      if (listed++ === 0) {
        stopProgress();
        write("[", line(Object.keys(COLUMNS)));
      }
      write(`${listed > 1 ? "," : ""}\n${JSON.stringify(found)}`, line(cellsOf(found)));
    });
    write(listed > 0 ? "\n]\n" : "[]\n", "");
    finished = true;
    tell(`${count(listed, "commit")} in this range touched ${listing.tables.join(" or ") || "a table"}.`);
  });
}

function cellsOf({ xid, committedAt, lsn, inserted, updated, deleted, tables, partial }: Transaction): string[] {
  const names = tables.map(({ table, effects }) =>
    joined([table, effects.length > 0 && `(${effects.join(", ")})`], " "),
  );
  const note = partial && "(began before the archive does: counts are lower bounds)";
  return [
    xid,
    committedAt,
    lsn,
    ...[inserted, updated, deleted].map(String),
    escapeTerminal(joined([names.join(", "), note], " ")),
  ];
}

function line(cells: readonly string[]): string {
  const padded = Object.values(COLUMNS).map((width, n) =>
    width < 0 ? cells[n]?.padEnd(-width) : cells[n]?.padStart(width),
  );
  return `${padded.join("  ")}\n`;
}
