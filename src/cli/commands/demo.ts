import type { Command } from "commander";

export function defineDemo(program: Command): void {
  program
    .command("demo")
    .description("build a small real database with an incident, back it up, and drill it")
    .option("--out <dir>", "a new or empty folder for its backup, drill file and reports (default: under $TMPDIR)")
    .addHelpText("after", "\nExample:\n  pgrehearse demo --out demo")
    .action(async (flags: { out?: string }) => {
      await (await import("../demo/story.ts")).tellStory(flags);
    });
}
