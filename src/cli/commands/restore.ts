import type { Command } from "commander";
import { UsageError } from "../../core/errors.ts";
import { loadForRecovery } from "../../drill/file/for-recovery.ts";
import { aimAt } from "../../drill/file/load.ts";
import { escapeTerminal } from "../../report/escape.ts";
import { formatInstant } from "../../report/words.ts";
import { type FinishedRestore, findFinished } from "../../tasks/restore/finished.ts";
import { runRestore } from "../../tasks/restore/restore.ts";
import { mirrorOption, skipCheckOption } from "../options.ts";
import { type ReportFlags, runAndPrint } from "../terminal/observer.ts";

interface RestoreFlags extends ReportFlags {
  to: string;
  target?: string;
  backup?: string;
  tablespace?: string[];
  owner?: string;
  resume?: boolean;
  mirror?: number;
  skipCheck?: string[];
}

export function define(command: Command, signal: AbortSignal): void {
  command
    .argument("<drill>", "a drill file")
    .requiredOption("--to <dir>", "a new or empty folder for the data directory")
    .option(
      "--target <target>",
      "the point to recover to (default: latest, or with --resume the interrupted restore's)",
    )
    .option("--backup <label>", "start from this backup instead of the newest one before the target")
    .option(
      "--tablespace <old=new>",
      "put a tablespace, given by oid, name or old path, in a new or empty folder; repeatable",
      (mapping: string, earlier: string[] = []) => [...earlier, mapping],
    )
    .option("--resume", "continue an interrupted restore in --to, without fetching again what it had")
    .option("--owner <user>", "who will own the files, if you run this as root (default: postgres)")
    .addOption(mirrorOption())
    .addOption(skipCheckOption())
    .option("--out <dir>", "a new or empty folder for the report (default: only the history)")
    .option("--json", "print the report as JSON")
    .addHelpText(
      "after",
      '\nExample:\n  pgrehearse restore drill.yaml --target "2027-01-02 14:09+03" --to /srv/postgres/recovered',
    )
    .action((path: string, flags: RestoreFlags) => restoreAndPrint(path, flags, signal));
}

async function restoreAndPrint(path: string, flags: RestoreFlags, signal: AbortSignal): Promise<void> {
  const needs = {
    runs: (type: string) => type !== "command" && type !== "http",
    skip: flags.skipCheck,
    hasOwnFolder: true,
  };
  const drill = aimAt(await loadForRecovery(path, needs), flags.target);
  const tablespaces = new Map((flags.tablespace ?? []).map(parseMapping));
  const request = { ...flags, tablespaces };
  const finished = await findFinished(drill, request);
  if (finished) return printFinished(finished, flags);
  const [published] = await runAndPrint(flags, signal, async (options) => runRestore(drill, request, options));
  const directory = published?.report.recovery?.directory;
  if (!directory || flags.json) return;
  const { failure, cutover = [] } = published.report;
  process.stdout.write("\n");
  if (!failure) printSteps(`The data directory is ${directory}.`, "To cut over:", cutover);
  else
    printSteps(
      `What was recovered stays in ${directory}, marked as not to be used.`,
      "If you use it all the same:",
      cutover,
    );
}

function printFinished({ directoryId: _, ...finished }: FinishedRestore, { json }: ReportFlags): void {
  const { directory, target, finishedAt, runId, hasBeenStarted, cutover } = finished;
  const since = hasBeenStarted ? " PostgreSQL has been started in it since." : "";
  const outcome = `The restore to ${target} in ${directory} is finished: run ${runId} ended at ${formatInstant(finishedAt)}.${since} Nothing was changed.`;
  if (json) process.stdout.write(`${JSON.stringify(finished, null, 2)}\n`);
  else printSteps(outcome, "To cut over:", hasBeenStarted ? [] : cutover);
}

function printSteps(outcome: string, heading: string, steps: readonly string[]): void {
  const lines = [
    outcome,
    ...(steps.length > 0 ? [heading] : []),
    ...steps.flatMap((step, at) => {
      const [text, ...commands] = step.split("\n");
      return [`${String(at + 1).padStart(3)}. ${text}`, ...commands.map((command) => `       ${command}`)];
    }),
  ];
  process.stdout.write(`${lines.map(escapeTerminal).join("\n")}\n`);
}

function parseMapping(text: string): [string, string] {
  const [, old, folder] = /^(.+?)\/?=(.+)$/.exec(text) ?? [];
  if (!old || !folder) throw new UsageError(`--tablespace: "${text}" is not OLD=NEW, such as fast=/mnt/ssd/fast`);
  return [old, folder];
}
