import { type Command, Option } from "commander";
import { UsageError } from "../../core/errors.ts";
import { loadForRecovery } from "../../drill/file/for-recovery.ts";
import { type ExtractRequest, extract } from "../../incident/extract/extract.ts";
import { EXTRACT_FORMATS } from "../../result/incident.ts";
import { parseTarget } from "../../spec/target.ts";
import { mirrorOption, skipCheckOption } from "../options.ts";
import { printFiles, type ReportFlags, runAndPrint } from "../terminal/observer.ts";

interface ExtractFlags extends ReportFlags, Pick<ExtractRequest, "where" | "into" | "format" | "sameNames"> {
  table: string[];
  target: string;
  database?: string;
  mirror?: number;
  skipCheck?: string[];
}

const MOST_NAME_BYTES = 63;

export function define(command: Command, signal: AbortSignal): void {
  command
    .argument("<drill>", "the drill file")
    .requiredOption("--table <name...>", "the tables, by the names they had then, such as booking or Sales.Order")
    .option("--target <target>", 'the point to go back to, such as a time, "2h ago" or before-xid:N', "latest")
    .option("--database <name>", "the tables' database (default: the drill's)")
    .option("--where <condition>", "only the rows that meet this SQL condition")
    .option("--into <schema>", "load into this schema, beside the live tables")
    .addOption(
      new Option(
        "--format <format>",
        "extract.sql for psql, extract.dump for pg_restore -1, or a CSV file for each table",
      )
        .choices(EXTRACT_FORMATS)
        .default("plain"),
    )
    .addOption(mirrorOption())
    .addOption(skipCheckOption())
    .option("--same-names", "nothing that an erased check names has been renamed since the target")
    .option("--out <dir>", "a new or empty folder for the extract and the report")
    .option("--json", "print the report as JSON")
    .addHelpText(
      "after",
      `
Examples:
  pgrehearse extract drill.yaml --table coupon --target before-xid:741 --out extract
  pgrehearse extract drill.yaml --table booking --target "2h ago" --where "lesson_id = 7" --into old

Nothing is loaded into production: run psql -X -f extract/extract.sql yourself.`,
    )
    .action((path: string, flags: ExtractFlags) => printExtract(path, flags, signal));
}

async function printExtract(path: string, flags: ExtractFlags, signal: AbortSignal): Promise<void> {
  const { table, where, into, format, mirror, sameNames } = flags;
  if (where?.trim() === "") throw new UsageError("--where: the condition is empty. For every row, leave it out.");
  if (into !== undefined && format === "csv") throw new UsageError("--into: a CSV file names no schema.");
  if (into === "" || Buffer.byteLength(into ?? "") > MOST_NAME_BYTES)
    throw new UsageError(`--into: a schema's name has 1 to ${MOST_NAME_BYTES} bytes.`);
  const target = parseTarget(flags.target);
  const drill = await loadForRecovery(path, { runs: (type) => type === "erased", skip: flags.skipCheck });
  const request = {
    tables: table,
    target,
    where,
    into,
    format,
    mirror,
    sameNames,
    database: flags.database ?? drill.database,
  };
  const [published] = await runAndPrint(flags, signal, (options) => extract(drill, request, options));
  printFiles(
    published,
    (published?.report.extract?.files ?? []).map((name) => ["Extract", name]),
    flags,
  );
}
