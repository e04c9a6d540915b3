import { type Command, Option } from "commander";

const FORMATS = ["text", "markdown", "html", "json"] as const;

export interface DocumentOptions {
  format?: (typeof FORMATS)[number];
  out?: string;
}

/** The options of a command whose result is a document rather than a run's report. */
export function withDocumentOptions(command: Command): Command {
  return command
    .addOption(new Option("--format <format>", "what to print").choices(FORMATS))
    .addOption(new Option("--json", "the same as --format json").implies({ format: "json" }))
    .option("--out <dir>", `a new or empty folder for ${command.name()}.md, .html and .json`);
}
