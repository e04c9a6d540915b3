import type { Command } from "commander";

export function defineBackups(program: Command): void {
  program
    .command("backups")
    .description("list backups, timelines, holes and the times that can be recovered, without restoring")
    .argument("<drill>", "a drill file")
    .option("--json", "print the listing as JSON")
    .addHelpText("after", "\nExample:\n  pgrehearse backups drill.yaml")
    .action(async (path: string, flags: { json?: boolean }) => {
      await (await import("../backups.ts")).printBackups(path, flags);
    });
}
