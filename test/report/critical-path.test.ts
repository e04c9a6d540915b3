import fc from "fast-check";
import { expect, test } from "vitest";
import { criticalPath, criticalSpans } from "../../src/report/critical-path.ts";
import { MINUTE, measured, sampleReport } from "./sample.ts";

const minutes = (report) => criticalPath(report).map(({ name, basis, ms }) => `${name} ${basis} ${ms / MINUTE}`);

test("a phase that ran in another's shadow adds nothing to the critical path", () => {
  expect(minutes(sampleReport())).toEqual([
    "detect declared 5",
    "fetch measured 4",
    "replay measured 5",
    "verify measured 1",
    "cutover declared 2",
  ]);
});

test("wall-clock time that no phase covers is shown, so that the parts add up to the total", () => {
  expect(minutes(sampleReport({ measuredMs: 11 * MINUTE })).slice(-2)).toEqual([
    "between phases measured 1",
    "cutover declared 2",
  ]);
});

test("a phase timed by a person counts whole, outside the machine's clock", () => {
  expect(minutes(sampleReport({ phases: [measured("cutover", 10 * MINUTE, 3 * MINUTE)] })).at(-1)).toBe(
    "cutover measured 3",
  );
});

test("however phases overlap, each busy moment belongs to exactly one that was running", () => {
  const span = fc.tuple(fc.nat(30), fc.nat(30)).map(([fromMs, length]) => ({ fromMs, toMs: fromMs + length }));
  const property = fc.property(fc.array(span, { maxLength: 5 }), (list) => {
    const spans = new Map(list.entries());
    const at = (map, ms) => [...map].filter(([, { fromMs, toMs }]) => fromMs <= ms && ms < toMs).map(([name]) => name);
    for (let ms = 0; ms < 60; ms++) {
      const [running, owners] = [at(spans, ms), at(criticalSpans(spans), ms)];
      expect(owners.length).toBe(Math.min(1, running.length));
      expect(running).toEqual(expect.arrayContaining(owners));
    }
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});
