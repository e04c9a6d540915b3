import type { Command } from "commander";
import { withDocumentOptions } from "../document-options.ts";
import type { PostmortemFlags } from "../print-postmortem.ts";

export function definePostmortem(program: Command): void {
  withDocumentOptions(program.command("postmortem"))
    .description("merge people's events and the runs' timelines into an incident's document")
    .argument("<report...>", "folders or report.json files of the incident's runs")
    .option("--events <file>", "what people saw and did, as YAML or CSV; without it those parts stay blank")
    .option("--zone <zone>", "for times written without one, such as Europe/Moscow or +03")
    .option("--date <date>", "for times written without one, such as 2027-01-02")
    .addHelpText(
      "after",
      "\nExample:\n  pgrehearse postmortem ./bisect ./salvage --events events.yaml --out postmortem",
    )
    .action(async (paths: string[], flags: PostmortemFlags) => {
      await (await import("../print-postmortem.ts")).printPostmortem(paths, flags);
    });
}
