import { join } from "node:path";
import pg from "pg";
import type { LedgerContext } from "../../../checks/kinds/erased.ts";
import type { SqlSession } from "../../../postgres/sql-session.ts";
import type { SpecOf } from "../../../spec/checks.ts";
import { isAbout } from "../../ledgers.ts";
import { comment } from "../../table-dump/script.ts";
import { ifPossible } from "../../table-dump/tolerant.ts";
import type { DroppedColumn } from "../capture.ts";
import { forErasedRows } from "../erased.ts";
import { holdsRawBytes, inBatches, literalOf, searchPathOf, textOf } from "../files.ts";
import { takenSince } from "../later/load.ts";
import type { KeyWatch } from "../later/watch.ts";
import { doBlock } from "../patch-function.ts";
import { writePrivateFile } from "../private-file.ts";
import { REPAIRED } from "../screen.ts";
import { droppedName, type LostColumn, type StagedTable } from "../stage.ts";
import { TRIGGER_VARIABLES, withoutTriggers } from "../triggers.ts";
import type { DroppedPart } from "./save.ts";

function keyColumns({ key }: StagedTable): string {
  return key.map(({ type }, n) => `k${n} ${type}`).join(", ");
}

export async function loadColumn(session: SqlSession, staged: StagedTable, column: DroppedColumn): Promise<LostColumn> {
  const values = `${staged.rows}_dropped_${column.field.number}`;
  const keys = staged.key.map((_, n) => `k${n}`);
  await session.client.query(`create temp table ${values} (${keyColumns(staged)}, value text, n bigserial);
    copy ${values} (${keys}, value) from ${pg.escapeLiteral(column.file ?? "")}; analyze ${values}`);
  return { ...column, staged, values };
}

/** Writes the SQL that adds a dropped column again and fills it, for the rows that are there once the patch is. */
export async function writeColumn(
  session: SqlSession,
  column: LostColumn,
  watches: readonly KeyWatch[],
  ledgers: readonly SpecOf<"erased">[],
  context: LedgerContext,
): Promise<DroppedPart> {
  const { staged, values, field, step } = column;
  const { table, key, rows } = staged;
  const name = droppedName(staged, field);
  const keys = key.map((_, n) => `k${n}`);
  const sameKey = (row: string): string => key.map(({ sql }, n) => `${row}.${sql} = v.k${n}`).join(" and ");
  // An earlier step may have damaged or deleted a value before the column was dropped.
  const isUndone = `since < ${step} and num_nonnulls(good) = 1 and coalesce(conflict, '${REPAIRED}') = '${REPAIRED}'`;
  const isRevived = "undo = 'insert' and conflict is null";
  const watch = watches.find((each) => each.column === column);
  const { unplaced } = await session.one<{ unplaced: number }>(`
    with gone as (delete from ${values} where n in (
      select n from ${values} v where not exists (select from ${table.own} t where ${sameKey("t")})
      ${watch ? `union all ${takenSince(watch, step)}` : ""}) returning *)
    select count(value)::float8 as unplaced from gone v
    where not exists (select from ${rows} s where ${isRevived} and ${sameKey("(good)")})`);
  await session.client.query(`
    delete from ${values} v using ${rows} s where ${isUndone} and ${sameKey("(good)")}
      and (step >= ${step} or value is not distinct from (bad).${name});
    insert into ${values} select ${key.map(({ sql }) => `(good).${sql}`).join(", ")}, (good).${name} from ${rows} s
      where num_nonnulls(good) = 1 and (${isUndone} or ${isRevived})
        and not exists (select from ${values} v where ${sameKey("(good)")})`);
  for (const spec of ledgers.filter((check) => isAbout(check, staged.names))) {
    const remove = (listed: string): string =>
      `delete from ${values} v where exists (select from ${table.own} t where ${sameKey("t")} and t.${listed})`;
    await forErasedRows(session, spec, context, remove);
  }

  const path = join(context.scratchDir, values);
  const rawBytes = await holdsRawBytes(session);
  const texts = [...keys.map((part) => `concat(${part})`), "value"].map((text) => textOf(text, rawBytes));
  const [triggersOff, triggersOn] = withoutTriggers([{ table, newTriggers: [] }]);
  // Adding it to a parent adds it to its children.
  const isChild = (await session.catalog(`select from pg_inherits where inhrelid = ${table.oid}`)).length > 0;
  const add = `alter table ${table.sql} add column ${isChild ? "if not exists " : ""}${name} ${field.type}${field.collation ? ` collate ${field.collation}` : ""}`;
  await writePrivateFile(path, async (write) => {
    write(`${comment(`The column ${field.name} of ${table.name}, without its constraints and indexes`)}set client_encoding = 'UTF8';
${searchPathOf(session)}\n`);
    if (field.generated)
      return write(`${add} generated always as (${field.generated}) ${field.isVirtual ? "virtual" : "stored"};\n\n`);
    write(`create temp table ${values} (${keyColumns(staged)}, value ${field.type}) on commit drop;\n`);
    const entry = (row: string[]): string => `(${row.map((text) => literalOf(text, rawBytes)).join(", ")})`;
    await inBatches(session, `select ${texts.join(", ")} from ${values} where value is not null`, (batch) =>
      write(`insert into ${values} values\n${batch.map(entry).join(",\n")};\n`),
    );
    const fill = `update ${table.own} t set ${name} = v.value from ${values} v where ${sameKey("t")};`;
    write(`analyze ${values};
${add};
${field.default === null ? "" : ifPossible(`alter table ${table.sql} alter ${name} set default ${field.default}`, `the default of ${field.name}`)}set constraints all immediate;
${doBlock(`\ndeclare\n  ${TRIGGER_VARIABLES}\nbegin\n  ${triggersOff}\n  ${fill}\n  ${triggersOn}\nend`)}\n\n`);
  });
  return { path, names: [`${table.name}.${field.name}`], unplaced: field.generated ? 0 : unplaced };
}
