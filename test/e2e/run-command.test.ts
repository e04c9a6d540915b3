import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { receiver } from "../support/desk.ts";
import { expectNeverShown, expectPassed, Lab } from "../support/lab.ts";
import { waitFor } from "../support/programs.ts";

let lab: Lab;
beforeAll(async () => {
  lab = await Lab.create();
  await lab.club();
});
afterAll(() => lab.close());

const SLOW = { name: "slow", type: "sql", query: "select 1 where pg_sleep(60) is null" };
const readJson = async (...path) => JSON.parse(await readFile(lab.path(...path), "utf8"));
const verify = async (folder) => (await lab.spawn(["verify", folder])).exitCode;

/** Starts the command, and lets a test wait for what it prints. */
function start(...args) {
  const child = lab.spawn(args);
  let printed = "";
  child.all.on("data", (chunk) => {
    printed += chunk;
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  return { child, printed: () => printed, prints: (text) => waitFor(() => printed.includes(text), text) };
}

test("a run leaves evidence that verifies and holds no secret, and a broken webhook does not change its verdict", async () => {
  const { url } = await receiver(404, 404);
  const notify = [
    { type: "webhook", url: `${url}/hunter2-literal` },
    { type: "heartbeat", url: "${PING}" },
  ];
  const drill = await lab.drill({ notify });
  const outcome = await lab.call(["run", drill, "--json"], {
    env: { PING: `${url}/hunter2-variable` },
  });
  expectPassed(outcome, 5);
  expect(JSON.parse(outcome.stdout)).toEqual(outcome.report);
  expect(outcome.stderr).toContain("warning: club: notification 1 (webhook) failed");
  await expectNeverShown(outcome, "hunter2");
  expect(await readFile(join(outcome.out, "drill.yaml"), "utf8")).toContain("url: ${PING}");
  expect(await readFile(join(outcome.out, "postgres.log"), "utf8")).toContain("ready to accept connections");
  expect(await verify(outcome.out)).toBe(0);
});

test("a folder of drills runs to the end whatever fails, and exits with the gravest status", async () => {
  await mkdir(lab.path("fleet"));
  const source = { type: "basebackup", backups: lab.backups, wal: lab.wal };
  await lab.drill({ name: "../gone", source: { ...source, backups: lab.path("absent") } }, "fleet/a.yaml");
  await lab.drill({ name: "bad", source, checks: [{ name: "none", type: "sql", query: "select 1" }] }, "fleet/b.yml");
  await lab.drill({ source, targets: ["immediate", "latest"] }, "fleet/c.yaml");
  await writeFile(lab.path("fleet/README.md"), "Not a drill.");
  const { exitCode, out, stdout } = await lab.call(["run", "fleet", "fleet/c.yaml", "--jobs", "2"]);
  expect(exitCode).toBe(1);
  expect(JSON.parse(await readFile(join(out, "index.json"))).reports).toMatchObject([
    { path: expect.stringMatching(/^gone-\w+\/1$/), verdict: "error" },
    { path: "bad/1", verdict: "failed" },
    { path: "club/1", verdict: "passed", target: "immediate" },
    { path: "club/2", verdict: "passed", target: "latest" },
  ]);
  expect(stdout).toMatch(/^bad +latest +Failed .*check-failed$/m);
  expect(await verify(out)).toBe(0);
});

test("looking at old data changes nothing of a failing drill, and another cluster under its name is shown", async () => {
  const keys = { name: "looked at", metrics: { textfileDir: "metrics" } };
  const stale = { ...keys, checks: [{ name: "early", type: "sql", query: "select from step where n > 1" }] };
  expect((await lab.run(stale)).exitCode).toBe(1);
  const look = await lab.call(["run", "drill.yaml", "--target", "immediate"]);
  expect([look.exitCode, look.report.rehearsal.asWritten]).toEqual([0, false]);
  expect((await lab.call(["status", "drill.yaml"], { out: false })).exitCode).toBe(1);
  const [file] = (await readdir(lab.path("metrics"))).filter((name) => name.startsWith("pgrehearse-"));
  expect(await readFile(lab.path("metrics", file), "utf8")).toContain('pgrehearse_passed{drill="looked at"} 0');
  const elsewhere = await lab.run({ ...keys, source: { type: "basebackup", backups: lab.wal } });
  expect(elsewhere.report.assumptions[0].id).toBe("other-cluster");
});

test.for([
  [["--jobs", "0"], "--jobs"],
  [["--target", "yesterday"], "is not a target"],
  [["other.yaml", "--keep"], "--keep takes one drill"],
  [["absent.yaml"], "absent.yaml"],
  [["unsigned.yaml"], "absent.pem"],
  [["--attended"], "needs a person"],
])("%j is refused before anything runs", async ([args, cause]) => {
  await lab.drill({ name: "other" }, "other.yaml");
  await lab.drill({ name: "unsigned", signingKey: "absent.pem" }, "unsigned.yaml");
  const { exitCode, stderr, out } = await lab.call(["run", await lab.drill(), ...args]);
  expect({ exitCode, stderr, made: existsSync(out) }).toEqual({
    exitCode: 2,
    stderr: expect.stringContaining(cause),
    made: false,
  });
});

test("--dry-run prints the plan and records nothing", async () => {
  const { exitCode, stdout, out } = await lab.call(["run", await lab.drill({ name: "dry" }), "--dry-run"]);
  expect({ exitCode, stdout }).toEqual({ exitCode: 0, stdout: expect.stringContaining("monday") });
  expect([out, lab.path("state/pgrehearse/history/dry")].filter(existsSync)).toEqual([]);
});

test("--dry-run refuses a configuration file that a run would refuse", async () => {
  const { exitCode, stderr } = await lab.call(["run", await lab.drill({ config: "./absent.conf" }), "--dry-run"]);
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining("absent.conf")]);
});

test("a drill waits for its own other run, and goes on at once when that one is killed", async () => {
  const holder = start("run", await lab.drill({ checks: [SLOW] }), "--out", "holder");
  await holder.prints("verify started");
  const drill = await lab.drill();
  const [patient, impatient] = [start("run", drill, "--out", "patient"), start("run", drill, "--out", "impatient")];
  for (const waiter of [patient, impatient]) await waiter.prints("waiting for another run");

  impatient.child.kill("SIGTERM");
  expect((await impatient.child).exitCode).toBe(143);
  expect((await readJson("impatient/report.json")).verdict).toBe("cancelled");
  expect(patient.printed()).not.toContain("started");

  const killedAt = Date.now();
  holder.child.kill("SIGKILL");
  expect((await patient.child).exitCode).toBe(0);
  expect(Date.parse((await readJson("patient/report.json")).startedAt)).toBeGreaterThanOrEqual(killedAt);
  expect(await lab.spawn(["verify", "holder"])).toMatchObject({
    exitCode: 1,
    stdout: expect.stringContaining("was killed"),
  });
  await lab.spawn(["clean"]);
});

test("--keep publishes the report while the copy is up, and exits with the verdict's status", async () => {
  const drill = await lab.drill({ name: "kept", objectives: { rto: "1ms" } });
  const kept = start("run", drill, "--keep");
  await waitFor(() => /To connect:\n.*\n/.test(kept.printed()), "the way to connect");
  const psql = /To connect:\n +(.*)/.exec(kept.printed())[1];
  expect((await execa("sh", ["-c", psql], { input: "select max(n) + 36 from step" })).stdout).toContain("41");
  expect((await lab.spawn(["run", drill])).exitCode).toBe(3);

  kept.child.kill("SIGINT");
  expect((await kept.child).exitCode).toBe(3);
  expect(await verify(/^Report: (.*)\/report.html/m.exec(kept.printed())[1])).toBe(0);
  expect(await readdir(lab.path("state/pgrehearse/history/kept"))).toHaveLength(2);
});
