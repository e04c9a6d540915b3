import { count } from "../../core/units.ts";
import { findColumn, findKey, findTable } from "../../postgres/catalog/tables.ts";
import type { SpecOf } from "../../spec/checks.ts";
import type { CheckKind } from "../check.ts";
import { asKeys, COUNT, keysOf, noneNull, rowLabel, rowsOf, sameKeys } from "../queries/fragments.ts";
import { countOffenders, OFFENDERS } from "../queries/offenders.ts";
import { describeColumns, describeRows } from "../queries/wording.ts";

export const capacity: CheckKind<SpecOf<"capacity">> = {
  async examine(spec, { begin }) {
    const session = await begin();
    const table = await findTable(session, spec.table);
    const by = spec.by.map((name) => findColumn(table, name));
    const parent = spec.within && (await findKey(session, spec.within, by.length));
    const rows = rowsOf(table, spec.where);
    const keys = keysOf("g", by);
    const weight = spec.sum ? findColumn(table, spec.sum).sql : "1";
    const limit = parent && typeof spec.limit === "string" ? findColumn(parent.table, spec.limit).sql : spec.limit;

    const groups = `select ${keys}, pg_catalog.count(weight) as n, ${spec.sum ? "pg_catalog.sum(weight)" : COUNT} as used
      from (select ${asKeys(by)}, ${weight} as weight from ${rows}) g group by ${keys}`;
    const rooms =
      parent &&
      `(select ${rowLabel(parent.table)} as label, ${asKeys(parent.columns)}, ${limit} as room from ${parent.table.sql}) p`;
    const hasLimit = rooms
      ? `exists (select from ${rooms} where ${sameKeys("g", "p", by)} and room is not null)`
      : noneNull("g", by);
    const overfull = rooms
      ? `select label from pgrehearse_groups g join ${rooms} on ${sameKeys("g", "p", by)} where used > room`
      : `select ${keys} from pgrehearse_groups g where used > ${limit} and ${hasLimit}`;
    // Without a parent to show, the grouping columns would be row data, so the rows themselves are shown.
    const members = `select label from (select ${rowLabel(table)} as label, ${asKeys(by)} from ${rows}) r
      join ${OFFENDERS} g on ${sameKeys("r", "g", by)}`;

    const found = await countOffenders(session, {
      shared: `pgrehearse_groups as materialized (${groups})`,
      offenders: overfull,
      examined: `select pg_catalog.sum(n) from pgrehearse_groups g where ${hasLimit}`,
      labels: parent ? undefined : members,
    });
    const { violations } = found;
    const measure = spec.sum ? `the sum of "${spec.sum}"` : "the number of rows";
    const most = parent && typeof spec.limit === "string" ? `${parent.table.name}.${spec.limit}` : spec.limit;
    const what = parent ? `${count(violations, "row")} of ${parent.table.name}` : count(violations, "group");
    const message =
      `Expected ${measure} for each ${describeColumns(spec.by)} in ${describeRows(spec)} to be at most ${most}, ` +
      `but it is over that for ${what}.`;
    return { ...found, message: violations > 0 ? message : null };
  },
};
