import { UsageError } from "../core/errors.ts";
import { aimAt, loadDrill } from "../drill/file/load.ts";
import { escapeTerminal } from "../report/escape.ts";
import { runRestore } from "../tasks/restore/restore.ts";
import { perform } from "./perform.ts";

export interface RestoreFlags {
  to: string;
  target?: string;
  backup?: string;
  tablespace?: string[];
  owner?: string;
  out?: string;
  json?: boolean;
}

export async function restoreAndPrint(path: string, flags: RestoreFlags): Promise<void> {
  const drill = aimAt(await loadDrill(path), flags.target);
  const tablespaces = new Map((flags.tablespace ?? []).map(parseMapping));
  const [recorded] = await perform(drill, flags, (run) => runRestore(run, drill, { ...flags, tablespaces }));
  const directory = recorded?.report.recovery?.directory;
  if (!directory || flags.json) return;
  const { failure, cutover = [] } = recorded.report;
  const lines = [
    failure
      ? `What was recovered stays in ${directory}, marked as not to be used.`
      : `The data directory is ${directory}.`,
    ...(cutover.length > 0 ? [failure ? "If you use it all the same:" : "To cut over:"] : []),
    ...cutover.map((step, at) => `${String(at + 1).padStart(3)}. ${step}`),
  ];
  process.stdout.write(`\n${lines.map(escapeTerminal).join("\n")}\n`);
}

function parseMapping(text: string): [string, string] {
  const [, old, folder] = /^(.+?)\/?=(.+)$/.exec(text) ?? [];
  if (!old || !folder) throw new UsageError(`--tablespace: "${text}" is not OLD=NEW, such as fast=/mnt/ssd/fast`);
  return [old, folder];
}
