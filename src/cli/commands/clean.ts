import type { Command } from "commander";

export function defineClean(program: Command): void {
  program
    .command("clean")
    .description("remove the scratch data and containers that killed runs left behind")
    .argument("[drill...]", "drill files whose sandbox.workDir to search besides $TMPDIR")
    .addHelpText("after", "\nExample:\n  pgrehearse clean drill.yaml")
    .action(async (paths: string[]) => {
      await (await import("../clean.ts")).clean(paths);
    });
}
