import { UsageError } from "../../core/errors.ts";
import { parseTime } from "../../core/time.ts";

/** In milliseconds, both ends included. An end that was not given is infinite. */
export interface Period {
  from: number;
  to: number;
}

const DATE = /^\d{4}[-/.]\d{1,2}[-/.]\d{1,2}$/;

/** A bare date is a whole day in UTC, so `--to 2027-03-31` takes in that day's runs. */
export function parsePeriod(from: string | undefined, to: string | undefined): Period {
  const period = {
    from: from === undefined ? Number.NEGATIVE_INFINITY : parseEnd("--from", from, "00:00"),
    to: to === undefined ? Number.POSITIVE_INFINITY : parseEnd("--to", to, "23:59:59.999"),
  };
  if (period.from > period.to) throw new UsageError(`--from ${from} is after --to ${to}`);
  return period;
}

function parseEnd(flag: string, written: string, timeOfDay: string): number {
  const text = written.trim();
  const isDate = DATE.test(text);
  try {
    return parseTime(isDate ? `${text} ${timeOfDay}Z` : text) / 1000;
  } catch (error) {
    if (!isDate && /\d:\d/.test(text) && error instanceof UsageError) throw new UsageError(`${flag}: ${error.message}`);
    throw new UsageError(`${flag}: "${written}" is not a date; write the year first, like 2027-03-31`);
  }
}

export function formatEnd(ms: number): string | null {
  return Number.isFinite(ms) ? new Date(ms).toISOString() : null;
}
