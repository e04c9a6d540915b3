import { rm } from "node:fs/promises";
import type { Dump, FetchedDump } from "../../backup/dump/dump.ts";
import { asBytes, asText } from "../../backup/dump/identifiers.ts";
import type { ScriptSurvey } from "../../backup/dump/survey.ts";
import { roundMs } from "../../core/clock.ts";
import type { Settings } from "../../postgres/configuration.ts";
import { librariesOfExtensions } from "../../postgres/libraries.ts";
import { queryOnce, type Server } from "../../postgres/server.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import type { RestoreRequest } from "../recovery.ts";
import { removeWithSiblings } from "../server/disk.ts";
import type { ServerProcess } from "../server/process.ts";
import { profileFor, usableMemory } from "../server/profile.ts";
import type { ServerProfile } from "../server/settings.ts";
import type { Watchdog } from "../watchdog.ts";
import { inEveryDatabase } from "./ask-databases.ts";
import { LoadAttempt, type SurveyedDump } from "./attempt.ts";
import { surveyArchive } from "./clients.ts";
import { createCluster, startEmptyServer } from "./empty-server.ts";
import { LoadErrors } from "./load-errors.ts";
import { Locales } from "./locales.ts";
import { requireBackupOf } from "./require-backup.ts";
import { findDoubtfulTables } from "./row-security/proof.ts";
import { type RowSecurityDoubt, refusalOf } from "./row-security/verdict.ts";
import { databaseEncodingOf } from "./scaffolding.ts";
import { refuseUnrecordedTimescale, requireTimescaleVersions } from "./timescale.ts";

/** How much larger than a compressed dump its tables and indexes may be, to size the buffers. */
const GROWTH = 10;
/** A role that only a failed load can name costs a load. */
const MOST_ATTEMPTS = 12;

export interface DumpRequest extends RestoreRequest {
  drill: DrillSpec;
  watchdog: Watchdog;
  dump: Dump;
}

/** A running server that holds a dump. */
export interface LoadedDump {
  server: Server;
  process: ServerProcess;
  profile: ServerProfile;
  survey: ScriptSurvey;
  /** The one that succeeded, and how many were made. */
  attempt: LoadAttempt;
  attempts: number;
  rowSecurity: RowSecurityDoubt;
  restoredBytes: number;
}

/** `sandbox` has an empty cluster. */
export async function loadDump(request: DumpRequest, fetched: FetchedDump, sandbox: Sandbox): Promise<LoadedDump> {
  const { drill, dump, watchdog } = request;
  const archive = `${sandbox.paths.work}/dump`;
  if (!fetched.survey) await watchdog.race(sandbox.put(fetched.path, "dump"));
  const survey =
    fetched.survey ??
    (await watchdog.watch(
      "reading the dump",
      surveyArchive(sandbox, archive, dump.label, new LoadErrors(dump.label, request.log)),
    ));
  requireBackupOf(drill.database, dump, survey);

  const preloaded = await librariesOfExtensions(sandbox, [...survey.created.EXTENSION]);
  const sizes = {
    memoryBytes: usableMemory(drill),
    dataBytes: GROWTH * dump.storedBytes,
    walBytes: 0,
    segmentBytes: 2 ** 24,
  };
  const major = Number.parseInt(sandbox.description.postgresVersion, 10);
  const { inFiles = [], onCommandLine = [] } = drill.productionSettings ?? {};
  const profile = await profileFor(sandbox, "", major, new Map([...inFiles, ...onCommandLine]), sizes, preloaded);
  const loaded = await loadUntilNothingLacks(request, { dump, fetched, survey, archive }, sandbox, profile);
  await (fetched.survey ? rm(fetched.path) : removeWithSiblings(sandbox, archive));

  const { server } = loaded;
  await watchdog.race(refuseUnrecordedTimescale(server, dump.label, survey, watchdog.signal));
  const { usedRowSecurity, declared } = fetched;
  const tables =
    usedRowSecurity === false ? [] : await watchdog.race(inEveryDatabase(server, watchdog.signal, findDoubtfulTables));
  const rowSecurity = { usedRowSecurity, declared, tables };
  const refusal = refusalOf(dump.label, rowSecurity);
  if (refusal) throw refusal;
  const size = "select sum(pg_catalog.pg_database_size(oid))::float8 as bytes from pg_catalog.pg_database";
  const { bytes } = (await watchdog.race(queryOnce(server, "template1", size))).rows[0];
  return { ...loaded, profile, survey, rowSecurity, restoredBytes: bytes };
}

/** Begins again in a new cluster for as long as a failure shows something that can be supplied. */
async function loadUntilNothingLacks(
  { run, drill, watchdog, workspace, log }: DumpRequest,
  surveyed: SurveyedDump,
  sandbox: Sandbox,
  profile: ServerProfile,
): Promise<Pick<LoadedDump, "server" | "process" | "attempt" | "attempts">> {
  const { dump, fetched, survey } = surveyed;
  const createsDatabase = dump.format === "pg_dumpall" || survey.created.DATABASE.size > 0;
  // pg_cron can be created only in the database that this names.
  const extra: Settings = { "cron.database_name": asText(survey.homes.get("pg_cron") ?? "") || drill.database };
  const folder = workspace.folder("conf");
  for (let [attempts, guess] = [1, 0]; ; attempts++) {
    const errors = new LoadErrors(dump.label, log);
    const starting = startEmptyServer(sandbox, profile, { folder, extra, listener: errors });
    const { server, process } = await watchdog.watch("starting PostgreSQL", starting);
    await watchdog.race(requireTimescaleVersions(server, dump.label, survey));
    const locales = await watchdog.race(Locales.of(server));
    const [locale, ...untried] = createsDatabase ? [] : locales.guesses(databaseEncodingOf(survey)).slice(guess);
    const attempt = new LoadAttempt(
      surveyed,
      server,
      errors,
      locales,
      locale ? { name: drill.database, locale } : null,
    );

    const began = run.clock();
    const failure = await watchdog.watch("loading the dump", attempt.run(watchdog.signal), () => process.bytesMoved());
    const name = fetched.survey ? "psql" : "pg_restore";
    run.emit({ type: "step", phase: "load", name, durationMs: roundMs(run.clock() - began) });
    if (!failure) return { server, process, attempt, attempts };

    const role = asBytes(failure.lacksRole ?? "");
    if (attempts === MOST_ATTEMPTS) throw failure.error;
    if (role && !survey.used.ROLE.has(role)) survey.used.ROLE.add(role);
    else if (failure.mayNeedOtherLocale && untried.length > 0) guess++;
    else throw failure.error;
    const change = role ? "that role" : `the locale ${untried[0]?.name}`;
    run.emit({ type: "note", level: "info", text: `${failure.error.message} Loading it again with ${change}` });
    await watchdog.watch("making an empty cluster", replaceCluster(server, process));
  }
}

async function replaceCluster({ sandbox, dataDir }: Server, process: ServerProcess): Promise<void> {
  await process.stop("QUIT");
  await removeWithSiblings(sandbox, dataDir);
  await createCluster(sandbox);
}
