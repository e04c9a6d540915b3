import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { dirname, join } from "node:path";
import { stringify } from "yaml";
import { checkIntegrity } from "../../dist/checks/integrity/integrity.js";
import { failureOf } from "../../dist/checks/run/failure.js";
import { blamesBackup } from "../../dist/core/errors.js";
import { runDrill } from "../../dist/index.js";
import { HOST_MAJOR } from "../support/programs.ts";

const PATIENCE_MS = 300_000;

function outcomeOf(failure) {
  if (!failure) return { verdict: "passed", said: "" };
  return { verdict: blamesBackup(failure.code) ? "failed" : "error", said: `${failure.code}: ${failure.message}` };
}

/** Drills the backups in `folder`/backups, through the library: starting the command would double a case's cost. */
async function reportOn(folder, wal, keys) {
  const file = join(folder, "drill.yaml");
  const source = { type: "basebackup", backups: "./backups", wal };
  const name = folder.replace(/\W+/g, "-").slice(1);
  await writeFile(file, stringify({ name, source, database: "postgres", sandbox: { type: "namespace" }, ...keys }));
  const [{ report }] = await runDrill(file, { signal: AbortSignal.timeout(PATIENCE_MS) });
  return report;
}

export async function drill(folder, wal, stop) {
  const report = await reportOn(folder, wal, { target: `${stop.kind}:${stop.at}` });
  return { ...outcomeOf(report.failure), assumptions: report.assumptions };
}

/** The losses that a window finds with no integrity checks, so by the comparison alone. */
export async function proveWindow(folder, wal) {
  const keys = { target: "immediate", integrity: "off", objectives: { window: "1d" } };
  const checks = [{ name: "answers", type: "sql", query: "select 1", expect: { equals: 1 } }];
  return (await reportOn(folder, wal, { ...keys, checks })).window.losses;
}

/** Only a drill's integrity checks, on the server that the oracle asks too, which saves two restores a case. */
export async function checkServer({ dataDir }, integrity, { isHidden }) {
  const work = dirname(dataDir);
  const sandbox = {
    paths: { work },
    hostView: isHidden ? undefined : { work, outside: [] },
    async connect() {
      const socket = connect(join(dataDir, ".s.PGSQL.5432"));
      await once(socket, "connect");
      return socket;
    },
  };
  const server = { sandbox, port: 5432, user: "postgres", dataDir, paused: false, major: HOST_MAJOR };
  const run = { signal: AbortSignal.timeout(PATIENCE_MS), emit() {} };
  const { outcomes, assumptions } = await checkIntegrity(
    run,
    { integrity, database: "postgres", checks: [] },
    { server },
  );
  return { ...outcomeOf(failureOf(outcomes)), assumptions };
}
