import { appendFile } from "node:fs/promises";
import { join } from "node:path";
import { DrillError } from "../../core/errors.ts";
import { withScope } from "../../core/scope.ts";
import { formatTime } from "../../core/time.ts";
import { count, nameSome } from "../../core/units.ts";
import { listDatabases, openAnywhere } from "../../postgres/catalog/databases.ts";
import { SqlSession } from "../../postgres/sql-session.ts";
import type { Baseline, Census, CountedTable, IndexOrConstraint } from "../../result/census.ts";
import { FILES, shortDigest } from "../../result/files.ts";
import type { SpecOf } from "../../spec/checks.ts";
import { type CheckContext, type CheckKind, MAX_SAMPLES } from "../check.ts";
import { countRows, knownCount, type ListedTable, listTables } from "../queries/census.ts";
import { listIndexesAndConstraints } from "../queries/indexes-and-constraints.ts";
import { hasShrunk, keyOf, lossesBetween } from "./drift-losses.ts";

type DriftSpec = SpecOf<"drift">;

/** A backend keeps some kilobytes for each table that it has opened, until it ends. */
const TABLES_PER_SESSION = 5000;

interface ListedDatabase {
  name: string;
  listed: ListedTable[];
  guards: Map<number, IndexOrConstraint[]>;
  /** Lends a new one. */
  inSession<T>(work: (session: SqlSession) => Promise<T>): Promise<T>;
}

export const drift: CheckKind<DriftSpec> = {
  async examine(spec, context) {
    const { run, recoveredTo, signal } = context;
    const recalling = Promise.allSettled([context.baselineOf?.(spec.name, signal)]);
    const databases = await listEveryTable(spec, context);
    const [recalled] = await recalling;
    const baseline = recalled.status === "fulfilled" ? recalled.value : undefined;
    const before = baseline?.kind === "found" ? baseline.census.tables : [];
    const tables = await takeCensus(spec, context, databases, new Map(before.map((table) => [keyOf(table), table])));
    // Even without a baseline, this run must leave one.
    const census: Census = { check: spec.name, at: recoveredTo, tables };
    await appendFile(join(run.outDir, FILES.census), `${JSON.stringify(census)}\n`, { mode: 0o600 });
    if (recalled.status === "rejected") throw recalled.reason;

    const sampled = tables.filter(({ isSampled }) => isSampled).length;
    const found = { examined: tables.length || null, counts: { sampled } };
    if (baseline?.kind !== "found")
      return { ...found, violations: 0, isSkipped: true, message: whyNone(baseline, spec) };
    const losses = lossesBetween(before, tables, spec, context.queueTables ?? []);
    const since = `Since the last pass, at ${formatTime(baseline.census.at)}`;
    const estimates = sampled > 0 ? ` Rows were estimated from a sample in ${count(sampled, "large table")}.` : "";
    if (losses.length === 0) return { ...found, violations: 0, message: `${since}, nothing was lost.${estimates}` };

    const texts = losses.map(({ text }) => text);
    const code = acceptanceCode(baseline.census.at, ...losses.map(({ id }) => id).sort());
    const named = `${since}: ${nameSome(texts, 3)}.`;
    const samples = texts.slice(0, MAX_SAMPLES);
    if (spec.accept.includes(code)) {
      const counts = { sampled, accepted: losses.length };
      return { ...found, counts, violations: 0, message: `${named} The drill file accepts that.`, samples };
    }
    const offer = spec.severity === "error" ? ` If all of that was meant, give the check accept: ${code}` : "";
    return { ...found, violations: losses.length, message: named + offer, samples };
  },
};

/** It stands for one change to one baseline, so it accepts nothing else however long it stays in the file. */
function acceptanceCode(...change: (string | number)[]): string {
  return `change-${shortDigest(change.join("\0"))}`;
}

/** Throws if there should have been one. */
function whyNone(baseline: Baseline | undefined, spec: DriftSpec): string {
  if (baseline?.kind === "later") return "Every pass that it could compare with is of a later point.";
  if (baseline?.kind !== "lost") return "There is no earlier pass to compare with.";
  const code = acceptanceCode("lost", baseline.since);
  if (spec.accept.includes(code)) return "Its baseline was lost, and the drill file accepts this copy as the new one.";
  throw new DrillError(
    "store-unavailable",
    `The drift check "${spec.name}" has had a baseline, but that is lost, so nothing shows that no data has gone since.`,
    `Put back the drill's .state-* folder in the history, or the folder of a run that passed. Or make sure that production is whole, and give the check accept: ${code}`,
  );
}

async function listEveryTable(
  spec: DriftSpec,
  { server, signal, database: usual }: CheckContext,
): Promise<ListedDatabase[]> {
  const all = spec.database
    ? [{ name: spec.database, nameBytes: Buffer.from(spec.database), allowsConnections: true, valid: true }]
    : await withScope(async (scope) => listDatabases(await openAnywhere(scope, server, [usual], { signal })));
  const databases: ListedDatabase[] = [];
  for (const { name, nameBytes } of all.filter(({ allowsConnections, valid }) => allowsConnections && valid)) {
    const inSession: ListedDatabase["inSession"] = (work) =>
      withScope(async (scope) =>
        work(await SqlSession.open(scope, server, nameBytes, { signal, timeoutMs: spec.timeout })),
      );
    const [listed, guards] = await Promise.all([inSession(listTables), inSession(listIndexesAndConstraints)]);
    databases.push({ name, inSession, listed, guards });
  }
  return databases;
}

async function takeCensus(
  spec: DriftSpec,
  { server, rowCounts }: CheckContext,
  databases: readonly ListedDatabase[],
  before: ReadonlyMap<string, CountedTable>,
): Promise<CountedTable[]> {
  const census: CountedTable[][] = [];
  for (const { name: database, inSession, listed, guards } of databases) {
    const tables = listed.map((source) => {
      // A paused copy's files may be behind its buffers.
      const known = knownCount(source, (oid) => (server.paused ? undefined : rowCounts?.get(`${database}/${oid}`)));
      const { name, oid, columns, notNull } = source;
      const table: CountedTable = {
        database,
        name,
        columns,
        notNull,
        rows: null,
        isSampled: false,
        ...known,
        indexesAndConstraints: guards.get(oid),
      };
      return { source, table, isKnown: known !== undefined };
    });
    const count = async (wanted: typeof tables, isExact: boolean): Promise<void> => {
      for (let at = 0; at < wanted.length; at += TABLES_PER_SESSION) {
        const some = wanted.slice(at, at + TABLES_PER_SESSION);
        const counts = await inSession((session) =>
          countRows(
            session,
            some.map(({ source }) => source),
            isExact,
          ),
        );
        for (const [n, { table }] of some.entries()) Object.assign(table, counts[n]);
      }
    };
    await count(
      tables.filter(({ isKnown }) => !isKnown),
      false,
    );
    // Nobody is alarmed on the word of a sample, or of files that the server may have been writing.
    const inexact = tables.filter(({ table, isKnown }) => isKnown || table.isSampled);
    await count(
      inexact.filter(({ table }) => hasShrunk(before.get(keyOf(table)), table, spec)),
      true,
    );
    census.push(tables.map(({ table }) => table));
  }
  return census.flat();
}
