import { on } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Cancelled, UsageError } from "../../core/errors.ts";
import { formatDuration } from "../../core/units.ts";
import type { Drill } from "../../drill/file/schema.ts";
import type { Attendant } from "../../drill/options.ts";
import { escapeTerminal } from "../../report/escape.ts";
import { paint, screenOf } from "../../report/terminal-layout.ts";
import { joined } from "../../report/words.ts";
import type { Run } from "../../result/run.ts";
import type { RunbookStep } from "../../spec/runbook-steps.ts";
import { addLiveLines, printAbove } from "./live-lines.ts";
import { seconds } from "./progress-line.ts";

/** What to ask for when the runbook has no step in a phase. */
const TASKS = {
  detect: "Notice the incident and confirm it, from alerts and dashboards, as on the day",
  decide: "Agree on whether to recover and to which point, with whoever must approve it",
  cutover: "Go through moving the application to the copy, without touching production",
};
const TYPE_AHEAD_MS = 100;
const INTERRUPT_KEYS = ["\u0003", "\u0004"];

/** Walks a person through the human phases with a stopwatch, so that they become measured. */
export function attend(drill: Drill): Attendant {
  if (!process.stdin.isTTY || !process.stderr.isTTY) {
    throw new UsageError("--attended needs a person at a terminal; without one, declare the times in tabletop.phases");
  }
  return (run, phase) => {
    if (phase === "detect")
      printAbove("This is a rehearsal: talk through any step that would change production, and do not run it.");
    return walk(run, drill, phase);
  };
}

async function walk(run: Run, drill: Drill, phase: keyof typeof TASKS): Promise<void> {
  const own = drill.runbook?.steps.filter((step) => step.phase === phase) ?? [];
  const steps = own.length > 0 ? own : [{ title: TASKS[phase], body: [], phase, owner: null, estimateMs: null }];
  process.stdin.setRawMode(true).resume();
  try {
    // Keys pressed while the machine was working are let go, or they would end a step that nobody had read.
    await sleep(TYPE_AHEAD_MS);
    for (const [index, step] of steps.entries()) {
      const durationMs = await timeStep(run, `${phase} ${index + 1}/${steps.length}`, step);
      if (own.length > 0) run.emit({ type: "step", phase, name: step.title, durationMs });
    }
  } finally {
    process.stdin.setRawMode(false).pause();
  }
}

async function timeStep(run: Run, place: string, { title, body, owner, estimateMs }: RunbookStep): Promise<number> {
  const screen = screenOf(process.stderr);
  const about = joined([owner && `owner ${owner}`, estimateMs !== null && `estimate ${formatDuration(estimateMs)}`]);
  printAbove(`\n${paint(screen, "strong", escapeTerminal(`[${place}] ${title}`))}`);
  for (const line of [about, ...body].filter(Boolean)) printAbove(`  ${escapeTerminal(line)}`);
  printAbove("  Press Enter when it is done.");
  const startedMs = run.clock();
  const removeStopwatch = addLiveLines(() => [`  ${seconds(Math.floor((run.clock() - startedMs) / 1000))}`]);
  await waitForEnter(run.signal).finally(removeStopwatch);
  const durationMs = Math.round(run.clock() - startedMs);
  printAbove(`  Done in ${formatDuration(durationMs)}.`);
  return durationMs;
}

async function waitForEnter(signal: AbortSignal): Promise<void> {
  for await (const [chunk] of on(process.stdin, "data", { signal, close: ["end"] })) {
    const keys = String(chunk);
    // In raw mode the terminal no longer turns Ctrl-C into a signal.
    if (INTERRUPT_KEYS.some((key) => keys.includes(key))) process.kill(process.pid, "SIGINT");
    else if (/[\r\n]/.test(keys)) return;
  }
  throw new Cancelled("SIGTERM");
}
