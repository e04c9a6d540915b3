import type { Command } from "commander";
import type { RunFlags } from "../run-drills.ts";

export function defineRun(program: Command): void {
  program
    .command("run")
    .description("restore a backup in a sandbox, check the data and time it")
    .argument("<drill...>", "drill files, or folders of them")
    .option("--target <target>", "the point to recover to, instead of the file's")
    .option("--backup <label>", "start from this backup rather than the newest that fits")
    .option("--out <dir>", "a new or empty folder for the reports (default: only the history)")
    .option("--json", "print the report as JSON")
    .option("--dry-run", "print the plan and restore nothing")
    .option("--keep", "leave the copy up for inspection, until interrupted")
    .option("--attended", "time the human steps with a stopwatch")
    .option("--jobs <n>", "how many drills run at once", "1")
    .addHelpText(
      "after",
      `
Examples:
  pgrehearse run drill.yaml --target "2h ago" --out report
  pgrehearse run drills/ --jobs 2

Exit status: 0 passed, 1 failed, 2 bad input, 3 objective missed, 4 this machine could not run the drill.`,
    )
    .action(async (paths: string[], flags: RunFlags) => {
      // The drills come first, so that a bad one is refused without loading what would run it.
      const drills = await (await import("../../drill/file/find.ts")).loadDrills(paths, flags.target);
      await (await import("../run-drills.ts")).runDrills(drills, flags);
    });
}
