import type { Command } from "commander";
import { loadOfflineDrill } from "../../drill/file/load.ts";
import { runTabletop } from "../../tasks/tabletop/tabletop.ts";
import { type ReportFlags, runAndPrint } from "../terminal/observer.ts";

export function define(command: Command, signal: AbortSignal): void {
  command
    .argument("<drill>", "the drill file")
    .option("--out <dir>", "a new or empty folder for the report")
    .option("--json", "print the report as JSON")
    .addHelpText("after", "\nExample:\n  pgrehearse tabletop drill.yaml --out paper")
    .action(async (path: string, flags: ReportFlags) => {
      const drill = await loadOfflineDrill(path);
      await runAndPrint(flags, signal, (options) => runTabletop(drill, options));
    });
}
