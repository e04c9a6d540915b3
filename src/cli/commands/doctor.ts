import type { Command } from "commander";
import { loadDrills } from "../../drill/file/find.ts";
import { loadSilentDrill } from "../../drill/file/load.ts";
import { paragraph, table } from "../../report/document.ts";
import { diagnoseMachine, diagnoseProductions } from "../../tasks/doctor/diagnosis.ts";
import { printListing } from "../terminal/print-listing.ts";

export function define(command: Command, signal: AbortSignal): void {
  command
    .argument("[drill...]", "drill files, or folders of them, whose production: to test as well")
    .option("--json", "print the findings as JSON")
    .addHelpText(
      "after",
      "\nExamples:\n  pgrehearse doctor\n  pgrehearse doctor drill.yaml\n\nExit status: 0 if it can run a drill and ask each production, 4 if it cannot.",
    )
    .action((paths: string[], flags: { json?: boolean }) => printDiagnosis(paths, flags, signal));
}

async function printDiagnosis(paths: string[], { json }: { json?: boolean }, signal: AbortSignal): Promise<void> {
  const drills = paths.length > 0 ? await loadDrills(paths, undefined, loadSilentDrill) : [];
  const [machine, productions] = await Promise.all([diagnoseMachine(), diagnoseProductions(drills, signal)]);
  signal.throwIfAborted();
  const diagnosis = {
    canDrill: machine.canDrill && productions.every(({ ok }) => ok),
    findings: [...machine.findings, ...productions],
  };
  const rows = diagnosis.findings.map(({ subject, ok, detail, fix }) => [
    { text: ok ? "yes" : "no", tone: ok ? ("good" as const) : ("warn" as const) },
    subject,
    { text: detail, notes: fix ? [`Fix: ${fix}`] : [] },
  ]);
  const verdict = diagnosis.canDrill
    ? paragraph("This machine can run drills.", "good")
    : paragraph(
        machine.canDrill
          ? "This machine can run drills, but cannot ask production."
          : "This machine cannot run a drill yet.",
        "bad",
      );
  const blocks = [...table(["Works", "What", "Detail"], rows), verdict];
  printListing(diagnosis, blocks, json);
  if (!diagnosis.canDrill) process.exitCode = 4;
}
