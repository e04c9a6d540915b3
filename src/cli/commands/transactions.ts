import { closeSync, openSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { redact } from "../../core/secrets.ts";
import { count } from "../../core/units.ts";
import { loadForRecovery } from "../../drill/file/for-recovery.ts";
import { RunLifecycle } from "../../drill/lifecycle.ts";
import { parseBounds } from "../../incident/range.ts";
import { Selection } from "../../incident/transactions/selection.ts";
import { listTransactions, type Transaction } from "../../incident/transactions/transactions.ts";
import { escapeTerminal } from "../../report/escape.ts";
import { withEffects } from "../../report/sections/incident.ts";
import { joined } from "../../report/words.ts";
import { atLeastOne, mirrorOption } from "../options.ts";
import { isLive, tell } from "../terminal/live-lines.ts";
import { type ReportFlags, terminalObserver } from "../terminal/observer.ts";

interface TransactionsFlags extends ReportFlags {
  table?: string[];
  from?: string;
  to?: string;
  database?: string;
  minRows?: number;
  ddl?: boolean;
  top?: number;
  mirror?: number;
}

/** Columns have fixed widths, because rows are printed as they are found and may be millions. */
const COLUMNS = { xid: 10, committed: -27, lsn: -14, inserted: 9, updated: 9, deleted: 9, tables: 0 };

export function define(command: Command, signal: AbortSignal): void {
  command
    .argument("<drill>", "the drill file")
    .option(
      "--table <name...>",
      "only commits that touched these tables, such as booking or Sales.Order (default: every table)",
    )
    .option("--from <target>", "the start of the range (default: the newest backup before its end)")
    .option("--to <target>", "its end (default: latest)")
    .option("--database <name>", "the tables' database (default: the drill's)")
    .option(
      "--min-rows <n>",
      "only commits that wrote at least this many rows, or truncated or dropped a table",
      atLeastOne("--min-rows"),
    )
    .option(
      "--ddl",
      "only commits that created, altered, truncated or dropped a table; with --min-rows, commits that match either option",
    )
    .option("--top <n>", "only this many commits, the largest first", atLeastOne("--top"))
    .option("--json", "print a JSON array")
    .addOption(mirrorOption())
    .option("--out <dir>", "a new or empty folder for transactions.json")
    .addHelpText(
      "after",
      `
Example:
  pgrehearse transactions drill.yaml --table booking --from "2027-01-02 14:05+03" --to "2027-01-02 14:15+03"`,
    )
    .action((path: string, flags: TransactionsFlags) => printTransactions(path, flags, signal));
}

async function printTransactions(path: string, flags: TransactionsFlags, signal: AbortSignal): Promise<void> {
  const drill = await loadForRecovery(path);
  const { table: tables = [], database = drill.database, mirror } = flags;
  const filter = { ...parseBounds(flags), tables, database, mirror };
  const observer = terminalObserver(() => {});
  await RunLifecycle.around(drill, { out: flags.out, signal, observer }, async (lifecycle) => {
    const file = flags.out !== undefined && openSync(join(lifecycle.run.outDir, "transactions.json"), "wx");
    if (file) lifecycle.scope.defer(() => closeSync(file));
    function write(json: string, text: string): void {
      if (file) writeFileSync(file, json);
      process.stdout.write(flags.json ? json : text);
    }
    let listed = 0;
    const selection = new Selection(flags, (found) => {
      if (listed++ === 0) {
        observer.stop();
        write("[", line(Object.keys(COLUMNS)));
      }
      write(`${listed > 1 ? "," : ""}\n${JSON.stringify(found)}`, line(cellsOf(found)));
    });
    const { aboutMirror, warnings } = await lifecycle.watchdog.race(
      listTransactions(lifecycle, drill, filter, (found) => selection.offer(found)),
    );
    selection.finish();
    write(listed > 0 ? "\n]\n" : "[]\n", "");
    if (file) await lifecycle.conclude([], (folder) => folder.finish());
    // A terminal shows no notes but warnings, and here no report follows.
    if (aboutMirror && isLive) tell(redact(aboutMirror));
    for (const warning of warnings) tell(`warning: ${redact(warning)}`);
    const shown = listed < selection.offered ? `; listed: ${listed}` : "";
    tell(
      `${count(selection.offered, "commit")} in this range touched ${filter.tables.join(" or ") || "a table"}${shown}.`,
    );
  }).finally(observer.stop);
}

function cellsOf({ xid, committedAt, lsn, inserted, updated, deleted, tables, partial }: Transaction): string[] {
  const names = tables.map(withEffects).join(", ");
  const note = partial && "(began before the archive does: counts are lower bounds)";
  return [
    xid,
    committedAt,
    lsn,
    ...[inserted, updated, deleted].map(String),
    escapeTerminal(joined([names, note], " ")),
  ];
}

function line(cells: readonly string[]): string {
  const padded = Object.values(COLUMNS).map((width, n) =>
    width < 0 ? cells[n]?.padEnd(-width) : cells[n]?.padStart(width),
  );
  return `${padded.join("  ")}\n`;
}
