import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { UsageError } from "../core/errors.ts";
import { VERSION } from "../core/package.ts";
import { findDrillFiles } from "../drill/file/find.ts";
import { claimOutFolder } from "../evidence/out-folder.ts";
import { escapeTerminal } from "../report/escape.ts";
import { githubSchedule } from "../tasks/schedule/github.ts";
import { cronSchedule, systemdSchedule } from "../tasks/schedule/host.ts";
import { readJobs, type SchedulerFile } from "../tasks/schedule/job.ts";
import { kubernetesSchedule } from "../tasks/schedule/kubernetes.ts";
import { printAbove } from "./terminal/live-lines.ts";

const SCHEDULERS = {
  systemd: systemdSchedule,
  cron: cronSchedule,
  github: githubSchedule,
  kubernetes: kubernetesSchedule,
};

export interface ScheduleFlags {
  format: keyof typeof SCHEDULERS;
  every: string;
  at?: string;
  image?: string;
  out?: string;
}

export async function printSchedule(paths: string[], { format, every, at, image, out }: ScheduleFlags): Promise<void> {
  if (image !== undefined && format !== "kubernetes") throw new UsageError("--image goes with --format kubernetes");
  const jobs = await readJobs(await findDrillFiles(paths), every, at);
  const { definitions, advice } = SCHEDULERS[format](jobs, image ?? `pgrehearse:${VERSION}`);
  if (out !== undefined) await writeDefinitions(out, definitions);
  else process.stdout.write(definitions.map(({ name, text }) => `# ${name}\n${text}`).join("\n"));
  for (const line of advice) printAbove(escapeTerminal(line));
}

async function writeDefinitions(out: string, definitions: SchedulerFile[]): Promise<void> {
  const { path, finish } = await claimOutFolder(out);
  for (const { name, text } of definitions) {
    await writeFile(join(path, name), text);
    process.stdout.write(`${escapeTerminal(join(path, name))}\n`);
  }
  await finish();
}
