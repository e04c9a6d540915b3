import { count } from "../../core/units.ts";
import { findColumn, findKey, findTable } from "../../postgres/catalog/tables.ts";
import type { SpecOf } from "../../spec/checks.ts";
import type { CheckKind } from "../check.ts";
import { asKeys, countWithKey, noneNull, rowLabel, rowsOf, sameKeys } from "../queries/fragments.ts";
import { countOffenders } from "../queries/offenders.ts";
import { describeColumns, describeRows } from "../queries/wording.ts";

export const reference: CheckKind<SpecOf<"reference">> = {
  async examine(spec, { begin }) {
    const session = await begin();
    const table = await findTable(session, spec.table);
    const columns = spec.columns.map((name) => findColumn(table, name));
    const parent = await findKey(session, spec.to, columns.length);
    const rows = rowsOf(table, spec.where);
    const found = await countOffenders(session, {
      offenders: `select label from (select ${rowLabel(table)} as label, ${asKeys(columns)} from ${rows}) r
        where ${noneNull("r", columns)} and not exists (
          select from (select ${asKeys(parent.columns)} from ${parent.table.sql}) p where ${sameKeys("r", "p", columns)})`,
      examined: countWithKey(rows, columns),
    });
    const key = describeColumns(parent.columns.map(({ name }) => name));
    const message =
      `Expected every ${describeColumns(spec.columns)} in ${describeRows(spec)} to match ${key} in ${parent.table.name}, ` +
      `but ${count(found.violations, "row refers", "rows refer")} to a row that does not exist.`;
    return { ...found, message: found.violations > 0 ? message : null };
  },
};
