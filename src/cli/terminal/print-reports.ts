import { join } from "node:path";
import type { PublishedReport } from "../../drill/options.ts";
import { escapeTerminal } from "../../report/escape.ts";
import { renderTerminal } from "../../report/terminal.ts";
import { FILES } from "../../result/files.ts";
import { printAbove } from "./live-lines.ts";
import { screenOf } from "./screen.ts";

/** Each report's summary and where its HTML is; with `json`, the report itself, or an array if there are several. */
export function printReports(published: readonly PublishedReport[], { json }: { json?: boolean }): void {
  const reports = published.map(({ report }) => report);
  const text = json
    ? JSON.stringify(reports.length === 1 ? reports[0] : reports, null, 2)
    : published.map(summarize).join("\n\n");
  printAbove(text, process.stdout);
}

function summarize({ report, folder }: PublishedReport): string {
  return `${renderTerminal(report, screenOf(process.stdout))}\nReport: ${escapeTerminal(join(folder, FILES.html))}`;
}
