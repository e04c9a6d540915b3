import type { Command } from "commander";
import { paragraph, table } from "../../report/document.ts";
import { diagnoseMachine } from "../../tasks/doctor/diagnosis.ts";
import { printListing } from "../terminal/print-listing.ts";

export function define(command: Command): void {
  command
    .option("--json", "print the findings as JSON")
    .addHelpText("after", "\nExample:\n  pgrehearse doctor\n\nExit status: 0 if it can run a drill, 4 if it cannot.")
    .action(printDiagnosis);
}

async function printDiagnosis({ json }: { json?: boolean }): Promise<void> {
  const diagnosis = await diagnoseMachine();
  const rows = diagnosis.findings.map(({ subject, ok, detail, fix }) => [
    { text: ok ? "yes" : "no", tone: ok ? ("good" as const) : ("warn" as const) },
    subject,
    { text: detail, notes: fix ? [`Fix: ${fix}`] : [] },
  ]);
  const verdict = diagnosis.canDrill
    ? paragraph("This machine can run drills.", "good")
    : paragraph("This machine cannot run a drill yet.", "bad");
  const blocks = [...table(["Works", "What", "Detail"], rows), verdict];
  printListing(diagnosis, blocks, json);
  if (!diagnosis.canDrill) process.exitCode = 4;
}
