import { expect } from "vitest";
import { loadDrill } from "../../../src/drill/file/load.ts";
import { beliefFirst, compareReports } from "../../../src/report/compare/comparison.ts";
import { startRun } from "../../../src/result/start-run.ts";
import { reckon } from "../../../src/tasks/tabletop/tabletop.ts";
import { test } from "../../support/lab.ts";
import { declared, MINUTE, measured, sampleReport } from "../sample.ts";

const BELIEVED = { phases: { detect: "5m", fetch: "6m", replay: "1m" }, size: "30 GB", throughput: "200 MB/s" };

async function onPaper(lab, tabletop = BELIEVED) {
  const run = startRun("paper", lab.root, new AbortController().signal);
  return reckon(run, await loadDrill(await lab.drill({ tabletop })));
}

const outcomes = ({ assumptions }) => Object.fromEntries(assumptions.map(({ id, status }) => [id, status]));
const ratios = ({ phases }) => Object.fromEntries(phases.map(({ name, ratio }) => [name, ratio]));

test("a real run gives each believed phase a ratio, and names the one that blew the budget", async ({ lab }) => {
  const comparison = compareReports(await onPaper(lab), sampleReport({ rtoMs: 15 * MINUTE }));
  expect(ratios(comparison)).toMatchObject({ detect: null, fetch: 4 / 6, replay: 5, verify: null });
  expect(comparison.overrun).toEqual({ phase: "replay", byMs: 4 * MINUTE, blewBudget: true });
  expect(outcomes(comparison)).toMatchObject({
    "phase-replay": "refuted",
    throughput: "refuted",
    unestimated: "refuted",
    "phase-fetch": "confirmed",
    size: "confirmed",
    "wal-complete": "confirmed",
    "data-valid": "confirmed",
    "phase-detect": "untested",
    "people-ready": "untested",
    machine: "untested",
  });
});

test("the tabletop is the belief whichever report is named first", async ({ lab }) => {
  const [paper, real] = [await onPaper(lab), sampleReport()];
  expect(beliefFirst(real, paper)).toEqual([paper, real]);
});

test("a failed run refutes what its failure shows and confirms nothing that it did not reach", async ({ lab }) => {
  const failure = { code: "wal-gap", message: "A segment is absent.", hint: "" };
  const phases = [measured("replay", 4 * MINUTE, 1000, { complete: false }), declared("verify", null)];
  const real = sampleReport({ verdict: "failed", failure, phases, measuredMs: null, checks: [] });
  const comparison = compareReports(await onPaper(lab), real);
  expect(ratios(comparison).replay).toBeNull();
  expect(outcomes(comparison)).toMatchObject({
    "wal-complete": "refuted",
    "phase-replay": "untested",
    "data-valid": "untested",
  });
});

test("a small backup read from memory confirms neither the believed time nor the throughput", async ({ lab }) => {
  const paper = await onPaper(lab, { phases: { replay: "1h" }, size: "3 TB", throughput: "10 MB/s" });
  const real = sampleReport({ recovery: { ...sampleReport().recovery, pageCache: "warm" } });
  expect(outcomes(compareReports(paper, real))).toMatchObject({
    "phase-replay": "untested",
    throughput: "untested",
  });
});

test("a phase that grew in another's shadow is not blamed", () => {
  const later = sampleReport({ phases: [measured("provision", 0, 3 * MINUTE)] });
  const comparison = compareReports(sampleReport(), later);
  expect(ratios(comparison).provision).toBe(6);
  expect(comparison.overrun).toBeNull();
});

test("when the plan was too long to begin with, its longest part is blamed, not a small overrun", () => {
  const slow = { phases: [declared("decide", 60 * MINUTE)] };
  const later = sampleReport({
    phases: [...slow.phases, measured("verify", 9 * MINUTE, 2 * MINUTE)],
    measuredMs: 11 * MINUTE,
  });
  expect(compareReports(sampleReport(slow), later).overrun).toEqual({ phase: "decide", byMs: 0, blewBudget: true });
});

test("between two runs, an assumption that the second no longer needs is lifted", () => {
  expect(outcomes(compareReports(sampleReport(), sampleReport({ assumptions: [] })))).toEqual({ machine: "lifted" });
});
