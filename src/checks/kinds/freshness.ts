import { formatDuration } from "../../core/units.ts";
import { findColumn, findTable } from "../../postgres/catalog/tables.ts";
import type { SpecOf } from "../../spec/checks.ts";
import type { CheckKind } from "../check.ts";
import { ageAt, rowsOf, timeLiteral } from "../queries/fragments.ts";
import { rowsHeld } from "../queries/rows-held.ts";
import { describeRows } from "../queries/wording.ts";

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
    const newest = `the newest "${spec.column}" in ${describeRows(spec)}`;
    const limit = formatDuration(spec.maxAge);
    const expected = `Expected ${newest} to be at most ${limit} old at the recovery point`;
    if (age === null) {
      const message = `${expected}, but no row is dated before that point.`;
      return examined === 0 ? { examined, violations: 0, message: null } : { examined, violations: 1, message };
    }
    const ageMs = Math.max(0, Math.round(age));
    const isStale = ageMs > spec.maxAge;
    const message = isStale
      ? `${expected}, but it was ${formatDuration(ageMs)} old.`
      : `At the recovery point, ${newest} was ${formatDuration(ageMs)} old; the limit is ${limit}.`;
    return { examined, violations: isStale ? 1 : 0, value: ageMs, message };
  },
};
