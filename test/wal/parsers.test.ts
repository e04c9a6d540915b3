import fc from "fast-check";
import { expect, test } from "vitest";
import { formatLsn } from "../../src/core/lsn.ts";
import { parseHistory, timelineAt } from "../../src/wal/history.ts";
import { Geometry, sizesThatFit } from "../../src/wal/names.ts";
import { parseSegmentHeader } from "../../src/wal/page.ts";
import { Route, WalIndex } from "../../src/wal/route.ts";

const HISTORY = "1\t0/3000158\tno recovery target specified\n\n10\t1/A0000000\tbefore 2027-01-02 11:09:00+00\n";

test("a history file gives each timeline and where it takes over", () => {
  const lineage = parseHistory(11, HISTORY);
  expect(lineage.map(({ timeline, begins }) => `${timeline} ${formatLsn(begins)}`)).toEqual([
    "1 0/0",
    "10 0/3000158",
    "11 1/A0000000",
  ]);
  expect([0x3000157n, 0x3000158n].map((lsn) => timelineAt(lineage, lsn))).toEqual([1, 10]);
});

test.for(["", "1\t0/30001", "1\tnonsense\twhy\n", "11\t0/1\twhy\n"])("a history file holding %j is damaged", (text) => {
  expect(() => parseHistory(11, text)).toThrow("0000000B.history is damaged");
});

test("a history file with any byte changed parses to rising timelines or is called damaged", () => {
  const property = fc.property(fc.nat(HISTORY.length - 1), fc.nat(255), (at, byte) => {
    try {
      const lineage = parseHistory(11, HISTORY.slice(0, at) + String.fromCharCode(byte) + HISTORY.slice(at + 1));
      return lineage.every(({ timeline }, n) => timeline > (lineage[n - 1]?.timeline ?? 0));
    } catch (error) {
      return error.code === "wal-corrupt";
    }
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("names and numbers of segments agree for every segment size", () => {
  const property = fc.property(fc.integer({ min: 20, max: 30 }), fc.bigInt(0n, 2n ** 64n - 1n), (power, lsn) => {
    const geometry = new Geometry(2 ** power);
    const name = geometry.name(26, geometry.segmentAt(lsn));
    expect(name).toMatch(/^0000001A[0-9A-F]{16}$/);
    expect(geometry.startOf(geometry.numberOf(name)) + BigInt(geometry.offsetAt(lsn))).toBe(lsn);
    expect(sizesThatFit(lsn, name)).toContain(2 ** power);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("random bytes are not taken for a segment's header", () => {
  fc.assert(
    fc.property(
      fc.uint8Array({ maxLength: 64, size: "max" }),
      (bytes) => parseSegmentHeader(Buffer.from(bytes)) === null,
    ),
    { seed: 1, numRuns: 3000 },
  );
});

test("a route crosses the 4 GB boundary, and never takes the parent's copy of the segment where a timeline begins", () => {
  const names = [
    "0000000100000000000000FF",
    "000000010000000100000000",
    "000000010000000100000001",
    "000000020000000100000002.partial",
  ];
  const route = new Route(new WalIndex(new Set(names), new Geometry(2 ** 24)), parseHistory(2, "1\t1/1000100\twhy\n"));
  expect([...route.files(0xff, route.last)].map(({ name }) => name)).toEqual(names.slice(0, 2));
  expect(route.nameAt(route.firstAbsent(0xff))).toBe("000000020000000100000001");
});
