import { UsageError } from "../../core/errors.ts";
import { parseDuration } from "../../core/units.ts";
import { shortDigest } from "../../result/files.ts";

/** What cron and systemd can both express exactly. */
export interface Cadence {
  minute: number;
  hours: number[];
  sundays: boolean;
}

const HOUR_MS = 3_600_000;
const WORDS: Record<string, string> = { hourly: "1h", hour: "1h", daily: "1d", day: "1d", weekly: "1w", week: "1w" };
const CLOCK = /^([01]?\d|2[0-3])[:.]([0-5]\d)$/;

/** Without `at`, the name picks a time at night, so that a fleet does not read its repositories all at once. */
export function cadenceOf(name: string, every: string, at: string | undefined): Cadence {
  const step = hoursOf(every);
  const slot = Number.parseInt(shortDigest(name), 16) % 180;
  const [hour, minute] = at === undefined ? [3 + Math.floor(slot / 60), slot % 60] : clockOf(at);
  const hours = Array.from({ length: Math.ceil(24 / step) }, (_, n) => (hour % step) + n * step);
  return { minute, hours, sundays: step > 24 };
}

export function cronExpression({ minute, hours, sundays }: Cadence): string {
  return `${minute} ${hours.length === 24 ? "*" : hours.join(",")} * * ${sundays ? 0 : "*"}`;
}

export function calendarEvent({ minute, hours, sundays }: Cadence): string {
  const padded = (n: number): string => String(n).padStart(2, "0");
  return `${sundays ? "Sun " : ""}*-*-* ${hours.length === 24 ? "*" : hours.map(padded).join(",")}:${padded(minute)}:00 UTC`;
}

function hoursOf(every: string): number {
  const word = every.trim().toLowerCase();
  const written = Object.hasOwn(WORDS, word) ? WORDS[word] : /^\d/.test(word) && word;
  const hours = written ? parseDuration(written) / HOUR_MS : 0;
  if (hours === 168 || (Number.isInteger(hours) && 24 % hours === 0)) return hours;
  throw new UsageError(`--every takes 1h, 2h, 3h, 4h, 6h, 8h, 12h, 1d or 1w, not "${every}"`);
}

function clockOf(at: string): [number, number] {
  const match = CLOCK.exec(at.trim());
  if (!match) throw new UsageError(`--at takes a time on the 24-hour clock, like 03:30, not "${at}"`);
  return [Number(match[1]), Number(match[2])];
}
