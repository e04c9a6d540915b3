import { UsageError } from "../../core/errors.ts";
import { parseTime } from "../../core/time.ts";

/** In milliseconds, both ends included. An end that was not given is infinite. */
export interface Period {
  from: number;
  to: number;
}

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
  try {
    return parseTime(written, timeOfDay) / 1000;
  } catch (error) {
    throw error instanceof UsageError ? new UsageError(`${flag}: ${error.message}`) : error;
  }
}

export function formatEnd(ms: number): string | null {
  return Number.isFinite(ms) ? new Date(ms).toISOString() : null;
}
