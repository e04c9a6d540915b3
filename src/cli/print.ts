import { join } from "node:path";
import type { Recorded } from "../publish/record.ts";
import { escapeTerminal } from "../report/escape.ts";
import { renderTerminal } from "../report/terminal.ts";
import { screenOf } from "./screen.ts";

/** Each report's summary and where its HTML is; with `json`, the report itself, or an array if there are several. */
export function printReports(recorded: readonly Recorded[], { json }: { json?: boolean }): void {
  const reports = recorded.map(({ report }) => report);
  if (json) {
    process.stdout.write(`${JSON.stringify(reports.length === 1 ? reports[0] : reports, null, 2)}\n`);
    return;
  }
  const summaries = recorded.map(
    ({ report, folder }) =>
      `${renderTerminal(report, screenOf(process.stdout))}\nReport: ${escapeTerminal(join(folder, "report.html"))}\n`,
  );
  process.stdout.write(summaries.join("\n"));
}
