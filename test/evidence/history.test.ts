import { existsSync } from "node:fs";
import { appendFile, cp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { describe, expect, vi } from "vitest";
import { statusOf } from "../../src/cli/terminal/observer.ts";
import { parsePeriod } from "../../src/evidence/history/period.ts";
import { verifyEvidence } from "../../src/evidence/seal/verify.ts";
import { FAILED, never, receiver, test } from "../support/desk.ts";
import { loopbackProxy } from "../support/http-proxy.ts";
import { useS3 } from "../support/s3.ts";

const QUARTER = ["--from", "2026-01-01", "--to", "2026-03-31"];
const historyOf = async (desk, ...args) => JSON.parse((await desk.cli(["history", "--json", ...args])).stdout);

describe("history", () => {
  test("says so when there is none yet, and refuses a place that does not exist", async ({ desk }) => {
    expect(await desk.cli(["history"])).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("No drill") });
    expect(await desk.cli(["history", "absent"])).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("absent"),
    });
  });

  test("counts each run once, passes over half-written ones and names damaged ones", async ({ desk }) => {
    await desk.record({ out: "out" });
    await desk.record({ outcomes: [{}, FAILED] });
    await desk.record({ outcomes: [{ kind: "tabletop" }] });
    await desk.record({ keys: { name: "<script>shop" } });
    const [{ folder: damaged }] = await desk.record();
    await cp(damaged, join(dirname(damaged), ".partial-killed"), { recursive: true });
    await writeFile(join(damaged, "report.json"), "{");

    const { drills, unreadable } = await historyOf(desk, desk.history, "out", "--out", "page");
    expect(drills).toMatchObject([{ drill: "<script>shop" }, { drill: "club", verdicts: { passed: 1, failed: 1 } }]);
    expect(unreadable).toEqual([expect.stringContaining(damaged)]);
    const page = await readFile(desk.path("page/history.html"), "utf8");
    expect(page).toContain("1 of 2 drills not proven");
    expect(page).not.toContain("<script");

    const { stdout } = await desk.cli(["history", "drill.yaml"]);
    expect(stdout).toMatch(/Last run +Failed: wal-gap/);
    expect(stdout).not.toContain("shop");
    expect(existsSync(/^Dashboard: (.*)/m.exec(stdout)[1])).toBe(true);
    expect((await desk.cli(["history", "--drill", "clubs"])).stderr).toContain(
      "there are runs of <script>shop and club",
    );
  });
});

describe("a bundle", () => {
  test("holds the period's runs, failed ones too, under one signature", async ({ desk }) => {
    const { pem, pub, publicKey } = await desk.keyPair("ours");
    const times = [
      "2025-12-31T23:59:59.999Z",
      "2026-01-01T00:00:00.000Z",
      "2026-03-31T23:59:59.999Z",
      "2026-04-01T00:00:00.000Z",
    ];
    for (const [n, startedAt] of times.entries()) {
      await desk.record({ keys: { signingKey: pem }, outcomes: [{ startedAt, ...(n === 2 && FAILED) }] });
    }
    expect((await desk.cli(["history", ...QUARTER, "--out", "q1", "--signing-key", pem])).exitCode).toBe(0);
    const { reports } = JSON.parse(await readFile(desk.path("q1/index.json")));
    expect(reports).toMatchObject([{ startedAt: times[1] }, { startedAt: times[2], verdict: "failed" }]);
    expect((await desk.cli(["verify", "q1", "--key", pub])).exitCode).toBe(0);
    await rm(desk.path("q1", reports[1].path), { recursive: true });
    expect((await verifyEvidence(desk.path("q1"), [publicKey], never)).intact).toBe(false);
  });

  test("has a dashboard that lists every report that did not pass", async ({ desk }) => {
    const adHoc = { rehearsal: { asWritten: false, targets: 1, expectEveryMs: 1 }, ...FAILED };
    await desk.record({
      outcomes: Array(7).fill({ ...FAILED, rehearsal: { asWritten: true, targets: 7, expectEveryMs: 1 } }),
    });
    await desk.record({ outcomes: [adHoc] });
    await desk.record({ outcomes: [{ kind: "restore", ...FAILED }] });
    await desk.record({ keys: { name: "shop" }, outcomes: [adHoc] });
    await desk.record();
    await desk.cli(["history", "--from", "2020-01-01", "--out", "all"]);
    const { reports } = JSON.parse(await readFile(desk.path("all/index.json")));
    const page = await readFile(desk.path("all/history.html"), "utf8");
    expect(reports.filter(({ path }) => page.includes(path)).map(({ verdict }) => verdict)).toEqual(
      Array(10).fill("failed"),
    );
    expect((await desk.cli(["history"])).stdout).toContain("The dashboard lists 4 more.");
  });

  test("does not launder a run that was altered in the history", async ({ desk }) => {
    const [{ folder }] = await desk.record({ outcomes: [{ startedAt: "2026-02-01T00:00:00Z" }] });
    await appendFile(join(folder, "report.md"), "All is well.");
    await writeFile(join(folder, "extra.txt"), "");
    const { exitCode, stdout } = await desk.cli(["history", ...QUARTER, "--out", "q1"]);
    expect(exitCode).toBe(1);
    expect(stdout).toMatch(/report.md: changed\n.*extra.txt: added/);
  });

  test("made from a salvage's own folder leaves out its rows, and says so", async ({ desk }) => {
    const outcomes = [{ kind: "salvage", runId: "../../x", startedAt: "2026-02-01T00:00:00Z" }];
    await desk.record({ out: "out", outcomes, files: { "salvage.sql": "rows" } });
    const { verification } = await historyOf(desk, "out", ...QUARTER, "--out", "q1");
    expect(verification).toMatchObject({
      intact: true,
      withheld: [expect.stringMatching(/^club\/x-\w+\/salvage.sql$/)],
    });
    expect((await readdir(desk.path("q1"), { recursive: true })).join()).not.toContain("salvage.sql");
  });

  test("of an empty period is refused, and leaves no folder", async ({ desk }) => {
    await desk.record();
    expect((await desk.cli(["history", "--to", "2001-01-01", "--out", "q1"])).exitCode).toBe(2);
    expect(existsSync(desk.path("q1"))).toBe(false);
  });

  test("takes dates as people write them, and refuses ambiguous ones", () => {
    for (const from of ["2026/3/1", " 2026.03.01", "2026-03-01 03:00+03", "2026-03-01T00:00:00Z"]) {
      expect(parsePeriod(from, undefined).from).toBe(Date.UTC(2026, 2, 1));
    }
    for (const from of ["03/01/2026", "2026-02-30", "2026-03-01 10:00", "2027-01-01"]) {
      expect(() => parsePeriod(from, "2026-12-31")).toThrow(/^--from/);
    }
  });
});

describe("with a bucket", () => {
  const s3 = useS3();

  test("runs are uploaded without row data, and history reads and bundles them", async ({ desk }) => {
    const { pem, pub } = await desk.keyPair("ours");
    const upload = `${await s3.bucket()}/drills/`;
    const keys = { name: "клуб eu", upload, signingKey: pem };
    await desk.record({ keys, outcomes: [{}, FAILED] });
    await desk.record({ keys, outcomes: [{ kind: "salvage" }], files: { "salvage.sql": "rows", "postgres.log": "" } });
    expect(desk.warnings).toEqual([]);
    expect((await s3.urls(upload)).join()).not.toContain("salvage.sql");
    await rm(desk.history, { recursive: true });

    expect((await historyOf(desk, "drill.yaml")).drills).toMatchObject([{ drill: "клуб eu", verdicts: { failed: 1 } }]);
    const exported = await historyOf(desk, upload, "--from", "2020-01-01", "--out", "all", "--signing-key", pem);
    expect(exported).toMatchObject({ reports: 3, notPassed: 1 });
    expect((await desk.cli(["verify", "all", "--key", pub])).exitCode).toBe(0);
  });

  test("under Object Lock takes uploads, also through a proxy", async ({ desk }) => {
    const upload = await s3.bucket({ locked: true });
    const { url, seen } = await loopbackProxy();
    vi.stubEnv("http_proxy", url);
    await desk.record({ keys: { upload } });
    expect(desk.warnings).toEqual([]);
    const puts = seen.filter(({ method }) => method === "PUT");
    expect(puts.length).toBe((await s3.urls(upload)).length);
    expect(puts.filter(({ headers }) => !headers["content-md5"])).toEqual([]);
  });

  test("gives status from its newest runs alone", async ({ desk }) => {
    const keys = { upload: await s3.bucket() };
    for (const days of [5, 4, 3, 2, 1, 0]) await desk.recordAgo(days, { keys });
    await rm(desk.history, { recursive: true });
    const { url, seen } = await loopbackProxy();
    const { exitCode, stdout } = await desk.cli(["status", "drill.yaml", "--json"], { http_proxy: url });
    expect([exitCode, JSON.parse(stdout)[0].state]).toEqual([0, "proven"]);
    expect(seen.filter(({ url }) => url.includes("report.json"))).toHaveLength(2);
  });

  test("that does not exist, a pass is announced as an error, and history fails", async ({ desk }) => {
    const { url, requests } = await receiver();
    const notify = [{ type: "heartbeat", url: `${url}/ok`, failureUrl: `${url}/fail` }];
    const published = await desk.record({ keys: { upload: "s3://absent/drills", notify } });
    expect([published[0].report.verdict, statusOf(published, never)]).toEqual(["passed", 4]);
    expect(requests.map(({ url }) => url)).toEqual(["/fail"]);
    expect(desk.warnings).toEqual([expect.stringMatching(/the upload failed: s3:\/\/absent.*NoSuchBucket/)]);
    expect((await desk.cli(["history", "s3://absent/drills"])).exitCode).toBe(4);
  });
});
