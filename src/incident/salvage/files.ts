import { stringify } from "csv-stringify/sync";
import pg from "pg";
import { nameSome } from "../../core/units.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import type { Salvage } from "../../result/incident.ts";
import { guardScript, type LedgerGuard } from "../ledger-guard.ts";
import { comment, SCRIPT_OPENING } from "../table-dump/script.ts";
import { refuseChangedDefinitions } from "./definitions.ts";
import type { TableDoubt } from "./derived/unstaged.ts";
import { ERASED } from "./erased.ts";
import { independentGroups } from "./independent-groups.ts";
import { reasonFor } from "./outcome.ts";
import { guardBlock, PATCH_FUNCTION_SETTINGS, patchBlock, patchEnding, patchOpening } from "./patch-function.ts";
import { writePrivateFile } from "./private-file.ts";
import { chooseReceipt } from "./receipt.ts";
import type { PatchRules } from "./rules.ts";
import { FEW_ROWS } from "./scratch.ts";
import { holdsKey, REPAIRED } from "./screen.ts";
import { keyOf } from "./shape.ts";
import { analyze, define, indexed, type RowType, type StagedTable } from "./stage.ts";

export const PATCH_FILE = "salvage.sql";
export const CONFLICTS_FILE = "conflicts.csv";
export const DROPPED_FILE = "dropped.sql";

const BATCH_CHARACTERS = 2 ** 15;
/** So few rows cannot make a plan slow, even if it reads a large table for each. */
const HANDFUL = 20;

/** Streams rows of text, and hands them over in batches of a bounded size. */
export async function inBatches(session: SqlSession, query: string, take: (rows: string[][]) => void): Promise<void> {
  let batch: string[][] = [];
  let size = 0;
  await session.stream<string[]>(query, (row) => {
    batch.push(row);
    for (const cell of row) size += cell?.length ?? 0;
    if (size < BATCH_CHARACTERS) return;
    take(batch);
    [batch, size] = [[], 0];
  });
  if (batch.length > 0) take(batch);
}

/** `staged` are the tables with rows to restore, parents first. */
export function writePatch(
  path: string,
  session: SqlSession,
  staged: readonly StagedTable[],
  rules: PatchRules,
  { summary, guards }: { summary: Salvage; guards: readonly LedgerGuard[] },
): Promise<void> {
  return writePrivateFile(path, async (write) => {
    write(heading(summary));
    if (staged.length === 0) return write("-- There is nothing that it can restore.\nbegin;\ncommit;\n");
    const rawBytes = await holdsRawBytes(session);
    const opening = ["set client_encoding = 'UTF8';", ...SCRIPT_OPENING, searchPathOf(session)];
    write(`${[...opening, ...PATCH_FUNCTION_SETTINGS].join("\n")}\n`);
    for (const guard of guards) write(guardScript(guard));
    const lock = `
-- Reads go on, but writes to these tables wait until the commit.
lock table ${staged.map(({ table }) => table.own).join(", ")} in exclusive mode;

${patchOpening(await chooseReceipt(session, summary))}
`;
    // Each temporary table takes several of a server's few thousand locks, so a later group uses an earlier one's.
    const spare = new Map<string, string[]>();
    const layoutOf = ({ rowType, isLarge }: StagedTable): string => `${rowType.name} ${isLarge}`;
    const defined = new Set<RowType>();
    /** By temporary table: its rows, live and dead. As in `ScratchTable`, a few go without TRUNCATE and ANALYZE. */
    const written = new Map<string, number>();
    for (const [at, group] of independentGroups(staged, rules).entries()) {
      const tables: StagedTable[] = [];
      for (const each of group.tables) {
        const reused = spare.get(layoutOf(each))?.pop();
        const loaded = { ...each, rows: reused ?? each.rows };
        write(
          `\n${comment(`${each.table.name}: what undoes the damage, the row before it, and the row as it left it`)}`,
        );
        if (!defined.has(each.rowType)) write(`${each.rowType.definition}\n`);
        defined.add(each.rowType);
        const dead = (reused && written.get(reused)) || 0;
        const isFresh = !reused || dead >= FEW_ROWS;
        write(reused ? `${isFresh ? "truncate" : "delete from"} ${reused};\n` : `${define(each)}\n`);
        let count = 0;
        await inBatches(session, valuesOf(each, rawBytes), (rows) => {
          const values = rows.map(
            ([n, undo, good, bad, tangle]) =>
              `(${n}, '${undo}', ${literalOf(good, rawBytes)}, ${literalOf(bad, rawBytes)}, ${tangle})`,
          );
          write(`insert into ${loaded.rows} values\n${values.join(",\n")};\n`);
          count += rows.length;
        });
        written.set(loaded.rows, count + (isFresh ? 0 : dead));
        if (!reused) write(`${indexed(each)}\n`);
        if (isFresh || count > HANDFUL) write(`${analyze(loaded)}\n`);
        tables.push(loaded);
      }
      const refusal = await refuseChangedDefinitions(
        session,
        tables.map(({ table }) => table),
      );
      write(`${at === 0 ? lock : ""}\n${guardBlock(refusal)}\n${patchBlock({ ...group, tables }, rules)}\n`);
      for (const each of tables) spare.get(layoutOf(each))?.push(each.rows) ?? spare.set(layoutOf(each), [each.rows]);
    }
    write(`\n${patchEnding(staged, rules)}\ncommit;\n`);
  });
}

/** A query for the rows to restore. */
function valuesOf({ rows }: StagedTable, rawBytes: boolean): string {
  const [good, bad] = ["good", "bad"].map((version) => textOf(`${version}::text`, rawBytes));
  return `select n::text, undo, ${good}, ${bad}, tangle::text from ${rows} s where conflict is null order by s.n`;
}

export async function holdsRawBytes(session: SqlSession): Promise<boolean> {
  return (await session.one("select pg_catalog.getdatabaseencoding() as encoding")).encoding === "SQL_ASCII";
}

/** The database's own, in which its operators are found. */
export function searchPathOf({ schemas }: SqlSession): string {
  const names = schemas.filter((schema) => !schema.startsWith("pg_temp")).map(pg.escapeIdentifier);
  return `set local search_path = ${names.join(", ")};`;
}

function heading({ xids, database, restorable, conflicts, triggers, heldBack = [] }: Salvage): string {
  return [
    `Undoes transaction ${nameSome(xids, 20)} in the database ${database}. Written by pgrehearse salvage.`,
    `Rows to restore: ${restorable}. Rows left for a person, in conflicts.csv: ${conflicts}.`,
    "It is one transaction, and skips any row whose damaged columns have changed since. It holds row data: keep it private.",
    ...heldBack.map(({ name, table }) => `It keeps ${name} on ${table} from firing, which takes the table's owner.`),
    ...triggers.map(({ name, table }) => `WARNING: it fires the trigger ${name} on ${table}.`),
    "Values that your application derives from these rows, such as positions or nested sets, need their own check.",
    "Apply it with: psql -X -v ON_ERROR_STOP=1 -f salvage.sql",
  ]
    .map(comment)
    .join("");
}

/** SQL for a text that is to become a literal. SQL_ASCII may hold any bytes, so there they are spelled in octal. */
export function textOf(text: string, rawBytes: boolean): string {
  return rawBytes ? `encode(convert_to(${text}, 'SQL_ASCII'), 'escape')` : text;
}

const ESCAPES: Record<string, string> = { "\\": "\\\\", "'": "''", "\n": "\\n", "\r": "\\r" };

/** A result of `textOf`, as one line that no editor's line endings can alter. */
export function literalOf(text: string | null | undefined, rawBytes: boolean): string {
  if (text === null || text === undefined) return "null";
  return `E'${text.replace(rawBytes ? /['\n\r]/g : /[\\'\n\r]/g, (character) => ESCAPES[character] as string)}'`;
}

export function writeConflicts(
  path: string,
  session: SqlSession,
  listing: readonly StagedTable[],
  doubts: readonly TableDoubt[],
): Promise<void> {
  return writePrivateFile(path, async (write) => {
    write(stringify([["table", "damage", "reason", "key", "before", "after", "latest"]], { bom: true }));
    for (const staged of listing) {
      await inBatches(session, conflictsOf(staged), (rows) => {
        const named = rows.map((row) => [staged.table.name, ...row]);
        write(stringify(named, { escape_formulas: true }));
      });
    }
    const wholeTables = doubts.map(({ table, reason }) => [table, "none", reason, "", "", "", ""]);
    write(stringify(wholeTables, { escape_formulas: true }));
  });
}

/** Rows are shown as JSON, except someone's who was erased. A refused table's values are text. */
function conflictsOf(staged: StagedTable): string {
  const { rows, table, key, refused } = staged;
  const reason = reasonFor(staged);
  const damage =
    "case undo when 'insert' then 'deleted' when 'update' then 'changed' when 'none' then 'none' else 'inserted' end";
  const listed = `from ${rows} s where ${reason} <> '${REPAIRED}' order by n`;
  const label = (refused ? keyOf(staged.saved) : key).map(
    ({ name, sql }) => `${pg.escapeLiteral(`${name}=`)} || concat((coalesce(good, bad)).${sql})`,
  );
  if (refused) {
    const named =
      label.length > 0 ? `case when num_nonnulls(good, bad) > 0 then concat_ws(', ', ${label.join(", ")}) end` : "null";
    return `select ${damage}, ${reason}, ${named}, to_json(good)::text, to_json(bad)::text, null ${listed}`;
  }
  const latest = (version: "good" | "bad"): string =>
    `(select to_json(t.*) from ${table.own} t where ${holdsKey(staged, version)})`;
  const saved = ["good", "bad"].map((version) => `to_json(coalesce(first_${version}, ${version}))`);
  const shown = [...saved, `coalesce(${latest("bad")}, ${latest("good")})`];
  const unlessErased = (value: string): string => `case when ${reason} <> '${ERASED}' then ${value}::text end`;
  const named = `concat_ws(', ', ${label.join(", ")})`;
  // Any other key, such as an e-mail address, may itself say who it was.
  const isSurrogate = key.every(({ baseType }) => /^(smallint|integer|bigint|uuid)$/.test(baseType));
  return `select ${damage}, ${reason}, ${isSurrogate ? named : unlessErased(named)}, ${shown.map(unlessErased).join(", ")} ${listed}`;
}
