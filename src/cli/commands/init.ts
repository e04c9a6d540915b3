import { statSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Command } from "commander";
import { DrillError, type FailureCode, UsageError } from "../../core/errors.ts";
import { withScope } from "../../core/scope.ts";
import { shellJoin } from "../../core/shell.ts";
import { count, formatDuration } from "../../core/units.ts";
import { hintFor, throwWithHintFor } from "../../drill/report/hints.ts";
import { DEFAULT_RPO_MS } from "../../drill/report/objectives.ts";
import { createRoleSql } from "../../production/ask.ts";
import { location as locationField } from "../../spec/fields.ts";
import { BUCKET_URL } from "../../storage/location.ts";
import { initDrill } from "../../tasks/init/init.ts";
import { type ProductionKey, productionKeyFor } from "../../tasks/init/production.ts";
import type { InitHints } from "../../tasks/init/recognise.ts";
import { tell } from "../terminal/live-lines.ts";
import { terminalObserver } from "../terminal/observer.ts";

/** A folder of dumps may hold several databases', and a drill is of one. */
const OF_OTHER_DUMPS = ["other-databases", "other-backups"];

interface InitFlags extends InitHints {
  out: string;
  image?: string;
  production?: string;
}

export function define(command: Command, signal: AbortSignal): void {
  command
    .argument("<location>", `a folder or ${BUCKET_URL} of backups, or a pgbackrest.conf`)
    .option("--out <file>", "the drill file to write", "drill.yaml")
    .option("--wal <location>", "pg_basebackup's WAL archive, if it is not in or beside the location")
    .option("--stanza <name>", "the pgBackRest stanza, if there are several")
    .option("--image <image>", "restore in this container image")
    .option(
      "--production <url>",
      "the primary's postgresql:// URL, which each drill will ask; a password is not written",
    )
    .addHelpText("after", "\nExample:\n  pgrehearse init /var/backups/postgres && pgrehearse run drill.yaml")
    .action((location: string, flags: InitFlags) => writeFirstDrill(location, flags, signal));
}

/** Its restore is not a drill, so it leaves no report and no history. */
async function writeFirstDrill(
  location: string,
  { out, wal, stanza, image, production: url }: InitFlags,
  signal: AbortSignal,
): Promise<void> {
  // A new title takes the arguments, and so any password, out of the process list.
  if (url !== undefined) process.title = "pgrehearse init";
  const production = url === undefined ? undefined : productionKeyFor(url);
  const file = statSync(out, { throwIfNoEntry: false })?.isDirectory() ? join(out, "drill.yaml") : out;
  const request = {
    location: absolute(location),
    file: resolve(file),
    wal: wal && absolute(wal),
    stanza,
    image,
    production,
  };
  const observer = terminalObserver(() => {});
  const { report, draft, refusal, hasAnswered } = await withScope((scope) =>
    initDrill(scope, request, { signal, observer }),
  )
    .catch(throwWithHintFor("init"))
    .finally(observer.stop);
  signal.throwIfAborted();
  if (draft) {
    const on = draft.suggestions.filter(({ doubt }) => !doubt).length;
    const off = draft.suggestions.length - on;
    tell(`Wrote ${count(on, "suggestion")} that passed, and ${off} more as comments.`);
    tell(draft.window.remarks.join(" "));
    if (draft.config?.isSure === false)
      tell(`warning: the backup has no postgresql.conf; set config: in the drill file to production's, or a copy.`);
    process.stdout.write(`${file}\n`);
    if (production) explainRole(production, file, hasAnswered);
  }
  for (const { id, text } of report.assumptions)
    if (OF_OTHER_DUMPS.includes(id) && report.recovery?.dumpTakenAt) tell(`warning: ${text}`);
  const { failure } = report;
  if (failure) {
    // Once there is a drill file, a drill's hint can be followed.
    const hint = draft ? failure.hint : hintFor(failure, { kind: "init" });
    throw new DrillError(failure.code as FailureCode, failure.message, hint);
  }
  if (refusal)
    throw new DrillError(refusal.code, refusal.message, `${refusal.hint} ${file} has the lines, as comments.`);
  if (!production && (report.rpo.ms ?? 0) > DEFAULT_RPO_MS)
    tell(
      `warning: the newest data is ${formatDuration(report.rpo.ms ?? 0)} old, so run will exit 3 unless you set objectives.rpo.`,
    );
  tell(`Next: ${shellJoin(["pgrehearse", "run", file])}`);
}

function explainRole({ role, variable }: ProductionKey, file: string, hasAnswered = false): void {
  tell(
    hasAnswered
      ? "Production answered. A role that may only monitor is enough, as this makes one:"
      : "In production, make the role, give it a password with psql's \\password, and let it in through pg_hba.conf:",
  );
  tell(`  ${createRoleSql(role)}`);
  if (variable) tell(`The password was not written to the file. Set ${variable} to the whole URL wherever it is run.`);
  tell(`To test it: ${shellJoin(["pgrehearse", "doctor", file])}`);
}

function absolute(written: string): string {
  const { data } = locationField.safeParse(written);
  if (!data) throw new UsageError(`"${written}" is not a path or an ${BUCKET_URL} URL.`);
  return data.replace(/(?<=.)\/+$/, "");
}
