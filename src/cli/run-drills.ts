import pLimit from "p-limit";
import { UsageError } from "../core/errors.ts";
import { openBatch } from "../drill/batch.ts";
import type { Drill } from "../drill/file/schema.ts";
import type { PublishedReport } from "../drill/stages/publish.ts";
import { readSigningKey } from "../evidence/seal/keys.ts";
import { table } from "../report/document.ts";
import { VERDICTS } from "../report/sections/verdict.ts";
import { blocksToTerminal } from "../report/terminal.ts";
import { formatOptionalDuration } from "../report/words.ts";
import { jsonText } from "../result/files.ts";
import { interruption } from "./interruption.ts";
import { statusOf } from "./perform.ts";
import { type RehearsalFlags, rehearse } from "./rehearse.ts";
import { printReports } from "./terminal/print-reports.ts";
import { screenOf } from "./terminal/screen.ts";
import { tell } from "./terminal/tell.ts";

export interface RunFlags extends RehearsalFlags {
  target?: string;
  out?: string;
  json?: boolean;
  dryRun?: boolean;
  jobs: string;
}

export async function runDrills(drills: Drill[], flags: RunFlags): Promise<void> {
  await refuseBadInput(drills, flags);
  const [only, ...others] = drills;
  if (flags.dryRun) return printPlans(drills, flags);
  if (!only || others.length > 0) return runSeveral(drills, flags);
  const show = (recorded: PublishedReport[]): void => printReports(recorded, flags);
  process.exitCode = statusOf(await rehearse(only, flags, { out: flags.out, show }));
}

async function refuseBadInput(drills: Drill[], { jobs, keep, attended, dryRun }: RunFlags): Promise<void> {
  if (!/^[1-9]\d{0,3}$/.test(jobs)) throw new UsageError(`--jobs takes a whole number above zero, not "${jobs}"`);
  if ((keep || attended) && drills.length > 1) {
    throw new UsageError(`${keep ? "--keep" : "--attended"} takes one drill, and ${drills.length} were given`);
  }
  if (dryRun) return;
  for (const { signingKey } of drills) if (signingKey) await readSigningKey(signingKey);
}

async function printPlans(drills: Drill[], { backup, json }: RunFlags): Promise<void> {
  const { dryRun } = await import("../tasks/dry-run/dry-run.ts");
  const plans: object[] = [];
  for (const drill of drills) {
    const { plan, text } = await dryRun(drill, { backup, signal: interruption });
    if (!json) process.stdout.write(`${plans.length > 0 ? "\n" : ""}${text.trimEnd()}\n`);
    plans.push(plan);
  }
  if (json) process.stdout.write(jsonText(plans.length === 1 ? plans[0] : plans));
}

async function runSeveral(drills: Drill[], flags: RunFlags): Promise<void> {
  const batch = flags.out === undefined ? null : await openBatch(flags.out, drills);
  const limit = pLimit(Number(flags.jobs));
  const outcomes = await Promise.allSettled(
    drills.map((drill) =>
      limit(async () =>
        rehearse(drill, flags, { place: await batch?.placeFor(drill), label: drill.name, show: announce }),
      ),
    ),
  );
  const recorded = outcomes.flatMap((outcome) => (outcome.status === "fulfilled" ? outcome.value : []));
  await batch?.finish(recorded);
  if (recorded.length > 0) printReports(recorded, flags);
  if (!flags.json) printOverview(recorded);
  process.exitCode = statusOf(recorded);

  const faults = outcomes.flatMap((outcome, n) => (outcome.status === "rejected" ? [{ ...outcome, n }] : []));
  for (const { reason, n } of faults) {
    tell(`${drills[n]?.name}: no report: ${reason instanceof UsageError ? reason.message : reason?.stack}`);
    // A bad backup outranks everything, and a drill that did not run outranks a missed objective.
    if (process.exitCode === 0 || process.exitCode === 3) process.exitCode = reason instanceof UsageError ? 2 : 4;
  }
}

function announce(recorded: PublishedReport[]): void {
  for (const { report } of recorded) tell(`${report.drill}: ${report.verdict} at ${report.target.requested}`);
}

function printOverview(recorded: PublishedReport[]): void {
  const rows = recorded.map(({ report: { drill, target, verdict, failure, rto } }) => [
    drill,
    target.requested,
    { text: VERDICTS[verdict].label, tone: VERDICTS[verdict].tone },
    formatOptionalDuration(rto.totalMs),
    failure?.code ?? "",
  ]);
  const blocks = table(["Drill", "Target", "Verdict", ">RTO", "Cause"], rows);
  process.stdout.write(`\n${blocksToTerminal(blocks, screenOf(process.stdout))}`);
}
