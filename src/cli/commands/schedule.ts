import { type Command, Option } from "commander";
import type { ScheduleFlags } from "../print-schedule.ts";

export function defineSchedule(program: Command): void {
  program
    .command("schedule")
    .description("print a systemd timer, a crontab line, a GitHub Actions workflow or Kubernetes CronJobs")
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
    .action(async (paths: string[], flags: ScheduleFlags) => {
      const { printSchedule } = await import("../print-schedule.ts");
      await printSchedule(paths, flags);
    });
}
