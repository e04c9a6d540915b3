import type { Command } from "commander";
import { type DocumentOptions, withDocumentOptions } from "../document-options.ts";

interface Options extends DocumentOptions {
  events?: string;
  zone?: string;
  date?: string;
}

export function definePostmortem(program: Command): void {
  withDocumentOptions(program.command("postmortem"))
    .description("merge people's events and the runs' timelines into an incident's document")
    .argument("<report...>", "folders or report.json files of the incident's runs")
    .option("--events <file>", "what people saw and did, as YAML or CSV; without it those parts stay blank")
    .option("--zone <zone>", "for times written without one, such as Europe/Moscow or +03")
    .option("--date <date>", "for times written without one, such as 2027-01-02")
    .addHelpText("after", "\nExample:\n  pgrehearse postmortem bisect salvage --events events.yaml --out postmortem")
    .action(postmortem);
}

async function postmortem(paths: string[], options: Options): Promise<void> {
  const [{ readReport }, { readEvents }, { buildPostmortem }, { describePostmortem }, { printDocument }] =
    await Promise.all([
      import("../../publish/read-report.ts"),
      import("../../incident/postmortem/events-file.ts"),
      import("../../incident/postmortem/postmortem.ts"),
      import("../../incident/postmortem/describe.ts"),
      import("../print-document.ts"),
    ]);
  const account = await readEvents(options.events, options);
  const reports = [];
  for (const path of paths) reports.push(await readReport(path));
  const result = buildPostmortem(account, reports);
  const format = options.format ?? (options.out === undefined ? "markdown" : "text");
  await printDocument("postmortem", describePostmortem(result), result, { format, out: options.out });
}
