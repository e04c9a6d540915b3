import { join } from "node:path";
import { type Command, Option } from "commander";
import { UsageError } from "../../core/errors.ts";
import { VERSION } from "../../core/package.ts";
import { parseSize } from "../../core/units.ts";
import { findDrillFiles } from "../../drill/file/find.ts";
import { fillOutFolder } from "../../evidence/out-folder.ts";
import { escapeTerminal } from "../../report/escape.ts";
import { githubSchedule } from "../../tasks/schedule/github.ts";
import { cronSchedule, systemdSchedule } from "../../tasks/schedule/host.ts";
import { parseIdentity } from "../../tasks/schedule/identity.ts";
import { adviceOnInterval, readJobs } from "../../tasks/schedule/job.ts";
import { kubernetesSchedule } from "../../tasks/schedule/kubernetes.ts";
import { refuseAsRunWould } from "../../tasks/schedule/refusals.ts";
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
  size?: string;
  serviceAccount?: string;
  podLabel?: string[];
  out?: string;
}

export function define(command: Command, signal: AbortSignal): void {
  command
    .argument("<drill...>", "drill files, or folders of them")
    .addOption(new Option("--format <format>", "the scheduler").choices(Object.keys(SCHEDULERS)).default("systemd"))
    .option("--every <period>", "1h, 2h, 3h, 4h, 6h, 8h, 12h, 1d or 1w", "1d")
    .option("--at <time>", "HH:MM in UTC (default: between 03:00 and 05:59, spread by the drill's name)")
    .option("--image <image>", "for kubernetes: the image built from the Dockerfile")
    .option("--size <size>", "for kubernetes: the cluster's size, such as 200GB (default: from the newest backup)")
    .option("--service-account <name>", "for kubernetes: the pod's, to reach buckets by workload identity")
    .option(
      "--pod-label <key=value>",
      "for kubernetes: a label for the pod; may be repeated",
      (label, earlier: string[] = []) => [...earlier, label],
    )
    .option("--out <dir>", "write the files to a new or empty folder instead of printing them")
    .addHelpText(
      "after",
      `
Examples:
  pgrehearse schedule drill.yaml --at 03:30 --out units
  pgrehearse schedule drills/ --format kubernetes --image registry.example/pgrehearse:1 | kubectl apply -f -`,
    )
    .action((paths: string[], flags: ScheduleFlags) => printSchedule(paths, flags, signal));
}

async function printSchedule(paths: string[], flags: ScheduleFlags, signal: AbortSignal): Promise<void> {
  const { format, every, at, image, size, serviceAccount, podLabel, out } = flags;
  const forPod = { "--image": image, "--size": size, "--service-account": serviceAccount, "--pod-label": podLabel };
  const [given] = Object.entries(forPod).find(([, value]) => value !== undefined) ?? [];
  if (given && format !== "kubernetes") throw new UsageError(`${given} goes with --format kubernetes`);
  const pod = {
    image: image ?? `pgrehearse:${VERSION}`,
    identity: parseIdentity(serviceAccount, podLabel ?? []),
    dataBytes: size === undefined ? undefined : parseSize(size),
    signal,
  };
  const files = await findDrillFiles(paths);
  for (const file of files) await refuseAsRunWould(file, format);
  const jobs = await readJobs(files, every, at);
  const { definitions, advice } = await SCHEDULERS[format](jobs, pod);
  if (out === undefined) {
    process.stdout.write(definitions.map(({ name, text }) => `# ${name}\n${text}`).join("\n"));
  } else {
    const drills = jobs.flatMap(({ loaded }) => loaded ?? []);
    const folder = await fillOutFolder(
      out,
      drills,
      Object.fromEntries(definitions.map(({ name, text }) => [name, text])),
    );
    for (const { name } of definitions) process.stdout.write(`${escapeTerminal(join(folder, name))}\n`);
  }
  for (const line of [...advice, ...jobs.flatMap(adviceOnInterval)]) printAbove(escapeTerminal(line));
}
