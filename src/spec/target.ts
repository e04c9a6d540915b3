import { UsageError } from "../core/errors.ts";
import { type Lsn, parseLsn } from "../core/lsn.ts";
import { type Micros, parseTime } from "../core/time.ts";
import { parseDuration } from "../core/units.ts";

export type Target = { requested: string } & (
  | { kind: "latest" | "immediate" | "worst" }
  | { kind: "random"; seed: number | null }
  | { kind: "ago"; ms: number }
  | { kind: "time"; time: Micros }
  | { kind: "lsn"; lsn: Lsn }
  | { kind: "xid"; xid: number; inclusive: boolean }
  | { kind: "name"; name: string }
);

const FORMS = 'latest, immediate, random, worst, "2h ago", a time with a zone, lsn:…, xid:…, before-xid:… or name:…';

export function parseTarget(written: string): Target {
  const requested = written.trim();
  const word = requested.toLowerCase();
  if (word === "latest" || word === "immediate" || word === "worst") return { requested, kind: word };
  if (word === "random") return { requested, kind: "random", seed: null };
  if (word.endsWith(" ago")) return { requested, kind: "ago", ms: parseDuration(requested.slice(0, -4)) };
  if (/^\d+[-/.:]\d/.test(word)) return { requested, kind: "time", time: parseTime(requested) };

  const colon = word.indexOf(":");
  const value = requested.slice(colon + 1).trim();
  switch (word.slice(0, colon + 1)) {
    case "lsn:": {
      const lsn = parseLsn(value);
      if (lsn === null) throw new UsageError(`"${value}" is not an LSN; write it like lsn:0/3000060`);
      return { requested, kind: "lsn", lsn };
    }
    case "xid:":
      return { requested, kind: "xid", xid: parseXid(value), inclusive: true };
    case "before-xid:":
      return { requested, kind: "xid", xid: parseXid(value), inclusive: false };
    case "random:":
      if (!/^\d{1,15}$/.test(value)) throw new UsageError(`"${value}" is not a seed; write it like random:42`);
      return { requested, kind: "random", seed: Number(value) };
    case "name:":
      if (value === "" || Buffer.byteLength(value) > 63)
        throw new UsageError("a restore point's name has 1 to 63 bytes");
      return { requested, kind: "name", name: value };
    default:
      throw new UsageError(`"${written}" is not a target; use ${FORMS}`);
  }
}

/** `txid_current()` adds an epoch above the 32 bits that the WAL records. */
export function parseXid(text: string): number {
  const xid = /^\d{1,20}$/.test(text) ? Number(BigInt(text) & 0xffffffffn) : 0;
  if (xid < 3) throw new UsageError(`"${text}" is not a transaction id`);
  return xid;
}
