import { existsSync } from "node:fs";
import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import { sampleReport } from "../../report/sample.ts";
import { FAILED, test } from "../../support/desk.ts";
import { CLI } from "../../support/lab.ts";
import { waitFor } from "../../support/programs.ts";

const ran = (targets, asWritten = true) => ({ rehearsal: { asWritten, targets, expectEveryMs: 86_400_000 } });
const statusOf = async (desk, ...args) => {
  const { exitCode, stdout, all } = await desk.cli(["status", ...args, "--json"]);
  expect(stdout, all).not.toBe("");
  return { exitCode, drills: JSON.parse(stdout) };
};

test("says which drills are not proven, worst first, on the terminal and on a page", async ({ desk }) => {
  await mkdir(desk.path("fleet"));
  const fleet = {
    fresh: [[1, {}]],
    stale: [[9, {}]],
    weekly: [[9, {}]],
    "<never>": [],
    broken: [
      [1, {}],
      [0.5, FAILED],
      [0.2, ran(1, false)],
      [0.1, { kind: "tabletop" }],
    ],
    interrupted: [
      [1, {}],
      [0, { verdict: "cancelled", failure: { ...FAILED.failure, code: "cancelled" } }],
    ],
  };
  for (const [n, [name, runs]] of Object.entries(fleet).entries()) {
    const keys = { name, ...(name === "weekly" && { metrics: { expectEvery: "7d" } }) };
    await desk.drillFile({ ...keys, notify: [{ type: "slack", url: "${UNSET}" }] }, `fleet/${n}.yaml`);
    for (const [days, outcome] of runs) await desk.recordAgo(days, { keys, outcomes: [outcome] });
  }
  const { exitCode, drills } = await statusOf(desk, "fleet", "--out", "page");
  expect([exitCode, ...drills.map(({ drill, state }) => `${drill} ${state}`)]).toEqual([
    1,
    "broken failed",
    "<never> never-run",
    "stale overdue",
    "fresh proven",
    "interrupted proven",
    "weekly proven",
  ]);
  await desk.cli(["history", "fleet", "--out", "trends"]);
  for (const page of ["page/status.html", "trends/history.html"])
    expect(await readFile(desk.path(page), "utf8")).toMatch(/3 of 6 drills not proven.*Never run: &lt;never/s);
  expect((await desk.cli(["status", "fleet"])).stdout).toMatch(/broken +Failed.*\n.*wal-gap/);
  expect((await statusOf(desk, "fleet/1.yaml", "--max-age", "10d")).exitCode).toBe(0);
});

test.for([
  ["a damaged report", (folder) => writeFile(join(folder, "report.json"), "{")],
  ["a target's report gone", (folder) => rm(folder, { recursive: true })],
])("takes a run with %s for no pass", async ([, damage], { desk }) => {
  await desk.recordAgo(1);
  const [, { folder }] = await desk.record({ outcomes: [ran(2), ran(2)] });
  await damage(folder);
  expect(await statusOf(desk, "drill.yaml")).toMatchObject({ exitCode: 1, drills: [{ state: "failed" }] });
});

test("shows each mirror's last pass, and a change of cluster", async ({ desk }) => {
  const { source, recovery } = sampleReport();
  const from = (location, systemId) => ({
    source: { ...source, location, mirrors: ["/a", "/b", "/c"] },
    recovery: { ...recovery, systemId },
  });
  await desk.recordAgo(1, { outcomes: [from("/a", "1")] });
  await desk.recordAgo(0, { outcomes: [from("/b", "2")] });
  const [{ mirrors, clusterChange }] = (await statusOf(desk, "drill.yaml")).drills;
  expect(mirrors.map(({ lastPassedAt }) => lastPassedAt !== null)).toEqual([true, true, false]);
  expect(clusterChange.change).toBe("system identifier 2, not 1");
});

test.for(["status", "run", "schedule"])("%s refuses two files with one name", async (command, { desk }) => {
  const { exitCode, stderr } = await desk.cli([command, await desk.drillFile(), await desk.drillFile({}, "b.yaml")]);
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining("its own name")]);
});

test("a run that is going changes nothing, and once it is killed the drill has failed", async ({ desk }) => {
  // Its listing waits until the runner has gone.
  const listBackups = `touch ${desk.path("listing")}; while [ -e ${desk.path("listing")} ]; do sleep 0.1; done`;
  const keys = {
    source: {
      type: "command",
      listBackups,
      fetchBackup: "false",
      listWal: "true",
      fetchWal: "false",
      absentExitCode: 3,
    },
  };
  await desk.record({ keys });
  const running = execa("node", [CLI, "run", "drill.yaml"], {
    cwd: desk.root,
    env: { TMPDIR: desk.root },
    reject: false,
  });
  await waitFor(() => existsSync(desk.path("listing")), "the listing");
  expect((await statusOf(desk, "drill.yaml")).exitCode).toBe(0);
  running.kill("SIGKILL");
  await rm(desk.path("listing"));
  await running;
  const { drills } = await statusOf(desk, "drill.yaml");
  expect(drills).toMatchObject([{ state: "failed", reason: expect.stringContaining("it was killed") }]);
  expect((await desk.cli(["history"])).stdout).toContain("1 of 1 drill not proven");
});
