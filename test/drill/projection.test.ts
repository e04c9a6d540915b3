import fc from "fast-check";
import { expect, test } from "vitest";
import { project } from "../../src/drill/projection/project.ts";

const GB = 1e9;
const WORK = {
  ...{ baseBytes: GB, restoredBytes: 4 * GB, walBytes: GB, otherMs: 60_000 },
  ...{ fetchMs: 8000, dataMs: 4000, integrityMs: 3000, replayMs: 5000, waitingMs: 100 },
};

const projected = ({ work = {}, walBytes = GB, writtenInMs = 3_600_000, ...rest } = {}) =>
  project({
    work: { ...WORK, ...work },
    extent: { worst: { baseScale: 1, walBytes }, writtenInMs },
    ...{ phases: [], size: undefined, memoryBytes: 1000 * GB, ...rest },
  });
const idsOf = ({ assumptions }) => assumptions.map(({ id }) => id);

test("the worst point scales replay alone, and production's size scales all that the machine does", () => {
  const { projection } = projected({ walBytes: 10 * GB, size: 5 * GB });
  expect(projection.basis).toBe("projected");
  expect(projection.worst).toMatchObject({ walBytes: 10 * GB, ms: 60_000 + 12_000 + 50_000 });
  expect(projection.atSize).toMatchObject({ baseBytes: 5 * GB, ms: 60_000 + 5 * (12_000 + 50_000) });
  expect(projection.changes[0]).toEqual({ savesMs: 125_000, text: expect.stringMatching(/^Back up twice as often/) });
});

test("data that would outgrow the buffers, or the memory, slows replay and doubles the high end", () => {
  const atSize = (memoryBytes) => projected({ size: 5 * GB, memoryBytes }).projection.atSize;
  const roomy = atSize(1000 * GB);
  for (const { lowMs, ms, highMs } of [atSize(24 * GB), atSize(8 * GB)]) {
    expect([lowMs, ms - roomy.ms]).toEqual([roomy.lowMs, Math.round(5 * 5000 * (Math.SQRT2 - 1))]);
    expect((highMs - 60_000) / (roomy.highMs - 60_000)).toBeCloseTo(2);
  }
});

test("a run that was too small gives no number, and says what to do", () => {
  const tiny = projected({ work: { restoredBytes: 30e6, baseBytes: 4e6, walBytes: 1e6 }, walBytes: 1e6, size: 2e12 });
  expect([tiny.projection, idsOf(tiny)]).toEqual([null, ["size-unprojected"]]);
  for (const walBytes of [0, 20e6]) {
    const justBackedUp = projected({ work: { walBytes }, walBytes: 40 * GB });
    expect([justBackedUp.projection, idsOf(justBackedUp)]).toEqual([null, ["worst-unprojected"]]);
  }
});

test("the start-up that is most of a short replay is not multiplied", () => {
  const { projection } = projected({ work: { walBytes: 1000, replayMs: 300 }, walBytes: 100e6 });
  expect(projection.worst).toMatchObject({ walBytes: 100e6, ms: 72_300 });
});

test("it warns when production writes WAL nearly as fast as it replays", () => {
  expect(idsOf(projected({ writtenInMs: 6000 }))).toEqual(["replay-barely-keeps-up"]);
  expect(idsOf(projected())).toEqual([]);
});

test("a range holds its likeliest value, never undercuts the run, and widens with the distance", () => {
  const times = fc.double({ min: 1.01, max: 1e4, noNaN: true });
  const property = fc.property(times, times, fc.integer({ min: 1, max: 100 }), (wal, size, memory) => {
    const { worst, atSize, changes } = projected({
      walBytes: wal * GB,
      size: size * GB,
      memoryBytes: memory * GB,
    }).projection;
    for (const { lowMs, ms, highMs } of [worst, atSize]) expect(lowMs < ms && ms < highMs && ms >= 77_000).toBe(true);
    expect(atSize.highMs - atSize.lowMs).toBeGreaterThan(worst.highMs - worst.lowMs);
    expect(changes.length).toBeLessThanOrEqual(3);
  });
  fc.assert(property, { seed: 17 });
});

test("a recovery without WAL is projected without any", () => {
  const { worst, atSize } = projected({ work: { walBytes: 0, replayMs: 0 }, walBytes: 0, size: 2e12 }).projection;
  expect([worst.walBytes, atSize.walBytes]).toEqual([0, 0]);
});

test("no change rests on the rate of a phase that was mostly start-up", () => {
  const textsOf = (input) => projected(input).projection.changes.map(({ text }) => text.split(" ")[0]);
  const littleWal = { work: { walBytes: 1000, replayMs: 3000, waitingMs: 2000, otherMs: 0 }, walBytes: 1000 };
  expect(textsOf(littleWal)).toEqual(["Fetch", "Recover"]);
  expect(textsOf({ work: { restoredBytes: 30e6, baseBytes: 4e6, otherMs: 0 } })).toEqual(["Back"]);
});

test("a small early backup neither makes the worst point quicker than the run nor multiplies its WAL", () => {
  const extent = { worst: { baseScale: 0.01, walBytes: 2 * GB }, writtenInMs: null };
  const { worst, atSize } = projected({ extent, size: 2 * GB }).projection;
  expect(worst).toMatchObject({ baseBytes: GB, walBytes: GB, ms: 77_000 });
  expect(atSize).toMatchObject({ baseBytes: 2 * GB, walBytes: 2 * GB });
  expect(projected({ extent, size: GB }).projection.atSize).toBeNull();
});
