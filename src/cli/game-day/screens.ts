import { redact } from "../../core/secrets.ts";
import { count, formatDuration } from "../../core/units.ts";
import type { Drill } from "../../drill/file/schema.ts";
import type { TargetResult } from "../../drill/target-result.ts";
import { inferredLibraries } from "../../postgres/libraries.ts";
import type { PhysicalRestore } from "../../recovery/physical/recovery.ts";
import { describeReport } from "../../report/describe.ts";
import { facts, paragraph, type Section } from "../../report/document.ts";
import { checksSection } from "../../report/sections/findings.ts";
import { blocksToTerminal, paint, screenOf, toTerminal, wrap } from "../../report/terminal.ts";
import { joined } from "../../report/words.ts";
import type { Report } from "../../result/report.ts";
import { imaginedHost } from "../../tasks/restore/cutover/host.ts";
import { cutoverSteps, outboundSteps } from "../../tasks/restore/cutover/list.ts";
import { browserLines } from "../terminal/browser-ports.ts";
import { connectCommand } from "../terminal/connect-command.ts";
import { printAbove } from "../terminal/live-lines.ts";
import { publishable, type ShownStep } from "./logbook.ts";

export function say(text: string): void {
  printAbove(blocksToTerminal([paragraph(redact(text))], screenOf(process.stderr)).trimEnd());
}

export function showWelcome({ runbook }: Drill): void {
  say("This is a rehearsal: talk through any step that would change production, and do not run it.");
  const unplaced = runbook?.steps.filter(({ phase }) => phase === null).length ?? 0;
  if (unplaced > 0)
    say(`${count(unplaced, "step of the runbook has", "steps of the runbook have")} no phase, and will not be shown.`);
  showCommands();
}

export function showCommands(): void {
  const commands = facts([
    ["done", "you really did the step; its time counts in the RTO"],
    ["Enter alone", "you talked it through; it stays untested"],
    ["skip [WHY]", "you left it out; it stays untested"],
    ["fail [WHY]", "it did not work; the drill fails, and you go on"],
    ["note TEXT", "goes into the report; any other sentence does too"],
    ["todo TEXT", "the same, and becomes an action in a postmortem"],
    ["undo", "reopens the step before"],
    ["Ctrl-C", "cancels the drill; the report keeps your notes"],
  ]);
  printAbove(`\n${blocksToTerminal(commands, screenOf(process.stderr)).trimEnd()}`);
}

export function showStep(step: ShownStep, all: readonly ShownStep[]): void {
  const { phase, title, body, owner, estimateMs } = step;
  const peers = all.filter((each) => each.phase === phase);
  const heading = publishable(`[${phase} ${peers.indexOf(step) + 1}/${peers.length}] ${title}`);
  const about = joined([owner && `owner ${owner}`, estimateMs !== null && `estimate ${formatDuration(estimateMs)}`]);
  printAbove(paint(screenOf(process.stderr), "strong", heading));
  const { width } = screenOf(process.stderr);
  // Commands are indented, and must stay on one line to be pasted.
  const fitted = (line: string): string[] => (line.startsWith(" ") ? [line] : wrap(line, width - 2));
  for (const line of [about, ...body].filter(Boolean).map(publishable).flatMap(fitted)) printAbove(`  ${line}`);
  printAbove("  Type done if you did it, press Enter if you only talked it through, or ?");
}

/** The verdict so far, the cut-over list if there is to be one, and the way into the copy if there is one. */
export function showCopy(drill: Drill, result: TargetResult, soFar: Report, canCutOver: boolean): void {
  // Checks that passed would only push the verdict off the screen.
  const checks = soFar.checks.filter(({ status }) => status !== "passed" && status !== "skipped");
  const sections: Section[] = checks.length > 0 ? [checksSection({ ...soFar, checks })] : [];
  if (canCutOver) {
    const items = cutoverList(drill, result, soFar).map((step, at): [string, string] => [`${at + 1}.`, redact(step)]);
    sections.push({
      title: "To cut over after a real recovery (do not do this now; restore prints the commands)",
      blocks: facts(items),
    });
  }
  const document = { ...describeReport(soFar), kind: "Verdict so far", subject: [], sections };
  printAbove(`\n${toTerminal(document, screenOf(process.stderr))}`);
  if (!canCutOver) say("There is no sound copy to cut over to, so the cut-over steps are left out.");
  if (!result.recovered) return;
  say("The copy stays up, isolated, until you finish. To connect from another terminal:");
  printAbove(`  ${connectCommand(result.served?.server ?? result.recovered.server, drill.database)}`);
  for (const line of browserLines(result.served?.browserPorts)) printAbove(line);
}

/** What would be left to do after a real recovery of this copy. The commands are left out: they would act on production. */
function cutoverList(drill: Drill, { loaded, recovered }: TargetResult, { outbound }: Report): string[] {
  if (!loaded || !recovered || !("configuration" in loaded)) return afterDump(outbound);
  const { configuration, context } = loaded as PhysicalRestore;
  return cutoverSteps({
    drill,
    host: imaginedHost(configuration, recovered.server.major),
    superuser: recovered.server.user,
    preloads: inferredLibraries(context.profile.libraries),
    outbound,
    tablespaces: { wanted: new Map(), placed: new Map() },
  }).map(({ text }) => text);
}

function afterDump(outbound: Report["outbound"]): string[] {
  return [
    "Stop the old server, or cut it off from clients, so that only one server writes.",
    "Give the new server production's postgresql.conf and pg_hba.conf, which no dump holds, and any roles that this one lacks.",
    "Load the dump there with pg_restore or psql, and run ANALYZE.",
    ...outboundSteps(outbound),
    "Send traffic to it. Take a new dump, and run a drill to prove it.",
  ];
}
