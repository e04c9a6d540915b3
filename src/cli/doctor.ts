import { diagnoseMachine } from "../drill/diagnosis.ts";
import { jsonText } from "../publish/files.ts";
import { paragraph, table } from "../report/document.ts";
import { blocksToTerminal } from "../report/terminal.ts";
import { screenOf } from "./screen.ts";

export async function printDiagnosis({ json }: { json?: boolean }): Promise<void> {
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
  process.stdout.write(json ? jsonText(diagnosis) : blocksToTerminal(blocks, screenOf(process.stdout)));
  if (!diagnosis.canDrill) process.exitCode = 4;
}
