import fc from "fast-check";
import { expect, test } from "vitest";
import { UsageError } from "../../src/core/errors.ts";
import { formatLsn } from "../../src/core/lsn.ts";
import { formatTime } from "../../src/core/time.ts";
import { parseTarget } from "../../src/spec/target.ts";

test.for([
  "2027-01-02 14:09+03",
  "2027-01-02T11:09:00Z",
  "2027-01-02t11:09:00.000z",
  "2027-01-02 14:09 Europe/Moscow",
  "2027-01-02 14:09 europe/moscow",
  "2027/1/2 11:09 UTC",
  "2027-01-02 16:39:00 +0530",
  "2027-01-02 6:09-05:00",
])("%s is the same instant", (text) => {
  expect(parseTarget(text).time).toBe(Date.UTC(2027, 0, 2, 11, 9) * 1000);
});

test.for([
  ["2027-01-02 14:09", "without a time zone"],
  ["2027-01-02", "time zone"],
  ["2027-01-02 14:09 CST", "ambiguous"],
  ["2026-11-01 01:30 America/New_York", "repeats"],
  ["2027-02-30 10:00Z", "does not exist"],
  ["01/02/2027 14:09Z", "year first"],
  ["lsn:3000060", "not an LSN"],
  ["xid:abc", "not a transaction id"],
  ["yesterday", "not a target"],
])("%s is refused with its cause", ([text, cause]) => {
  expect(() => parseTarget(text)).toThrow(cause);
});

test("a transaction id loses its epoch, and a restore point keeps its case", () => {
  expect(parseTarget(`Before-XID:${2 ** 32 + 741}`)).toMatchObject({ kind: "xid", xid: 741, inclusive: false });
  expect(parseTarget("name:Pre: deploy").name).toBe("Pre: deploy");
});

test("every time and position that we print can be given back", () => {
  const property = fc.property(fc.integer({ min: 0, max: 4e15 }), fc.bigInt(0n, 2n ** 64n - 1n), (time, lsn) => {
    expect(parseTarget(formatTime(time)).time).toBe(time);
    expect(parseTarget(`lsn:${formatLsn(lsn)}`).lsn).toBe(lsn);
  });
  fc.assert(property, { seed: 1 });
});

test("any text gives a target or a usage error", () => {
  const pieces = fc.constantFrom(
    "2027-01-02",
    " ",
    "14:09",
    ":61",
    "+",
    "99",
    "Z",
    "ago",
    "h",
    "lsn:",
    "xid:",
    "/",
    "a",
  );
  const property = fc.property(
    fc.oneof(
      fc.string(),
      fc.array(pieces).map((parts) => parts.join("")),
    ),
    (text) => {
      try {
        return typeof parseTarget(text).kind === "string";
      } catch (error) {
        return error instanceof UsageError;
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 3000 });
});
