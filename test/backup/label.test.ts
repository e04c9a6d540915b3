import fc from "fast-check";
import { expect, test } from "vitest";
import { parseLabel, parseWallTime } from "../../src/backup/label.ts";
import { formatLsn } from "../../src/core/lsn.ts";
import { MalformedData } from "../../src/formats/malformed.ts";
import { certainlyAfter, endOf, offsetByAnchor, offsetByName } from "../../src/sources/basebackup/label-time.ts";

const wallClock = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 19).replace("T", " ");
const segmentOn = (timeline) => `${timeline.toString(16).toUpperCase().padStart(8, "0")}0000000000000002`;

function labelOf({ lsn, timeline, seconds, name }) {
  return `START WAL LOCATION: ${formatLsn(lsn)} (file ${segmentOn(timeline)})
CHECKPOINT LOCATION: ${formatLsn(lsn)}
BACKUP METHOD: streamed
BACKUP FROM: primary
START TIME: ${wallClock(seconds)} CST
LABEL: ${name}
START TIMELINE: ${timeline}
`;
}

const instant = fc.integer({ min: 1e9, max: 4e9 });
const facts = fc.record({
  lsn: fc.bigInt({ min: 0n, max: 2n ** 64n - 1n }),
  timeline: fc.integer({ min: 1, max: 2 ** 32 - 1 }),
  seconds: instant,
  name: fc.oneof(fc.string(), fc.constant("nightly\nSTART TIME: 1999-01-01 00:00:00 UTC\nSTART TIMELINE: 0")),
});

test("reads back what PostgreSQL writes, whatever the user called the backup", () => {
  const property = fc.property(facts, (written) => {
    const { lsn, timeline, seconds } = written;
    expect(parseLabel(labelOf(written))).toMatchObject({
      startLsn: lsn,
      timeline,
      startTime: { seconds },
      parent: null,
    });
  });
  fc.assert(property, { seed: 1 });
});

test("either reads a mangled label or calls it malformed", () => {
  const property = fc.property(
    facts,
    fc.nat(260),
    fc.nat(30),
    fc.string({ unit: "binary" }),
    (written, at, cut, noise) => {
      const text = labelOf(written);
      try {
        const { startTime, timeline } = parseLabel(text.slice(0, at) + noise + text.slice(at + cut));
        return Number.isInteger(startTime.seconds) && Number.isInteger(timeline);
      } catch (error) {
        return error instanceof MalformedData;
      }
    },
  );
  fc.assert(property, { seed: 2, numRuns: 2000 });
});

test("places a label exactly by a prompt anchor, and never too early by a late one", () => {
  const property = fc.property(instant, fc.integer({ min: -48, max: 56 }), fc.nat(7200), (start, quarters, delay) => {
    const time = parseWallTime(`${wallClock(start + quarters * 900)} CST`);
    const placed = certainlyAfter(time, offsetByAnchor(time, start + delay));
    return delay < 800 ? placed === (start + 1) * 1e6 : placed > start * 1e6;
  });
  fc.assert(property, { seed: 3, numRuns: 1000 });
});

test("trusts only the abbreviations that are an offset in themselves", () => {
  const offsets = ["UTC", "+03", "-0930", "CST", "IST"].map((zone) => offsetByName({ seconds: 0, zone }));
  expect(offsets).toEqual([0, 10_800, -34_200, null, null]);
});

test("does not guess the end of a backup that spans a clock change", () => {
  expect(endOf(parseWallTime("2026-10-25 02:10:00 CEST"), parseWallTime("2026-10-25 02:20:00 CET"), 7200)).toBeNull();
});
