import { count } from "../../core/units.ts";
import type { SpecOf } from "../../spec/checks.ts";
import type { Check } from "../check.ts";
import { asKeys, COUNT, noneNull, rowLabel, rowsOf, sameKeys } from "../fragments.ts";
import { findColumn, findKey, findTable } from "../tables.ts";
import { tally } from "../tally.ts";

export const reference: Check<SpecOf<"reference">> = {
  async examine(spec, { begin }) {
    const session = await begin();
    const table = await findTable(session, spec.table);
    const columns = spec.columns.map((name) => findColumn(table, name));
    const parent = await findKey(session, spec.to, columns.length);
    const rows = rowsOf(table, spec.where);
    const found = await tally(session, {
      offenders: `select label from (select ${rowLabel(table)} as label, ${asKeys(columns)} from ${rows}) r
        where ${noneNull("r", columns)} and not exists (
          select from (select ${asKeys(parent.columns)} from ${parent.table.sql}) p where ${sameKeys("r", "p", columns)})`,
      examined: `select ${COUNT} from ${rows}`,
    });
    const message = `${count(found.violations, "row")} of ${spec.table} with no match in ${parent.table.name}.`;
    return { ...found, message: found.violations > 0 ? message : null };
  },
};
