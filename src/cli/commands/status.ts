import { resolve } from "node:path";
import type { Command } from "commander";
import { parseAt } from "../../core/errors.ts";
import { parseDuration } from "../../core/units.ts";
import { type DrillOutline, loadOutlines } from "../../drill/file/outline.ts";
import { paragraph } from "../../report/document.ts";
import { fleetBlocks, fleetSummary, scopeOfProof } from "../../report/history/fleet.ts";
import { formatInstant, joined } from "../../report/words.ts";
import { type DrillStatus, statusOfDrills } from "../../tasks/status/status.ts";
import { tell } from "../terminal/live-lines.ts";
import { printListing } from "../terminal/print-listing.ts";

const PAGE = "status.html";

interface StatusFlags {
  maxAge?: string;
  json?: boolean;
  out?: string;
}

export function define(command: Command, signal: AbortSignal): void {
  command
    .argument("<drill...>", "drill files, or folders of them")
    .option(
      "--max-age <duration>",
      "a drill is overdue if its last pass is older than this (default: 1.5 times the drill's metrics.expectEvery)",
    )
    .option("--json", "print a JSON array")
    .option(
      "--out <dir>",
      "also write it as a web page, status.html, into a new or empty folder, or over the one that it wrote there",
    )
    .addHelpText(
      "after",
      `
Example:
  pgrehearse status drills/ --max-age 8d

Exit status: 0 if every drill is proven, 1 if any has failed, is overdue or has never run, 2 for bad input.`,
    )
    .action((paths: string[], flags: StatusFlags) => printStatus(paths, flags, signal));
}

async function printStatus(paths: string[], { maxAge, json, out }: StatusFlags, signal: AbortSignal): Promise<void> {
  const drills = await loadOutlines(paths);
  const maxAgeMs = maxAge === undefined ? undefined : parseAt("--max-age", () => parseDuration(maxAge));
  const statuses = await statusOfDrills(drills, maxAgeMs, signal);
  if (out !== undefined) await writePage(out, drills, statuses);
  for (const { drill, uploadsUnread } of statuses)
    if (uploadsUnread) tell(`warning: ${drill}: only this machine's history was read: ${uploadsUnread}`);
  const { headline, tone, lines } = fleetSummary(statuses);
  const summary = joined([`${headline}.`, ...lines, scopeOfProof(statuses)], " ");
  const page = out === undefined ? [] : [paragraph(`Page: ${resolve(out, PAGE)}`)];
  printListing(statuses, [...fleetBlocks(statuses), paragraph(summary, tone), ...page], json);
  if (statuses.some(({ state }) => state !== "proven")) process.exitCode = 1;
}

async function writePage(out: string, drills: DrillOutline[], statuses: DrillStatus[]): Promise<void> {
  const [{ renderDashboard }, { ownersOf }, { writeOwnPage }] = await Promise.all([
    import("../../report/history/dashboard.tsx"),
    import("../../tasks/history/places.ts"),
    import("../../evidence/own-page.ts"),
  ]);
  const page = renderDashboard(statuses, [], {
    subtitle: `As of ${formatInstant(new Date().toISOString())}`,
    unreadable: 0,
  });
  await writeOwnPage(out, await ownersOf({ drills, runs: [] }), PAGE, page);
}
