import { expect } from "vitest";
import { loadDrill } from "../../../src/drill/file/load.ts";
import { beliefFirst, compareReports } from "../../../src/report/compare/comparison.ts";
import { describeComparison } from "../../../src/report/compare/describe.ts";
import { toMarkdown } from "../../../src/report/markdown.ts";
import { startRun } from "../../../src/result/start-run.ts";
import { reckon } from "../../../src/tasks/tabletop/tabletop.ts";
import { test } from "../../support/lab.ts";
import { assuming, declared, MINUTE, measured, sampleReport } from "../sample.ts";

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
    unestimated: "measured",
    "phase-fetch": "confirmed",
    size: "confirmed",
    "wal-complete": "confirmed",
    "data-valid": "confirmed",
    "phase-detect": "untested",
    "people-ready": "untested",
    machine: "untested",
  });
});

test("a tabletop that gives no figure has none refuted, however the real run went", async ({ lab }) => {
  const run = startRun("paper", lab.root, new AbortController().signal);
  const paper = await reckon(run, await loadDrill(await lab.drill({ objectives: { rto: "1s", rpo: "1s" } })));
  const found = outcomes(compareReports(paper, sampleReport()));
  expect(found).toMatchObject({ unestimated: "measured", "data-loss": "measured" });
  expect(Object.values(found)).not.toContain("refuted");
});

test("a size is refuted if somebody gave it, and not if the listing did", async ({ lab }) => {
  const [paper, real] = [await onPaper(lab, { ...BELIEVED, size: "1 GB" }), sampleReport()];
  expect(outcomes(compareReports(paper, real)).size).toBe("refuted");
  expect(outcomes(compareReports({ ...paper, source: real.source }, real)).size).toBe("measured");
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

const printed = (a, b) => toMarkdown(describeComparison(compareReports(a, b), a, b));
const recovering = (facts, rest) => sampleReport({ recovery: { ...sampleReport().recovery, ...facts }, ...rest });
const projecting = (worst, atSize = null) => ({ projection: { basis: "projected", worst, atSize, changes: [] } });
const HUGE = { phases: { provision: "10m", fetch: "1h", replay: "1h" }, size: "2 TB", throughput: "1 GB/s" };

test("a much smaller run leads with the sizes, meets no objective and confirms nothing", async ({ lab }) => {
  const [paper, real] = [await onPaper(lab, HUGE), recovering({ baseBytes: 12e6 })];
  const text = printed(paper, real);
  expect(text).toContain("**Not comparable.** The tabletop is for a backup of 2 TB, but the real run read 12 MB.");
  expect(text).toContain("tabletop.size: 2 TB");
  expect(text).not.toMatch(/No phase overran|objective \w+ met|confirmed/);
  expect(Object.values(ratios(compareReports(paper, real))).filter(Boolean)).toEqual([]);
});

test("a projection stands in for a smaller run only if it is for the tabletop's size", async ({ lab }) => {
  const paper = await onPaper(lab, HUGE);
  const at = (baseBytes) => ({ baseBytes, walBytes: 9e9, ms: 360 * MINUTE, lowMs: 300 * MINUTE, highMs: 420 * MINUTE });
  const [fitting, other] = [2e12, 3e11].map((size) => sampleReport(projecting(at(24e9), at(size))));
  expect(printed(paper, fitting)).toMatch(/Not comparable.* 2 TB .*5h to 7h \(projected\), over the objective/);
  expect(compareReports(paper, other).projected).toBeNull();
});

test("a sandbox does not confirm provisioning, nor an objective that the believed provisioning would break", async ({
  lab,
}) => {
  const [slow, quick] = [
    await onPaper(lab, { phases: { provision: "1h" } }),
    await onPaper(lab, { phases: { provision: "2m" } }),
  ];
  const comparison = compareReports(slow, sampleReport());
  expect([outcomes(comparison)["phase-provision"], ratios(comparison).provision]).toEqual(["untested", null]);
  expect(comparison.objective.status).toBe("untested");
  expect(compareReports(quick, sampleReport()).objective.status).toBe("met");
});

test.for([
  ["into memory", "load", () => sampleReport({ assumptions: assuming("scratch-in-memory") })],
  ["from the page cache", "fetch", () => recovering({ pageCache: "warm" })],
  ["with little WAL", "replay", () => sampleReport({ assumptions: assuming("worst-unprojected") })],
  ["for a bisect", "replay", () => sampleReport({ kind: "bisect" })],
])("a restore %s does not confirm the %s phase", async ([, phase, real], { lab }) => {
  const paper = await onPaper(lab, { phases: { [phase]: "1h" } });
  expect(outcomes(compareReports(paper, sampleReport()))[`phase-${phase}`]).toBe("confirmed");
  expect(outcomes(compareReports(paper, real()))[`phase-${phase}`]).toBe("untested");
  expect(printed(paper, real())).not.toContain("No phase overran");
});

test("a phase that overran on a smaller backup is refuted all the same", async ({ lab }) => {
  const paper = await onPaper(lab, { ...HUGE, phases: { replay: "1m" } });
  expect(outcomes(compareReports(paper, sampleReport()))["phase-replay"]).toBe("refuted");
  expect(printed(paper, sampleReport())).toContain("Even so, the replay phase overran most");
});

test("two runs of different clusters say so first, and lift nothing", () => {
  const [first, second] = [recovering({ systemId: "1" }), recovering({ systemId: "2" }, { assumptions: [] })];
  expect(printed(first, second)).toMatch(/\*\* They are of different clusters/);
  expect(outcomes(compareReports(first, second))).toEqual({ machine: "untested" });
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
