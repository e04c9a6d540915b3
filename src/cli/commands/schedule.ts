import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Command } from "commander";
import { Option } from "commander";
import { UsageError } from "../../core/errors.ts";
import { VERSION } from "../../core/package.ts";
import { findDrillFiles } from "../../drill/file/find.ts";
import { claimOutFolder, type OutFolder } from "../../evidence/out-folder.ts";
import { escapeTerminal } from "../../report/escape.ts";
import { githubSchedule } from "../../tasks/schedule/github.ts";
import { cronSchedule, systemdSchedule } from "../../tasks/schedule/host.ts";
import { readJobs, type SchedulerFile } from "../../tasks/schedule/job.ts";
import { kubernetesSchedule } from "../../tasks/schedule/kubernetes.ts";
import { printAbove } from "../terminal/live-lines.ts";

const SCHEDULERS = {
  systemd: systemdSchedule,
  cron: cronSchedule,
  github: githubSchedule,
  kubernetes: kubernetesSchedule,
};

interface ScheduleFlags {
  format: keyof typeof SCHEDULERS;
  every: string;
  at?: string;
  image?: string;
  out?: string;
}

export function define(command: Command): void {
  command
    .argument("<drill...>", "drill files, or folders of them")
    .addOption(
      new Option("--format <format>", "the scheduler")
        .choices(["systemd", "cron", "github", "kubernetes"])
        .default("systemd"),
    )
    .option("--every <period>", "1h, 2h, 3h, 4h, 6h, 8h, 12h, 1d or 1w", "1d")
    .option("--at <time>", "HH:MM in UTC (default: between 03:00 and 05:59, spread by the drill's name)")
    .option("--image <image>", "for kubernetes: the image built from the Dockerfile")
    .option("--out <dir>", "write the files to a new or empty folder instead of printing them")
    .addHelpText(
      "after",
      `
Examples:
  pgrehearse schedule drill.yaml --at 03:30 --out units
  pgrehearse schedule drills/ --format kubernetes --image registry.example/pgrehearse:1 | kubectl apply -f -`,
    )
    .action(printSchedule);
}

async function printSchedule(paths: string[], { format, every, at, image, out }: ScheduleFlags): Promise<void> {
  if (image !== undefined && format !== "kubernetes") throw new UsageError("--image goes with --format kubernetes");
  const jobs = await readJobs(await findDrillFiles(paths), every, at);
  const { definitions, advice } = SCHEDULERS[format](jobs, image ?? `pgrehearse:${VERSION}`);
  if (out !== undefined)
    await writeDefinitions(
      await claimOutFolder(
        out,
        jobs.flatMap(({ loaded }) => loaded ?? []),
      ),
      definitions,
    );
  else process.stdout.write(definitions.map(({ name, text }) => `# ${name}\n${text}`).join("\n"));
  for (const line of advice) printAbove(escapeTerminal(line));
}

async function writeDefinitions({ path, finish }: OutFolder, definitions: SchedulerFile[]): Promise<void> {
  for (const { name, text } of definitions) {
    await writeFile(join(path, name), text);
    process.stdout.write(`${escapeTerminal(join(path, name))}\n`);
  }
  await finish();
}
