import { count } from "../../core/units.ts";
import type { SpecOf } from "../../spec/checks.ts";
import type { Check } from "../check.ts";
import { asKeys, COUNT, FROM_THE_HEAP, keysOf, noneNull, rowLabel, rowsOf, sameKeys, sample } from "../fragments.ts";
import { findColumn, findTable } from "../tables.ts";

export const unique: Check<SpecOf<"unique">> = {
  async examine(spec, { begin }) {
    const session = await begin();
    const table = await findTable(session, spec.table);
    const columns = spec.columns.map((name) => findColumn(table, name));
    const rows = rowsOf(table, spec.where);
    const keys = keysOf("g", columns);
    const groups = `(select ${keys}, ${COUNT} as n from (select ${asKeys(columns)} from ${rows}) g group by ${keys}) g`;
    const duplicated = `n > 1 and ${noneNull(keys)}`;

    await session.client.query(FROM_THE_HEAP);
    const totals = await session.one(
      `select pg_catalog.sum(n) as examined, ${COUNT} filter (where ${duplicated}) as violations from ${groups}`,
    );
    const [examined, violations] = [Number(totals.examined), Number(totals.violations)];
    if (violations === 0) return { examined, violations, message: null };
    return {
      examined,
      violations,
      message: `${count(violations, "key")} of (${spec.columns.join(", ")}) in ${spec.table} held by more than one row.`,
      samples: await sample(
        session,
        `select label from (select ${rowLabel(table)} as label, ${asKeys(columns)} from ${rows}) r
          join (select * from ${groups} where ${duplicated} limit 5) g on ${sameKeys("r", "g", columns)} order by ${keys}`,
      ),
    };
  },
};
