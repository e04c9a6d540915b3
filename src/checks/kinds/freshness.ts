import { formatDuration } from "../../core/units.ts";
import { findColumn, findTable } from "../../postgres/catalog/tables.ts";
import type { SpecOf } from "../../spec/checks.ts";
import type { CheckKind } from "../check.ts";
import { ageAt, rowsOf, timeLiteral } from "../queries/fragments.ts";
import { rowsHeld } from "../queries/rows-held.ts";

/** An application's clock may run a little ahead. A row dated later than that would hide any staleness. */
const SKEW_MICROS = 5 * 60 * 1e6;

export const freshness: CheckKind<SpecOf<"freshness">> = {
  async examine(spec, { begin, recoveredTo }) {
    const session = await begin();
    const table = await findTable(session, spec.table);
    const column = findColumn(table, spec.column);
    if (spec.timezone) await session.query("select pg_catalog.set_config('TimeZone', $1, true)", [spec.timezone]);
    const { age } = await session.one<{ age: number | null }>(`
      select ${ageAt(recoveredTo, "max", column)} as age from ${rowsOf(table, spec.where)}
        and ${column.sql} <= ${timeLiteral(recoveredTo + SKEW_MICROS)} and ${column.sql} > '-infinity'`);
    const examined = await rowsHeld(session);
    if (age === null) {
      const message = `No row of ${spec.table} is dated before the recovery point.`;
      return examined === 0 ? { examined, violations: 0, message: null } : { examined, violations: 1, message };
    }
    const ageMs = Math.max(0, Math.round(age));
    return {
      examined,
      violations: ageMs > spec.maxAge ? 1 : 0,
      value: ageMs,
      message: `The newest row of ${spec.table} was ${formatDuration(ageMs)} old at the recovery point; the limit is ${formatDuration(spec.maxAge)}.`,
    };
  },
};
