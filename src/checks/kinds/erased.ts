import { basename } from "node:path";
import pg from "pg";
import { UsageError } from "../../core/errors.ts";
import { count } from "../../core/units.ts";
import { findColumn, findTable, type TableColumn } from "../../postgres/catalog/tables.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import type { SpecOf } from "../../spec/checks.ts";
import {
  type CheckContext,
  CheckError,
  type CheckFinding,
  type CheckKind,
  MAX_SAMPLES,
  NeedsPromotion,
} from "../check.ts";
import { isInteger, readKeys } from "../keys/key-file.ts";
import { PartitionedKeys, parts } from "../keys/partitioned-keys.ts";
import { rowsOf } from "../queries/fragments.ts";
import { countOffenders, OFFENDERS } from "../queries/offenders.ts";
import { rowsHeld } from "../queries/rows-held.ts";
import { describeRows } from "../queries/wording.ts";

type ErasedSpec = SpecOf<"erased">;

/** A check that was moved to another table keeps, as `listedAs`, the names by which its ledger's heading is found. */
export type Ledger = ErasedSpec & { listedAs?: Pick<ErasedSpec, "table" | "column"> };

export type LedgerContext = Pick<CheckContext, "scope" | "scratchDir" | "signal">;

const BATCH_IDS = 100_000;

export const erased: CheckKind<ErasedSpec> = {
  validate: (spec) => readLedger(spec, "text", () => {}),

  async examine(spec, context) {
    const session = await context.begin();
    const table = await findTable(session, spec.table);
    const column = findColumn(table, spec.column);
    const present = {
      offenders: `select ${column.sql} as id from ${rowsOf(table, spec.where)} and ${column.sql} in ${listedIn(column)}`,
      // Reports are kept, often where nobody can delete them, so they must not say who was erased.
      labels: `select pg_catalog.concat('ledger line ', line)
        from rows from (${idsAs(column)}, pg_catalog.unnest($2::pg_catalog.int4[])) ledger(id, line)
        where id in (select id from ${OFFENDERS}) order by line`,
    };
    const samples: string[] = [];
    let [listed, violations] = [0, 0];
    for await (const { ids, lines } of ledgerEntries(spec, column.type, context)) {
      const found = await countOffenders(session, present, [ids, lines]);
      listed += ids.length;
      violations += found.violations;
      samples.push(...found.samples.slice(0, MAX_SAMPLES - samples.length));
    }
    if (listed === 0) return { examined: 0, violations, message: "The ledger lists nobody." };
    const expected = `Expected no "${spec.column}" that the ledger ${basename(spec.ledger)} lists as erased to be in ${describeRows(spec)}`;
    const message = violations > 0 ? `${expected}, but ${count(violations, "row has", "rows have")} one.` : null;
    return { examined: await rowsHeld(session), violations, message, samples, counts: { listed } };
  },
};

/** Repeats the erasures in the context's transaction, which must be writable, and commits them. */
export async function reapply(spec: ErasedSpec, context: CheckContext): Promise<CheckFinding> {
  if (context.server.paused) throw new NeedsPromotion("Erasures cannot be repeated on a paused copy.");
  const session = await context.begin();
  const column = findColumn(await findTable(session, spec.table), spec.column);
  const reapplied = await runErasures(session, spec, column.type, context);
  await session.client.query("commit");
  return { examined: null, violations: 0, message: null, counts: { reapplied } };
}

/** Runs the check's `reapply` statements, and returns how many rows they wrote. `type` is that of the ledger's column. */
export async function runErasures(
  session: SqlSession,
  spec: ErasedSpec,
  type: string,
  context: LedgerContext,
): Promise<number> {
  const statements = [];
  for (const text of spec.reapply ?? []) statements.push({ text, takes: await parameterOf(session, text) });
  let reapplied = 0;
  for (const { text, takes } of statements) {
    if (takes === "nothing") reapplied += (await session.query(text)).rowCount ?? 0;
    else {
      for await (const ids of erasedIds(spec, type, context)) {
        for (const value of takes === "array" ? [ids] : ids) {
          reapplied += (await session.query(text, [value])).rowCount ?? 0;
        }
      }
    }
  }
  return reapplied;
}

/** Asks the server what `$1` is. Preparing also refuses anything that could end the transaction. */
async function parameterOf(session: SqlSession, statement: string): Promise<"nothing" | "one" | "array"> {
  await session.query(`prepare pgrehearse_reapply as ${statement}`).catch((error) => {
    if (!(error instanceof pg.DatabaseError && error.code === "42601")) throw error;
    throw new CheckError(`Each entry of reapply must be one DELETE, UPDATE, INSERT or SELECT: ${error.message}.`);
  });
  const [parameter] = await session.catalog<{ typcategory: string }>(`
    select typcategory from pg_prepared_statements join pg_type on oid = parameter_types[1]
    where name = 'pgrehearse_reapply'; deallocate pgrehearse_reapply`);
  return parameter ? (parameter.typcategory === "A" ? "array" : "one") : "nothing";
}

/** A subquery for a batch of ids, given as `$1`, that can be compared with this column. */
export function listedIn(column: TableColumn): string {
  return `(select ${idsAs(column)})`;
}

function idsAs(column: TableColumn): string {
  return `pg_catalog.unnest($1::${isInteger(column) ? "pg_catalog.int8" : column.typeSql}[])`;
}

/** The ledger's ids, each once, in batches. */
export async function* erasedIds(spec: ErasedSpec, type: string, context: LedgerContext): AsyncGenerator<string[]> {
  for await (const { ids } of ledgerEntries(spec, type, context)) yield ids;
}

async function* ledgerEntries(
  spec: ErasedSpec,
  type: string,
  { scope, scratchDir, signal }: LedgerContext,
): AsyncGenerator<Record<"ids" | "lines", string[]>> {
  const entries = new PartitionedKeys(scope, scratchDir);
  await readLedger(spec, type, (id, line) => entries.add(id, `${line}`));
  let pending: Record<"ids" | "lines", string[]> = { ids: [], lines: [] };
  for (const part of parts(signal)) {
    for (const [id, line] of await entries.index(part)) {
      pending.ids.push(id);
      pending.lines.push(line);
    }
    if (pending.ids.length < BATCH_IDS) continue;
    yield pending;
    pending = { ids: [], lines: [] };
  }
  if (pending.ids.length > 0) yield pending;
}

async function readLedger(spec: Ledger, type: string, take: (id: string, line: number) => void): Promise<void> {
  const { table, column } = spec.listedAs ?? spec;
  const file = { path: spec.ledger, heading: spec.ledgerColumn, table, column };
  const [line] = (await readKeys(file, type, take)).blankLines;
  if (line) throw new UsageError(`${spec.ledger}:${line}: this row has no id, so that erasure cannot be checked`);
}
