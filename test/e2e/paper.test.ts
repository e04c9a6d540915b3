import { readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Lab } from "../support/lab.ts";

const MINUTE = 60_000;
const NO_REPOSITORY = { type: "basebackup", backups: "./nowhere" };
let lab: Lab;

beforeAll(async () => {
  lab = await Lab.create();
  await lab.club();
});
afterAll(() => lab.close());

const tabletop = async (keys) => lab.call(["tabletop", await lab.drill(keys)]);
const readJson = async (...parts) => JSON.parse(await readFile(join(...parts), "utf8"));
const bases = ({ phases }) => phases.map(({ basis }) => basis);

describe("tabletop", () => {
  test("does the arithmetic without touching the repository, and measures nothing", async () => {
    const believed = { phases: { detect: "1m", fetch: "3m" }, size: "300 GB", throughput: "100 MB/s" };
    const { exitCode, report, stdout } = await tabletop({
      source: NO_REPOSITORY,
      objectives: { rto: "10m" },
      tabletop: believed,
    });
    expect(exitCode).toBe(3);
    expect(report.rto).toMatchObject({
      measuredMs: null,
      writableMs: null,
      lowerBoundMs: 50 * MINUTE,
      totalMs: 51 * MINUTE,
    });
    expect(bases(report)).not.toContain("measured");
    expect(stdout).toContain("To read it within 10m would take 500 MB/s");
  });

  test("daily backups with no WAL miss a five-minute RPO, and an RTO with no figures is untested", async () => {
    const { exitCode, report } = await tabletop({
      source: NO_REPOSITORY,
      objectives: { rto: "1h", rpo: "5m" },
      tabletop: { backupEvery: "1d" },
    });
    expect(exitCode).toBe(3);
    expect(report.rpo).toMatchObject({ ms: 1440 * MINUTE, basis: "declared", objective: { status: "missed" } });
    expect(report.rto).toMatchObject({ totalMs: null, objective: { status: "untested" } });
  });

  test("claims no total when the size that it needs cannot be read", async () => {
    const { exitCode, report } = await tabletop({
      source: NO_REPOSITORY,
      tabletop: { phases: { detect: "1m" }, throughput: "1 MB/s" },
    });
    expect([exitCode, report.failure.code, report.rto.totalMs]).toEqual([4, "source-unavailable", null]);
  });

  test("refuses a runbook that is not there", async () => {
    const { exitCode, stderr, report } = await tabletop({ runbook: "absent.md" });
    expect([exitCode, report]).toEqual([2, undefined]);
    expect(stderr).toContain("absent.md");
  });
});

test("a tabletop sized from the catalogue is compared with a real drill, which then feeds a postmortem", async () => {
  const keys = { tabletop: { phases: { detect: "5m", replay: "1ms" }, throughput: "1 MB/s" } };
  const [paper, real] = [await tabletop(keys), await lab.run(keys)];
  expect(paper.report.rto.lowerBoundMs / (real.report.recovery.baseBytes / 1000)).toBeCloseTo(1, 0);
  expect(real.stderr).toMatch(/^fetch took .* at .*\/s$/m);
  expect(real.printed).not.toContain("\u001b");

  const compared = await lab.call(["compare", join(real.out, "report.json"), paper.out]);
  expect(compared.stdout).toMatch(/^ {2}replay +1ms .*× +overran most$/m);
  expect(await readdir(compared.out)).toEqual(["compare.html", "compare.json", "compare.md"]);
  const { assumptions } = await readJson(compared.out, "compare.json");
  expect(Object.fromEntries(assumptions.map(({ id, status }) => [id, status]))).toMatchObject({
    size: "measured",
    "data-valid": "confirmed",
    "phase-replay": "refuted",
    "phase-detect": "untested",
  });

  await writeFile(lab.path("events.csv"), "time,type\n14:25,detected\n14:10,start\n");
  const written = await lab.call([
    "postmortem",
    real.out,
    "--events",
    "events.csv",
    "--date",
    "2020-01-02",
    "--zone",
    "+03",
  ]);
  expect(await readdir(written.out)).toEqual(["postmortem.html", "postmortem.json", "postmortem.md"]);
  const { detectMs, timeline } = await readJson(written.out, "postmortem.json");
  expect([detectMs, timeline[0].at]).toEqual([15 * MINUTE, "2020-01-02T11:10:00.000000Z"]);
  expect(timeline.at(-1).what).toContain("Backup monday was restored");
});
