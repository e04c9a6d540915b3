import type { Command } from "commander";

export function defineDoctor(program: Command): void {
  program
    .command("doctor")
    .description("say what this machine can drill, and how to fix the rest")
    .option("--json", "print the findings as JSON")
    .addHelpText("after", "\nExample:\n  pgrehearse doctor\n\nExit status: 0 if it can run a drill, 4 if it cannot.")
    .action(async (flags: { json?: boolean }) => {
      await (await import("../doctor.ts")).printDiagnosis(flags);
    });
}
