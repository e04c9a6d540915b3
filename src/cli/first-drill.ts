import { statSync } from "node:fs";
import { join, resolve } from "node:path";
import { DrillError, type FailureCode, UsageError } from "../core/errors.ts";
import { withScope } from "../core/scope.ts";
import { shellJoin } from "../core/shell.ts";
import { count } from "../core/units.ts";
import { newRunId, startRun } from "../result/start-run.ts";
import { createWorkspace } from "../sandbox/workspace.ts";
import { location as locationField } from "../spec/fields.ts";
import { BUCKET_URL } from "../storage/location.ts";
import { initDrill } from "../tasks/init/init.ts";
import { interruption } from "./interruption.ts";
import { showProgress } from "./terminal/progress.ts";
import { tell } from "./terminal/tell.ts";

export interface InitFlags {
  out: string;
  wal?: string;
  stanza?: string;
  image?: string;
}

/** The `init` command. Its restore is not a drill, so it leaves no report and no history. */
export async function writeFirstDrill(location: string, { out, wal, stanza, image }: InitFlags): Promise<void> {
  const file = statSync(out, { throwIfNoEntry: false })?.isDirectory() ? join(out, "drill.yaml") : out;
  const request = { location: absolute(location), file: resolve(file), wal: wal && absolute(wal), stanza, image };
  const { report, draft } = await withScope(async (scope) => {
    const run = startRun(newRunId(), (await createWorkspace(scope)).folder("init"), interruption);
    scope.defer(showProgress(run));
    return initDrill(scope, run, request);
  });
  interruption.throwIfAborted();
  if (draft) {
    const on = draft.suggestions.filter(({ doubt }) => !doubt).length;
    const off = draft.suggestions.length - on;
    tell(`Wrote ${count(on, "suggestion")} that passed, and ${off} more as comments.`);
    process.stdout.write(`${file}\n`);
  }
  const { failure } = report;
  if (failure) throw new DrillError(failure.code as FailureCode, failure.message, failure.hint);
  tell(`Next: ${shellJoin(["pgrehearse", "run", file])}`);
}

function absolute(written: string): string {
  const { data } = locationField.safeParse(written);
  if (!data) throw new UsageError(`"${written}" is not a path or an ${BUCKET_URL} URL.`);
  return data.replace(/(?<=.)\/+$/, "");
}
