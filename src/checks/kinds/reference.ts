import { count } from "../../core/units.ts";
import type { SpecOf } from "../../spec/checks.ts";
import type { Check } from "../check.ts";
import { asKeys, COUNT, keysOf, noneNull, rowLabel, rowsOf, sameKeys, sample } from "../fragments.ts";
import { findColumn, findKey, findTable } from "../tables.ts";

export const reference: Check<SpecOf<"reference">> = {
  async examine(spec, { begin }) {
    const session = await begin();
    const table = await findTable(session, spec.table);
    const columns = spec.columns.map((name) => findColumn(table, name));
    const parent = await findKey(session, spec.to, columns.length);
    const named = parent.columns.map(({ name }) => name);
    const isUnique = parent.table.uniqueKeys.some((key) => key.every((name) => named.includes(name)));

    // One outer join counts the rows and the orphans in a single pass.
    const joined = `(select ${rowLabel(table)} as label, ${asKeys(columns)} from ${rowsOf(table, spec.where)}) r
      left join (select ${isUnique ? "" : "distinct"} ${asKeys(parent.columns)} from ${parent.table.sql}) p
      on ${sameKeys("r", "p", columns)}`;
    const orphaned = `p.k0 is null and ${noneNull(keysOf("r", columns))}`;
    const totals = await session.one(
      `select ${COUNT} as examined, ${COUNT} filter (where ${orphaned}) as violations from ${joined}`,
    );
    const [examined, violations] = [Number(totals.examined), Number(totals.violations)];
    if (violations === 0) return { examined, violations, message: null };
    return {
      examined,
      violations,
      message: `${count(violations, "row")} of ${spec.table} with no match in ${parent.table.name}.`,
      // The fence keeps the planner from betting that ten orphans will turn up early.
      samples: await sample(
        session,
        `with orphans as materialized (select label from ${joined} where ${orphaned}) select label from orphans`,
      ),
    };
  },
};
