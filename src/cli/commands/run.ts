import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { UsageError } from "../../core/errors.ts";
import { loadDrills } from "../../drill/file/find.ts";
import { loadDrill, loadSilentDrill, withOneTarget } from "../../drill/file/load.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { readSigningKey } from "../../evidence/seal/keys.ts";
import type { Server } from "../../postgres/server.ts";
import { jsonText } from "../../result/files.ts";
import type { BrowserPort } from "../../services/ports.ts";
import { atLeastOne } from "../options.ts";
import { browserLines } from "../terminal/browser-ports.ts";
import { connectCommand } from "../terminal/connect-command.ts";
import { tell } from "../terminal/live-lines.ts";
import type { ReportFlags } from "../terminal/observer.ts";

interface RunFlags extends ReportFlags {
  target?: string;
  backup?: string;
  dryRun?: boolean;
  keep?: boolean;
  attended?: boolean;
  jobs: number;
}

export function define(command: Command, signal: AbortSignal): void {
  command
    .argument("<drill...>", "drill files, or folders of them")
    .option("--target <target>", "the point to recover to, instead of the file's")
    .option("--backup <label>", "start from this backup instead of the newest one before the target")
    .option("--out <dir>", "a new or empty folder for the reports (default: only the history)")
    .option("--json", "print the report as JSON")
    .option("--dry-run", "print the plan and restore nothing")
    .option("--keep", "leave the copy up for inspection, until interrupted")
    .option("--attended", "hold a game day: go through the runbook's steps, and take notes")
    .option("--jobs <n>", "how many drills run at once", atLeastOne("--jobs"), 1)
    .addHelpText(
      "after",
      `
Examples:
  pgrehearse run drill.yaml --target "2h ago" --out report
  pgrehearse run drills/ --jobs 2

Exit status: 0 passed, 1 failed, 2 bad input, 3 objective missed, 4 this machine could not run the drill.`,
    )
    .action(async (paths: string[], flags: RunFlags) => {
      const isSilent = flags.target || flags.backup || flags.keep || flags.attended || flags.dryRun;
      const drills = await loadDrills(paths, flags.target, isSilent ? loadSilentDrill : loadDrill);
      await refuseBadInput(drills, flags);
      if (flags.dryRun) return printPlans(drills, flags, signal);
      if (drills.length > 1) return (await import("./run-several.ts")).runSeveral(drills, flags, signal);
      const drill = drills[0] as Drill;
      const holdsCopy = flags.keep ? "--keep" : flags.attended && "--attended";
      return runOne(holdsCopy ? withOneTarget(drill, holdsCopy) : drill, flags, signal);
    });
}

async function runOne(drill: Drill, flags: RunFlags, signal: AbortSignal): Promise<void> {
  // Loaded only now, so that a bad drill file is refused at once.
  const [{ runDrill }, { runAndPrint }] = await Promise.all([
    import("../../drill/pipeline.ts"),
    import("../terminal/observer.ts"),
  ]);
  const { backup } = flags;
  const attend = flags.attended
    ? await (await import("../game-day/attendant.ts")).prepareGameDay(drill, { backup, signal })
    : undefined;
  async function keep(server: Server, browserPorts?: BrowserPort[]): Promise<void> {
    const advice = `The copy is up until you interrupt this command. To connect:\n  ${connectCommand(server, drill.database)}`;
    (flags.json ? process.stderr : process.stdout).write(`\n${[advice, ...browserLines(browserPorts)].join("\n")}\n`);
    // Only a timer keeps the process alive, and the interruption that rejects it is the way out.
    while (!signal.aborted) await Promise.allSettled([sleep(60_000, undefined, { signal })]);
  }
  const own = { backup, exclusive: true, attend, keep: flags.keep ? keep : undefined };
  await runAndPrint(flags, signal, (options) => runDrill(drill, { ...options, ...own }));
}

async function refuseBadInput(drills: Drill[], { keep, attended, dryRun }: RunFlags): Promise<void> {
  if ((keep || attended) && drills.length > 1) {
    throw new UsageError(`${keep ? "--keep" : "--attended"} takes one drill, and ${drills.length} were given`);
  }
  if (dryRun) return;
  for (const { signingKey } of drills) if (signingKey) await readSigningKey(signingKey);
}

async function printPlans(drills: Drill[], { backup, json }: RunFlags, signal: AbortSignal): Promise<void> {
  const { dryRun } = await import("../../tasks/dry-run/dry-run.ts");
  const plans: object[] = [];
  for (const drill of drills) {
    const { plan, text } = await dryRun(drill, { backup, signal, tell });
    if (!json) process.stdout.write(`${plans.length > 0 ? "\n" : ""}${text.trimEnd()}\n`);
    plans.push(plan);
  }
  if (json) process.stdout.write(jsonText(plans.length === 1 ? plans[0] : plans));
}
