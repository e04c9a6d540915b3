import type { Command } from "commander";
import { formatBytes, formatDuration } from "../../core/units.ts";
import { loadForRecovery } from "../../drill/file/for-recovery.ts";
import { throwWithHintFor } from "../../drill/report/hints.ts";
import { type Block, paragraph, table } from "../../report/document.ts";
import { windowPicture } from "../../report/window/picture.ts";
import { lossList, spanTable } from "../../report/window/section.ts";
import { formatInstant, formatNumber } from "../../report/words.ts";
import { listRepository, type RepositoryListing } from "../../tasks/backups/listing.ts";
import { mirrorOption } from "../options.ts";
import { tell } from "../terminal/live-lines.ts";
import { printListing } from "../terminal/print-listing.ts";

export function define(command: Command, signal: AbortSignal): void {
  command
    .argument("<drill>", "a drill file")
    .addOption(mirrorOption())
    .option("--json", "print the listing as JSON")
    .addHelpText("after", "\nExample:\n  pgrehearse backups drill.yaml")
    .action(async (path: string, { json, mirror }: { json?: boolean; mirror?: number }) => {
      const drill = await loadForRecovery(path);
      const listing = await listRepository(drill, { signal, tell, mirror }).catch(throwWithHintFor("backups"));
      printListing(listing, [...blocksOf(listing), ...windowBlocksOf(listing)], json);
      if (listing.backups.length === 0) process.exitCode = listing.cold.length > 0 ? 4 : 1;
    });
}

function blocksOf({ mirrors = [], backups, damaged, cold, timelines, holes, windows }: RepositoryListing): Block[] {
  const time = (iso: string | null): string => (iso ? formatInstant(iso) : "");
  return [
    ...table(
      [">Mirror", "Location", "Standing"],
      mirrors.map(({ number, location, isShown, isFurthest, standing }) => [
        String(number),
        { text: location, notes: isShown ? ["shown below"] : [] },
        { text: standing, tone: isFurthest ? undefined : "warn" },
      ]),
    ),
    ...(backups.length + cold.length === 0 ? [paragraph("The repository holds no finished backup.", "bad")] : []),
    ...table(
      ["Backup", "Kind", ">Timeline", ">Size", "Ended by", "Reaches"],
      backups.map(({ label, kind, timeline, storedBytes, endedBy, recoverableTo, problem }) => [
        label,
        kind,
        String(timeline ?? ""),
        storedBytes === null ? "" : formatBytes(storedBytes),
        time(endedBy),
        {
          text: time(recoverableTo) || (problem ? "nothing" : "its own end"),
          tone: problem ? "warn" : undefined,
          notes: problem ? [problem] : [],
        },
      ]),
    ),
    ...table(
      ["Damaged backup", "Problem"],
      damaged.map(({ label, problem }) => [label, { text: problem, tone: "bad" }]),
    ),
    ...table(
      ["Cold backup", "To be thawed"],
      cold.map(({ label, problem }) => [label, { text: problem, tone: "warn" }]),
    ),
    ...table(
      [">Timeline", "Forked from", "First segment", "Last segment", ">Segments"],
      timelines.map(({ timeline, parent, forkedAt, firstSegment, lastSegment, segments }) => [
        String(timeline),
        parent === null ? "" : `${parent} at ${forkedAt}`,
        firstSegment ?? "",
        lastSegment ?? "",
        formatNumber(segments),
      ]),
    ),
    ...table(
      ["Hole from", "To", ">Files"],
      holes.map(({ first, last, files }) => [{ text: first, tone: "bad" }, last, formatNumber(files)]),
    ),
    // Exact, so that either end can be given back as a target.
    ...table(
      ["Recoverable from", "To", ">Timeline"],
      windows.map(({ from, to, timeline }) => [from, to, String(timeline)]),
    ),
    paragraph("This is judged from the listing. Only a drill finds damage inside a file.", "muted"),
  ];
}

function windowBlocksOf({ mirrors, window }: RepositoryListing): Block[] {
  const own = mirrors?.map((mirror) => [` on mirror ${mirror.number}`, mirror.window] as const) ?? [["", window]];
  const pictures = own.flatMap(([where, each]) => {
    if (!each) return [];
    const title = `Recovery window of ${formatDuration(each.limitMs)}${where}`;
    return [paragraph(""), paragraph(title), ...windowPicture(each.spans), ...lossList(each)];
  });
  if (!window) return pictures;
  const caveat =
    "A proof counts only while its objects are listed unchanged. What is new or changed waits for a drill.";
  const heading = mirrors ? [paragraph(`Its parts on mirror ${mirrors.find(({ isShown }) => isShown)?.number}`)] : [];
  return [...pictures, paragraph(""), ...heading, ...spanTable(window.spans), paragraph(caveat, "muted")];
}
