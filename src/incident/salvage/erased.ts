import pg from "pg";
import { erasedIds, type LedgerContext, listedIn } from "../../checks/kinds/erased.ts";
import { ifThrown } from "../../core/errors.ts";
import { findColumn, findTable, LookupError, type Table } from "../../postgres/catalog/tables.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import type { SpecOf } from "../../spec/checks.ts";
import { isAbout, reappliesTo } from "../ledgers.ts";
import { diesWithParent } from "../references.ts";
import type { ParentReference } from "./capture.ts";
import { holdsKey, mark, PatchedTables } from "./screen.ts";
import { type ColumnDefinition, counterpart } from "./shape.ts";
import { droppedName, type StagedTable } from "./stage.ts";

export const ERASED = "the ledger lists it as erased";

/** The types whose saved text can be compared with a ledger's, with format_type's names for them. */
const COMPARABLE = {
  int8: /^(smallint|integer|bigint)$/,
  uuid: /^uuid$/,
  text: /^(text|character varying.*|.*citext)$/,
};

/** Outranks any other reason, because it also keeps the row's values out of the conflicts file. */
export async function screenErased(
  session: SqlSession,
  all: readonly StagedTable[],
  spec: SpecOf<"erased">,
  context: LedgerContext,
): Promise<void> {
  // By name, since a refused table may have been dropped.
  const about = all.filter(({ names }) => isAbout(spec, names));
  for (const staged of about.filter(({ refused }) => refused)) await screenRefused(session, staged, spec, context);
  // A check that names what is not there is reported when the checks run.
  const table = await findTable(session, spec.table).catch(ifThrown(LookupError, null));
  if (table) await screenListed(session, all, { spec, table }, context).catch(ifThrown(LookupError, null));
  await screenReferrers(session, all, { spec, table }, context);
  if (!spec.where) await screenDescendants(session, all);
  for (const { rows } of all.filter(({ refused }) => refused))
    await session.query(`update ${rows} set good = null, bad = null where conflict = $1`, [ERASED]);
}

async function screenListed(
  session: SqlSession,
  all: readonly StagedTable[],
  { spec, table }: { spec: SpecOf<"erased">; table: Table },
  context: LedgerContext,
): Promise<void> {
  const column = findColumn(table, spec.column);
  for (const staged of all.filter(
    ({ refused, names }) => !refused && names.includes(`${table.schema}.${table.name}`),
  )) {
    // Its condition may call the rows of an heir by their parent's name.
    const asChecked = { ...staged.table, alias: pg.escapeIdentifier(table.name) };
    const side = { table: asChecked, columns: [column.sql], where: spec.where };
    const listed = (version: "good" | "bad"): string =>
      `n in (select n from (${new PatchedTables([staged]).version(side, staged, version)}) r where k0 in ${listedIn(column)})`;
    // A row that the damage inserted and that is gone again is in neither file.
    const stillThere = `exists (select from ${staged.table.own} t where ${holdsKey(staged, "bad")})`;
    const erased = `(${listed("good")} or ${listed("bad")} and (undo <> 'delete' or interleaved or ${stillThere}))`;
    for await (const ids of erasedIds(spec, column.type, context))
      await session.query(mark(staged, ERASED, erased), [ids]);
  }
}

/** A refused table's rows hold only text. Where they cannot be matched with the ledger, none of them is shown. */
async function screenRefused(
  session: SqlSession,
  staged: StagedTable,
  spec: SpecOf<"erased">,
  context: LedgerContext,
): Promise<void> {
  const { rows, saved, table } = staged;
  const field = saved.fields.find((each) => counterpart(each, saved, table)?.name === spec.column);
  if (field && counterpart(field, saved, table)?.type === field.type && comparableType(field))
    await markByText(session, staged, { spec, field }, context);
  else await session.query(`update ${rows} set good = null, bad = null`);
}

function comparableType({ baseType }: ColumnDefinition): string | undefined {
  return Object.entries(COMPARABLE).find(([, pattern]) => pattern.test(baseType))?.[0];
}

async function markByText(
  session: SqlSession,
  staged: StagedTable,
  { spec, field }: { spec: SpecOf<"erased">; field: ColumnDefinition },
  context: LedgerContext,
): Promise<void> {
  const isListed = (version: string): string =>
    `lower(${savedText(staged, version, field.name)}) in (select lower(unnest($1::text[])))`;
  for await (const ids of erasedIds(spec, comparableType(field) ?? "text", context))
    await session.query(markErased(staged, isListed), [ids]);
}

/** Rows that hold a listed id in a foreign key, and that the erasure took with it or that `reapply` may write. */
async function screenReferrers(
  session: SqlSession,
  all: readonly StagedTable[],
  { spec, table }: { spec: SpecOf<"erased">; table: Table | null },
  context: LedgerContext,
): Promise<void> {
  for (const staged of all) {
    for (const reference of otherTablesOf(staged)) {
      const { from, to, parents } = reference;
      const field = staged.saved.fields.find(({ name }) => name === from[to.indexOf(spec.column)]);
      const isToLedger = parents.some(({ oid, name }) => oid === table?.oid || isAbout(spec, [name]));
      const isErased = (!spec.where && diesWithParent(reference)) || reappliesTo(spec, staged.names);
      if (field && isToLedger && isErased) await markByText(session, staged, { spec, field }, context);
    }
  }
}

/** Rows that cannot outlive a damaged row that was erased, at any depth. */
async function screenDescendants(session: SqlSession, all: readonly StagedTable[]): Promise<void> {
  const byOid = new Map(all.map((staged) => [staged.saved.oid, staged]));
  for (let marked = 1; marked > 0; ) {
    marked = 0;
    for (const child of all) {
      for (const { parent: oid, from, to } of otherTablesOf(child).filter(diesWithParent)) {
        const parent = byOid.get(oid);
        if (!parent || !to.every((name) => parent.saved.fields.some((field) => field.name === name))) continue;
        const erased = `select ${to.map((name) => savedText(parent, "good", name))} from ${parent.rows} where conflict = '${ERASED}'`;
        const refers = (version: string): string =>
          `(${from.map((name) => savedText(child, version, name))}) in (${erased})`;
        marked += (await session.query(markErased(child, refers))).rowCount ?? 0;
      }
    }
  }
}

/** In the ledger's own table, a row that refers to an erased one is someone else. */
function otherTablesOf({ references }: StagedTable): ParentReference[] {
  return references.filter(({ child, parent }) => child !== parent);
}

/** The patch may still delete a row that the damage inserted. A refused table's rows are only shown. */
function markErased({ rows, refused }: StagedTable, matches: (version: string) => string): string {
  const condition = refused ? `(${matches("good")} or ${matches("bad")})` : matches("good");
  return `update ${rows} set conflict = '${ERASED}' where conflict is distinct from '${ERASED}' and ${condition}`;
}

/** A staged version's value, by the name that its column was saved with. */
function savedText(staged: StagedTable, version: string, name: string): string {
  const { saved, table, refused } = staged;
  const field = saved.fields.find((each) => each.name === name) as ColumnDefinition;
  const sql = refused ? field.sql : (counterpart(field, saved, table)?.sql ?? droppedName(staged, field));
  return `(${version}).${sql}::text`;
}

/** Runs a statement for each batch of the ledger. It is given the condition for being listed. */
export async function forErasedRows(
  session: SqlSession,
  spec: SpecOf<"erased">,
  context: LedgerContext,
  statement: (listed: string) => string,
): Promise<void> {
  const column = findColumn(await findTable(session, spec.table), spec.column);
  for await (const ids of erasedIds(spec, column.type, context))
    await session.query(statement(`${column.sql} in ${listedIn(column)}`), [ids]);
}
