import { Temporal } from "temporal-polyfill";
import { UsageError } from "./errors.ts";

/** Microseconds since 1970 UTC: PostgreSQL's precision, which a Date lacks. Exact in a double until the year 2255. */
export type Micros = number;

export interface Interval {
  from: Micros;
  to: Micros;
}

export const ONE_SECOND: Micros = 1e6;

const WRITTEN_TIME = /^(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})(?:[T\s]+(\d{1,2}:\d\d(?::\d\d(?:[.,]\d{1,9})?)?)\s*(.*))?$/i;
const EXAMPLES = "such as 2027-01-02 14:09+03 or 2027-01-02 14:09 Europe/Moscow";

export function microsOf(date: Date): Micros {
  return date.getTime() * 1000;
}

/** ISO 8601 in UTC, with all six digits so that it can be given back as a target. */
export function formatTime(time: Micros): string {
  return Temporal.Instant.fromEpochNanoseconds(BigInt(Math.round(time)) * 1000n).toString({
    fractionalSecondDigits: 6,
  });
}

export function timeOrNull(time: Micros | null | undefined): string | null {
  return time === null || time === undefined ? null : formatTime(time);
}

/**
 * Reads a time that carries an offset or a zone name. Anything that could mean two instants is refused.
 * With `timeOfDay`, a bare date is that time in UTC.
 */
export function parseTime(text: string, timeOfDay?: string): Micros {
  const [, year, month = "", day = "", clock = timeOfDay, zone = "UTC"] = WRITTEN_TIME.exec(text.trim()) ?? [];
  if (!year || !clock) {
    const form = timeOfDay ? "like 2027-03-31" : `then the time of day and a time zone, ${EXAMPLES}`;
    throw new UsageError(`"${text}" is not a ${timeOfDay ? "date" : "time"}; write the year first, ${form}`);
  }
  return instantOf({ year, month, day, clock, zone }, text);
}

/** The one instant that these fields mean. `text` is how they were written, for messages. */
export function instantOf(fields: Record<"year" | "month" | "day" | "clock" | "zone", string>, text: string): Micros {
  const { year, month, day, clock } = fields;
  const local = `${year}-${month.padStart(2, "0")}-${day.padStart(2, "0")}T${clock.replace(/^\d:/, "0$&")}`;
  const zone = zoneOf(fields.zone, text);
  try {
    const zoned = Temporal.PlainDateTime.from(local).toZonedDateTime(zone, { disambiguation: "reject" });
    return Number(zoned.epochNanoseconds / 1000n);
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    throw new UsageError(
      `"${text}" is not one instant: the date or zone does not exist, or a clock change skips or repeats that time; ` +
        `use an offset, ${EXAMPLES}`,
    );
  }
}

/** A zone as it may follow a time. */
export function requireTimeZone(written: string): string {
  instantOf({ year: "2001", month: "1", day: "1", clock: "12:00", zone: written }, written);
  return zoneOf(written, written);
}

function zoneOf(zone: string, text: string): string {
  if (zone === "") throw new UsageError(`"${text}" is ambiguous without a time zone; add one, ${EXAMPLES}`);
  if (/^(z|utc|gmt)$/i.test(zone)) return "UTC";
  const offset = /^([+-])(\d{1,2})(?::?(\d\d))?$/.exec(zone);
  if (offset) return `${offset[1]}${offset[2]?.padStart(2, "0")}:${offset[3] ?? "00"}`;
  const named = /^\[?(\w+(?:\/[\w+-]+)+)\]?$/.exec(zone)?.[1];
  if (named) return named;
  // CST alone names zones in America, China and Cuba; UTC+3 means opposite things to POSIX and to people.
  throw new UsageError(`the zone "${zone}" in "${text}" is ambiguous; use an offset or a zone name, ${EXAMPLES}`);
}
