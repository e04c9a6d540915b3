import { expect, test } from "vitest";
import { describeProgress } from "../../../src/cli/terminal/progress-line.ts";

const sample = (atMs, done, total) => ({ type: "progress", phase: "fetch", unit: "bytes", atMs, done, total });
const line = (last, nowMs) => describeProgress("fetch", { startedMs: 0, first: sample(0, 0, last.total), last }, nowMs);

test("the ETA follows from the rate so far", () => {
  expect(line(sample(12_000, 1.2e9, 3e9), 12_000)).toBe("fetch 12s, 40% (1.2 GB of 3 GB), 100 MB/s, ETA 18s");
});

test("a stall lengthens the ETA", () => {
  expect(line(sample(12_000, 1.2e9, 3e9), 24_000)).toContain("50 MB/s, ETA 36s");
});

test("no ETA is given without a total, or before the rate has settled", () => {
  expect(line(sample(12_000, 1.2e9, null), 12_000)).toBe("fetch 12s, 1.2 GB, 100 MB/s");
  expect(line(sample(100, 3e7, 3e9), 100)).toBe("fetch 0s, 1% (30 MB of 3 GB)");
});
