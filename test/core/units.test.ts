import fc from "fast-check";
import { expect, test } from "vitest";
import { UsageError } from "../../src/core/errors.ts";
import { parseDuration, parseRate, parseSize, parseThroughput } from "../../src/core/units.ts";

test.for([
  [parseDuration, "1h 30m", 5_400_000],
  [parseDuration, "2 Days", 172_800_000],
  [parseDuration, "1.5s", 1500],
  [parseSize, "300 GB", 300e9],
  [parseSize, "1GiB", 2 ** 30],
  [parseSize, "20 mb", 20e6],
  [parseThroughput, "100 MB/s", 100e6],
  [parseThroughput, "1 Gbit/s", 125e6],
  [parseRate, "3000 / min", 50],
])("reads %$: units as people write them", ([parse, text, value]) => {
  expect(parse(text)).toBe(value);
});

test.for([
  [parseDuration, "1h banana"],
  [parseDuration, "15"],
  [parseDuration, "-5m"],
  [parseSize, "300"],
  [parseSize, "1,5 GB"],
  [parseThroughput, "100 Mb/s"],
  [parseThroughput, "0 MB/s"],
  [parseRate, "5/fortnight"],
])("refuses %$: what is incomplete or could mean two things", ([parse, text]) => {
  expect(() => parse(text)).toThrow(UsageError);
});

test("any text gives a finite amount or a usage error", () => {
  const pieces = fc.constantFrom("1", "0", ".", " ", "h", "m", "s", "G", "i", "B", "/", "-", "e", "9".repeat(20));
  const texts = fc.oneof(
    fc.string(),
    fc.array(pieces).map((parts) => parts.join("")),
  );
  const property = fc.property(
    texts,
    fc.constantFrom(parseDuration, parseSize, parseThroughput, parseRate),
    (text, parse) => {
      try {
        return parse(text) >= 0 && Number.isFinite(parse(text));
      } catch (error) {
        return error instanceof UsageError;
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 3000 });
});
