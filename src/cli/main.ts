#!/usr/bin/env node
import { accessSync, constants } from "node:fs";
import { CommanderError } from "commander";
import { Cancelled, codeOf, DrillError, messageOf, UsageError } from "../core/errors.ts";
import { redact } from "../core/secrets.ts";
import { escapeTerminal } from "../report/escape.ts";
import { cancelledStatus, exitStatus, verdictOf } from "../result/verdict.ts";
import { listenForInterruption } from "./interruption.ts";
import { buildProgram } from "./program.ts";

// The tests run the command many times in one process.
export { forgetSecrets } from "../core/secrets.ts";

const interruption = listenForInterruption();

/** Expected faults print a sentence; a bug prints its stack. */
function explain(error: unknown): number {
  const print = (text: string): boolean => process.stderr.write(`${redact(text)}\n`);
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  if (error instanceof Cancelled) return cancelledStatus(interruption.reason ?? error);
  if (interruption.aborted) {
    if (codeOf(error) !== "ABORT_ERR") print(`While stopping: ${messageOf(error)}`);
    return cancelledStatus(interruption.reason);
  }
  if (error instanceof UsageError) {
    print(error.message);
    return 2;
  }
  if (error instanceof DrillError) {
    print(`${error.code}: ${error.message}\n${error.hint}`);
    return exitStatus([verdictOf(error.code)], interruption);
  }
  print(`internal: ${error instanceof Error ? error.stack : error}`);
  return 4;
}

/** After `sudo -u postgres` in somebody's home, no program could be started from the current folder. */
function leaveClosedFolder(): void {
  try {
    accessSync(process.cwd(), constants.X_OK);
  } catch (error) {
    const text = `warning: this user cannot use the current folder, so relative paths start at /. ${messageOf(error)}`;
    process.stderr.write(`${escapeTerminal(text)}\n`);
    process.chdir("/");
  }
}

// Node's own status for a crash is 1, which would read as "the backup is bad".
process.on("uncaughtException", (error) => process.exit(explain(error)));
// A reader that has gone away, such as `head`, must not abort a run halfway through its clean-up.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
// Restored data and reports are for their owner only.
process.umask(0o077);

try {
  leaveClosedFolder();
  const program = await buildProgram(process.argv.slice(2), interruption);
  await program.parseAsync();
} catch (error) {
  process.exitCode = explain(error);
}
