import { UsageError } from "../../core/errors.ts";
import { shellJoin } from "../../core/shell.ts";
import { nameSome } from "../../core/units.ts";
import type { Drill } from "../../drill/file/schema.ts";
import type { PipelineOptions, PublishedReport } from "../../drill/options.ts";
import { writeArchive } from "../../formats/pg-archive.ts";
import { findTable, LookupError } from "../../postgres/catalog/tables.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import type { ReplayedServer } from "../../recovery/physical/cluster.ts";
import type { ReplayPlan } from "../../recovery/physical/plan/plan.ts";
import { applicable } from "../../result/assumptions.ts";
import { folderName } from "../../result/files.ts";
import type { Extract } from "../../result/incident.ts";
import type { Assumption } from "../../result/report.ts";
import { readInside } from "../../sandbox/capture.ts";
import type { Jail } from "../../sandbox/sandbox.ts";
import type { Target } from "../../spec/target.ts";
import { type IncidentRun, investigate } from "../incident-run.ts";
import { guardScript, type LedgerGuard, readLedgerGuards } from "../ledger-guard.ts";
import { namesIn, PROVED_READS } from "../partial/selection.ts";
import { requireSoundTables } from "../sound-tables.ts";
import { dumpTables, type ServerToDump, type TableDump } from "../table-dump/dump.ts";
import { LostName, UnmatchedLedger } from "../table-dump/erasures.ts";
import { type Member, readFamily } from "../table-dump/family.ts";
import type { SavedRows } from "../table-dump/rows.ts";
import { asScript, asTransaction, rowsOf } from "../table-dump/script.ts";
import { databasesOf, withoutPrepared } from "../view.ts";
import {
  cannotLeaveOut,
  IF_SAME_NAMES,
  type LatestDatabases,
  ledgersThen,
  remedyFor,
  restoreLatestNames,
} from "./latest-names.ts";

export interface ExtractRequest extends Pick<Extract, "database" | "format"> {
  tables: string[];
  target: Target;
  where?: string;
  into?: string;
  mirror?: number;
  /** The user says that the names in the erased checks meant the same at the target. */
  sameNames?: boolean;
}

type ExtractJob = ExtractRequest & { drill: Drill; latest?: LatestDatabases };

/** Its guards are those of the ledgers whose people the tables could hold. */
type GuardedDump = TableDump & { guards: LedgerGuard[] };

const NAMES_ASSUMED =
  "As --same-names says, the databases, tables and columns that the erased checks name are taken to have had those names at the target.";

/** Writes some tables as they were at a point. It throws only a UsageError. */
export function extract(drill: Drill, request: ExtractRequest, options: PipelineOptions): Promise<PublishedReport[]> {
  const { database, target, mirror } = request;
  // Any of them may be about this database, under the name that it has today.
  const ledgers = drill.checks.filter((check) => check.type === "erased");
  const erasing = ledgers.map(({ table, reapply }) => namesIn([table, reapply]));
  const alsoNeeded = erasing.filter((names) => request.tables.some((name) => names.includes(name))).flat();
  const tables = [...request.tables, ...namesIn(request.where), ...alsoNeeded].map((name) => ({ database, name }));
  return investigate(
    { kind: "extract", drill: { ...drill, checks: [] }, target, mirror },
    options,
    async (incident) => {
      const plan = await incident.plan(target);
      const needsNames = ledgers.length > 0 && target.kind !== "latest";
      const latest = needsNames && !request.sameNames ? await restoreLatestNames(incident, drill) : undefined;
      const dump = await incident.onPartOfCluster({ ...PROVED_READS, tables }, () =>
        restoreAndWrite(incident, plan, { ...request, drill, latest }),
      );
      for (const text of dump.erased.gaps) incident.warn({ id: "extract-erasure-gap", text });
      if (needsNames && request.sameNames) incident.warn({ id: "extract-erasure-names", text: NAMES_ASSUMED });
      if (request.format !== "plain")
        for (const guard of dump.guards) incident.warn({ id: "extract-unguarded", text: checkByHand(guard) });
      incident.limits.unshift(...limitsOf(dump, request));
    },
  );
}

async function restoreAndWrite(incident: IncidentRun, plan: ReplayPlan, request: ExtractJob): Promise<GuardedDump> {
  const { copy, stopOf } = await incident.restore(plan);
  const promoted = await withoutPrepared(await copy.promote(stopOf(0)));
  return incident.examine(promoted, () => writeTables(incident, promoted, request));
}

async function writeTables(incident: IncidentRun, copy: ReplayedServer, request: ExtractJob): Promise<GuardedDump> {
  const { database, format, into, where, target } = request;
  const { watchdog, outputs } = incident;
  const { signal } = watchdog;
  const databasesByOid = await databasesOf(copy);
  const databases = [...databasesByOid.values()];
  if (!databases.includes(database))
    throw new UsageError(
      `--database: at ${target.requested} there is no "${database}", only ${nameSome(databases, 10)}.`,
    );
  const { ledgers, latest } = ledgersThen(request.drill, database, databasesByOid, request.latest);
  const guards = await readLedgerGuards(ledgers);
  const [chosen, alsoRead] = [new Set<number>(), new Set<number>()];
  const source: ServerToDump = {
    server: copy.server,
    database,
    signal,
    async requireKept(session, oids) {
      for (const oid of oids) if (!chosen.has(oid)) alsoRead.add(oid);
      await incident.partial?.requireKept(session, copy.stop.end, oids);
    },
  };
  const choose = async (session: SqlSession): Promise<number[]> => {
    await source.requireKept(session, []);
    const oids = await findTables(session, request);
    for (const { oid } of await readFamily(session, oids)) chosen.add(oid);
    await requireSoundTables(incident, copy, database, oids);
    return oids;
  };
  const erasures = { ledgers, latest, scratchDir: incident.repository.workspace.root };
  const written = await watchdog
    .race(dumpTables(source, { where, into, asCsv: format === "csv", choose, erasures }))
    .catch((error: unknown) => {
      if (!(error instanceof UnmatchedLedger)) throw error;
      throw cannotLeaveOut(error.message, error instanceof LostName ? IF_SAME_NAMES : remedyFor(error.check));
    });
  const dump = { ...written, guards: guards.filter(({ check }) => written.erased.repeated.includes(check)) };
  await requireSoundTables(incident, copy, database, [...alsoRead]);
  const files = filesOf(dump, request, copy.server.sandbox);
  for (const [name, content] of files) await outputs.write(name, content);
  const tables = dump.family
    .filter(({ oid, root }) => oid === root)
    .map((member) => ({
      table: member.name,
      rows: dump.rows.reduce((sum, { root, count }) => sum + (root === member ? count : 0), 0),
    }));
  const isNarrowed = where !== undefined;
  incident.record({
    own: { extract: { database, format, into: into ?? null, isNarrowed, tables, files: [...files.keys()] } },
  });
  return dump;
}

async function findTables(session: SqlSession, { tables, target, database }: ExtractRequest): Promise<number[]> {
  const oids: number[] = [];
  for (const written of tables) {
    const { oid, kind, schema } = await findTable(session, written).catch((error: unknown) => {
      if (!(error instanceof LookupError)) throw error;
      const hint = "For a dropped table, give --target before-xid:N; pgrehearse transactions --ddl shows N.";
      throw new UsageError(
        `--table: ${error.message} That is in the database "${database}" at ${target.requested}. ${hint}`,
      );
    });
    if (!"rp".includes(kind) || schema === "pg_catalog")
      throw new UsageError(`--table: "${written}" is a view, or a foreign or system table. Name the tables behind it.`);
    const family = await readFamily(session, [oid]);
    if (family.length === 0)
      throw new UsageError(`--table: "${written}" is a chunk. Name its hypertable, and choose the rows with --where.`);
    if (family.every(({ isUnlogged }) => isUnlogged))
      throw new UsageError(`--table: "${written}" is unlogged, so no backup holds its rows.`);
    oids.push(oid);
  }
  return oids;
}

/** Only a script for psql can look at the ledger itself. */
function checkByHand({ check, path, sha256 }: LedgerGuard): string {
  return `Loading this would bring back anyone who is added to the ledger of "${check}" from now on. Just before you load it, see that ${shellJoin(["sha256sum", path])} prints ${sha256}. If not, run extract again.`;
}

function filesOf(dump: GuardedDump, request: ExtractRequest, jail: Jail): Map<string, AsyncIterable<Buffer>> {
  const { archive, rows, family } = dump;
  if (!archive)
    return new Map(
      rows
        .filter(({ member, table }) => member === table)
        .map(({ table }) => [`${folderName(table.name)}.csv`, csvOf(table, rows, jail)]),
    );
  if (request.format === "custom")
    return new Map([["extract.dump", writeArchive(archive.header, archive.entries, (entry) => rowsOf(entry, jail))]]);
  const names = family.filter(({ oid, root }) => oid === root).map(({ name }) => name);
  const heading = [
    `${nameSome(names, 20)} of the database ${request.database}, at ${request.target.requested}. Written by pgrehearse extract.`,
    "It is one transaction, and changes nothing if one of its tables exists. It holds row data: keep it private.",
    "Load it with: psql -X -f extract.sql",
  ];
  const guards = dump.guards.map((guard) => Buffer.from(guardScript(guard)));
  return new Map([["extract.sql", asTransaction(heading, [guards, asScript(archive.entries, jail)])]]);
}

async function* csvOf(wanted: Member, rows: readonly SavedRows[], jail: Jail): AsyncGenerator<Buffer> {
  for (const { table, path } of rows) if (table === wanted) yield* readInside(jail, path);
}

function limitsOf({ family, dependants, erased }: TableDump, { into, format }: ExtractRequest): Assumption[] {
  const namesOf = (members: typeof family): string =>
    nameSome(
      members.map(({ name }) => name),
      10,
    );
  const empty = family.filter(({ isUnlogged, kind }) => isUnlogged || kind === "f");
  return applicable({
    "extract-erased":
      erased.repeated.length > 0 &&
      `People who were erased later are left out, by the ledger of ${nameSome(
        erased.repeated.map((name) => `"${name}"`),
        10,
      )}.`,
    "extract-empty": empty.length > 0 && `No backup holds the rows of unlogged or foreign tables: ${namesOf(empty)}.`,
    "extract-dependants":
      into === undefined &&
      format !== "csv" &&
      dependants.length > 0 &&
      `If these went with a dropped table, create them again yourself: ${nameSome(dependants, 20)}.`,
  });
}
