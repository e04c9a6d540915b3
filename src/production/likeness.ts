import { availableParallelism } from "node:os";
import pg from "pg";
import { ifThrown } from "../core/errors.ts";
import { inParallel } from "../core/parallel.ts";
import { nameSome } from "../core/units.ts";
import { listDatabases } from "../postgres/catalog/databases.ts";
import { libraryNames } from "../postgres/libraries.ts";
import type { Server } from "../postgres/server.ts";
import { inDatabase } from "../postgres/sql-session.ts";
import type { Candidates } from "../result/assumptions.ts";
import type { Production } from "./answer.ts";
import { EXTENSIONS, type Installed, readInstalled, type VersionRow, type Versions } from "./installed.ts";

/** What a restored copy has of the things that production was asked about. */
export interface CopySurvey {
  databases: string[];
  /** From production's URL's database. Its extensions are undefined if the copy has no such database. */
  installed: Installed;
  /** The names of the extensions in any database. */
  used: ReadonlySet<string>;
}

/** A database that cannot be read is left out; the checks name it. */
export async function surveyCopy(
  server: Server,
  entrance: string,
  { database }: Production,
  signal: AbortSignal,
): Promise<CopySurvey | undefined> {
  const ask = (where: string, sql: string): Promise<VersionRow[] | undefined> =>
    inDatabase(server, where, signal, (session) => session.catalog<VersionRow>(sql)).catch(
      ifThrown(pg.DatabaseError, undefined),
    );
  const listed = await inDatabase(server, entrance, signal, listDatabases).catch(ifThrown(pg.DatabaseError, undefined));
  if (!listed) return undefined;
  const valid = listed.filter((each) => each.valid);
  const open = valid.filter(({ allowsConnections }) => allowsConnections).map(({ name }) => name);
  const hasIt = open.includes(database);
  const installed = await readInstalled((_, sql) => ask(hasIt ? database : entrance, sql), server.major);
  const extensions = await inParallel(open, availableParallelism(), signal, (name) => ask(name, EXTENSIONS));
  return {
    databases: valid.map(({ name }) => name),
    installed: hasIt ? installed : { ...installed, extensions: undefined },
    used: new Set(extensions.flatMap((rows) => rows ?? []).map(({ name }) => name)),
  };
}

/** How the sandbox's software differs from production's. That holds whatever the target. */
export function compareSoftware(production: Production, version: string, copy: CopySurvey | undefined): Candidates {
  const { packages, collations } = production.installed;
  const [ours = ""] = /^\d+(\.\d+)?/.exec(version) ?? [];
  const isOlder = ours.localeCompare(production.version, "en", { numeric: true }) < 0;
  const used = [...(copy?.used ?? [])];
  const otherFiles = differences(packages, copy?.installed.packages, (name) => used.includes(name));
  const otherRules = differences(collations, copy?.installed.collations, (name) =>
    Boolean(copy?.installed.collations?.has(name)),
  );
  return {
    "version-differs":
      ours.includes(".") &&
      ours !== production.version &&
      `Production runs PostgreSQL ${production.version}, and the copy ran on ${ours}.${isOlder ? " An older release can fail to replay a newer one's WAL." : ""}`,
    "extension-files-differ":
      otherFiles.length > 0 &&
      `The sandbox has other releases of extensions than production's machine: ${nameSome(otherFiles, 20)}.`,
    "collations-differ":
      otherRules.length > 0 &&
      `The sandbox's collation versions are not production's, so text may sort otherwise: ${nameSome(otherRules, 10)}.`,
  };
}

/** What production has and a copy of its newest data does not. `preloaded` is what the copy's configuration names. */
export function compareContents(
  { database, installed, settings }: Production,
  extensionsOfCopy: Versions,
  preloaded: readonly string[] | undefined,
): Candidates {
  const extensions = differences(installed.extensions, extensionsOfCopy, () => true);
  const setting = "shared_preload_libraries";
  const theirs = libraryNames(settings?.onCommandLine.get(setting) ?? settings?.inFiles.get(setting));
  const libraries = settings && preloaded ? eitherOnly(theirs, preloaded) : "";
  return {
    "extensions-differ":
      extensions.length > 0 &&
      `The database ${database} has other extensions than in production: ${nameSome(extensions, 20)}.`,
    "libraries-differ": libraries && `shared_preload_libraries is not as in production: ${libraries}.`,
  };
}

export function compareDatabases({ databases }: Production, copy: CopySurvey | undefined): Candidates {
  const names = databases?.map(({ name }) => name);
  const difference = names && copy ? eitherOnly(names, copy.databases) : "";
  return { "databases-differ": difference && `The databases are not production's: ${difference}.` };
}

/** Each of production's that `matters`, and that the copy lacks or has at another version. */
function differences(production: Versions, copy: Versions, matters: (name: string) => boolean): string[] {
  if (!production || !copy) return [];
  return [...production]
    .filter(([name, version]) => matters(name) && copy.get(name) !== version)
    .map(([name, version]) => `${name} (${version} in production, ${copy.get(name) ?? "none"} here)`);
}

function eitherOnly(production: readonly string[], copy: readonly string[]): string {
  const only = (owner: string, own: readonly string[], others: ReadonlySet<string>): string[] => {
    const names = own.filter((name) => !others.has(name));
    return names.length > 0 ? [`only ${owner} has ${nameSome(names, 20)}`] : [];
  };
  return [...only("production", production, new Set(copy)), ...only("the copy", copy, new Set(production))].join("; ");
}
