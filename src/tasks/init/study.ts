import { verify } from "../../checks/verify.ts";
import { microsOf } from "../../core/time.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { listDatabases } from "../../postgres/catalog/databases.ts";
import { inDatabase } from "../../postgres/sql-session.ts";
import type { RecoveredServer } from "../../recovery/recovery.ts";
import type { Run } from "../../result/run.ts";
import { checkSchema, queueSchema } from "../../spec/checks.ts";
import { readSchema } from "./schema.ts";
import { type Suggestion, suggest } from "./suggest.ts";

export interface TriedSuggestions {
  /** The database with the most data. */
  database: string;
  suggestions: Suggestion[];
}

/** A guess that takes longer than this should be switched on by someone who wants it. */
const TRIAL = { timeout: "1m" };

/** Draws suggestions from every database's catalog, and tries each on the copy. */
export async function study(run: Run, drill: Drill, recovered: RecoveredServer): Promise<TriedSuggestions> {
  const { server } = recovered;
  const found = [];
  const databases = await inDatabase(server, recovered.database, run.signal, listDatabases);
  for (const { name, allowsConnections, valid } of databases) {
    if (!allowsConnections || !valid || name === "template1") continue;
    const schema = await inDatabase(server, name, run.signal, readSchema);
    found.push({ name, size: schema.tables.reduce((sum, { pages }) => sum + pages + 1, 0), ideas: suggest(schema) });
  }
  const database = found.sort((a, b) => b.size - a.size)[0]?.name ?? recovered.database;
  const suggestions = found.flatMap(({ name, ideas }) =>
    name === database
      ? ideas
      : ideas.map((idea) => ({
          ...idea,
          entry: { ...idea.entry, name: `${name}: ${idea.entry.name}`, database: name },
        })),
  );

  const entries = suggestions.filter(({ doubt }) => !doubt).map(({ entry }) => ({ ...entry, ...TRIAL }));
  const checks = entries.filter(({ type }) => type).map((entry) => checkSchema.parse(entry));
  const queues = entries.filter(({ type }) => !type).map((entry) => queueSchema.parse(entry));
  // None of the kinds that are tried reads the recovery point or spills to disk.
  const subject = { server, recoveredTo: microsOf(run.startedAt), scratchDir: run.outDir };
  const trial: Drill = { ...drill, database, integrity: "off", checks, outbound: { queues } };
  const results = (await verify({ ...run, emit() {} }, trial, subject)).checks;
  for (const suggestion of suggestions) {
    const result = results.find(({ name }) => name === suggestion.entry.name);
    if (result && result.status !== "passed") suggestion.doubt = `It did not pass on this backup: ${result.message}`;
  }
  return { database, suggestions };
}
