import { Temporal } from "temporal-polyfill";
import type { Dump } from "../../backup/dump/dump.ts";
import { type Micros, ONE_SECOND } from "../../core/time.ts";
import { compressionOf } from "../../formats/compression/detect.ts";
import { MalformedData } from "../../formats/malformed.ts";
import type { DumpHead } from "./identify.ts";

export const GZIP_HEADER_BYTES = 10;

const HOUR = 3600 * ONE_SECOND;
const ZONE_STEP = HOUR / 4;
const WIDEST_ZONE_GAP = 26 * HOUR;
const CLOCK_SLACK = 60 * ONE_SECOND;
/** Tools that pack reproducibly give each file a fixed time before this. */
const EARLIEST_TRUE_TIME = Date.UTC(2010, 0) * 1000;
const DATE_IN_NAME = /(?<!\d)(20\d\d)[-_./]?(0[1-9]|1[0-2])[-_./]?(0[1-9]|[12]\d|3[01])/g;

/** `order` sorts dumps of one maker, whatever zone that was in and whenever they were copied. */
export interface DumpDate extends Pick<Dump, "takenAt" | "datedBy"> {
  order: Micros;
}

/** Never later than the evidence allows, since the RPO is the dump's age. */
export function dateOf(label: string, head: DumpHead | null, modifiedAt: Micros, timezone?: string): DumpDate {
  const packedAt = [head?.writtenAt, head?.compressedAt].map((seconds = 0) => seconds * ONE_SECOND);
  const storedAt = Math.min(modifiedAt, ...packedAt.filter((time) => time > EARLIEST_TRUE_TIME));
  if (head?.startedAt) {
    const order = instantOf(head.startedAt.fields, head.startedAt.zone ?? timezone);
    // It cannot have begun after it was stored, so its maker's zone is further east.
    const lead = order - storedAt - CLOCK_SLACK;
    const shift = lead > 0 && lead < WIDEST_ZONE_GAP ? Math.ceil(lead / ZONE_STEP) * ZONE_STEP : 0;
    return { takenAt: order - shift, datedBy: "itself", order };
  }
  // A copy gets a new time. The day in its name had ended everywhere 36 hours after it began in UTC.
  const [, year, month, day] = [...label.matchAll(DATE_IN_NAME)].at(-1) ?? [];
  const dayEnd = Date.UTC(Number(year), Number(month) - 1, Number(day)) * 1000 + 36 * HOUR;
  if (dayEnd < storedAt) return { takenAt: dayEnd, datedBy: "its name", order: dayEnd };
  return { takenAt: storedAt, datedBy: "its file", order: storedAt };
}

export function gzipTimeOf(stored: Buffer): number | undefined {
  return stored.length >= GZIP_HEADER_BYTES && compressionOf(stored) === "gzip" ? stored.readUInt32LE(4) : undefined;
}

function instantOf([year = 0, month = 0, day = 0, hour, minute, second]: number[], zone?: string): Micros {
  const timeZone = zone === "GMT" ? "UTC" : (zone ?? Temporal.Now.timeZoneId());
  try {
    const fields = { year, month, day, hour, minute, second, timeZone };
    return Temporal.ZonedDateTime.from(fields, { disambiguation: "earlier" }).epochMilliseconds * 1000;
  } catch (error) {
    throw error instanceof RangeError ? new MalformedData("the time in its header is not a time") : error;
  }
}
