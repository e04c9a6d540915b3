import { count } from "../../core/units.ts";
import { findColumn, findTable, type Table, type TableColumn } from "../../postgres/catalog/tables.ts";
import type { SpecOf } from "../../spec/checks.ts";
import { type CheckKind, MAX_SAMPLES } from "../check.ts";
import {
  asKeys,
  COUNT,
  countWithKey,
  FROM_THE_HEAP,
  keysOf,
  noneNull,
  rowLabel,
  rowsOf,
  sameKeys,
} from "../queries/fragments.ts";
import { countOffenders, OFFENDERS } from "../queries/offenders.ts";
import { describeColumns, describeRows } from "../queries/wording.ts";

/** A column's name comes first, however odd. A lone word that is none is a misspelt column. */
function columnOrExpression(table: Table, written: string): Pick<TableColumn, "sql"> {
  const isExpression = /[^\p{L}\p{N}_$ ]/u.test(written) && !table.columns.some(({ name }) => name === written);
  return isExpression ? { sql: `(${written}\n)` } : findColumn(table, written);
}

export const unique: CheckKind<SpecOf<"unique">> = {
  async examine(spec, { begin }) {
    const session = await begin();
    const table = await findTable(session, spec.table);
    const columns = spec.columns.map((name) => columnOrExpression(table, name));
    const rows = rowsOf(table, spec.where);
    const keys = keysOf("g", columns);
    await session.client.query(FROM_THE_HEAP);
    const found = await countOffenders(session, {
      offenders: `select ${keys} from (select ${asKeys(columns)} from ${rows}) g
        group by ${keys} having ${COUNT} > 1 and ${noneNull("g", columns)}`,
      examined: countWithKey(rows, columns),
      labels: `select label from (select ${rowLabel(table)} as label, ${asKeys(columns)} from ${rows}) r
        join (select * from ${OFFENDERS} limit ${MAX_SAMPLES}) g on ${sameKeys("r", "g", columns)} order by ${keys}`,
    });
    const message = `Expected ${describeColumns(spec.columns)} to be unique in ${describeRows(spec)}, but ${count(found.violations, "value is", "values are")} in more than one row.`;
    return { ...found, message: found.violations > 0 ? message : null };
  },
};
