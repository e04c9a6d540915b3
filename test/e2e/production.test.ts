import { appendFile, readFile, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import pg from "pg";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Cluster } from "../support/cluster.ts";
import { startFromBackup } from "../support/failover.ts";
import { expectFailure, expectNeverShown, expectPassed, Lab } from "../support/lab.ts";

// These tell one cluster's story, in order.
const PASSWORD = "look-no-hands";
let lab: Lab;
let live: Cluster;
let session: pg.Client;

const urlOf = ({ port }) => `postgresql://watcher:${PASSWORD}@/club?host=${lab.root}&port=${port}`;
const run = (keys = {}) => lab.run({ production: urlOf(live), ...keys });
const plan = async (keys = {}) =>
  lab.spawn(["run", await lab.drill({ production: urlOf(live), ...keys }), "--dry-run"]);
const assumed = ({ report }, id) => report.assumptions.find((each) => each.id === id)?.text;

/** Puts the repository back after another server has archived there. */
async function withStrayFiles(work) {
  await execa("cp", ["-a", lab.repo, lab.path("own")]);
  await work();
  await rm(lab.repo, { recursive: true });
  await rename(lab.path("own"), lab.repo);
}

beforeAll(async () => {
  lab = await Lab.create();
  lab.defaults.integrity = "off";
  const conf = "shared_preload_libraries = pg_stat_statements\ntimezone = 'Asia/Tokyo'\nmax_prepared_transactions = 2";
  live = await lab.cluster({ conf });
  await live.restartWithClock("-9d");
  await live.sql(`create role watcher login password '${PASSWORD}' in role pg_monitor`);
  await live.backup("monday", ["--no-manifest"], { settle: false });
  await live.step();
  await live.sql("begin; insert into student values (900, 'a'); prepare transaction 'late'");
  await live.step();
  await live.restartWithClock("");
  session = new pg.Client({ host: lab.root, port: live.port, user: "postgres", database: "club" });
  await session.connect();
});
afterAll(async () => {
  await session?.end();
  await lab.close();
});

test("an idle production has lost nothing, and supplies the settings that the backup lacks", async () => {
  const conf = join(lab.backups, "monday/postgresql.conf");
  await rename(conf, lab.path("set-aside.conf"));
  await session.query("begin; insert into student values (901, 'b'); rollback");
  const query = "select current_setting('timezone') || ' ' || current_setting('shared_preload_libraries')";
  const checks = [{ name: "settings", type: "sql", query, expect: { equals: "Asia/Tokyo pg_stat_statements" } }];
  const outcome = await run({ objectives: { rpo: "5m" }, checks });
  await rename(lab.path("set-aside.conf"), conf);
  expectPassed(outcome, 2);
  expect(outcome.report).toMatchObject({ rpo: { ms: 0 }, production: { timeline: 1, transactionsBehind: 0 } });
  expect(outcome.report.production.systemId).toBe(outcome.report.recovery.systemId);
  expect(outcome.report.assumptions.map(({ id }) => id).join()).not.toMatch(/binaries|archive-tail|differ|inferred/);
  expect(assumed(outcome, "configuration-elsewhere")).toContain("Production told this drill");
  await expectNeverShown(outcome, PASSWORD);
});

test("a transaction that was prepared before the archive's end and commits after it is lost, though it takes no new id", async () => {
  await session.query("commit prepared 'late'");
  const outcome = await run();
  expect(outcome.exitCode, outcome.printed).toBe(3);
  expect(outcome.report.production.transactionsBehind).toBe(1);
  expect(outcome.stdout).toContain("autovacuum's ANALYZE");
});

test("a failing archiver is reported, with what the copy lacks of production", async () => {
  await live.archive();
  await live.sql("alter system set archive_command = 'false'; select pg_reload_conf(), pg_sleep(0.2)");
  await live.sql("create extension citext; create database later template postgres; select pg_switch_wal()");
  await expect.poll(() => live.sql("select failed_count > 0 from pg_stat_archiver"), { timeout: 30_000 }).toBe("t");
  const outcome = await run();
  await live.sql("alter system reset archive_command; select pg_reload_conf(), pg_sleep(0.2)");
  await live.step();
  expectPassed(outcome, 2);
  expect(outcome.report.production.transactionsBehind).toBe(2);
  expect(assumed(outcome, "archiver-failing")).toContain("could not archive");
  expect(assumed(outcome, "extensions-differ")).toMatch(/citext \(1\.\d+ in production, none here\)/);
  expect(assumed(outcome, "databases-differ")).toContain("only production has later");
});

test("a staging copy's timeline is not followed, by a drill; a restore follows it, and says what answers", () =>
  withStrayFiles(async () => {
    const staging = await startFromBackup(lab, "monday", "staging", { until: live.steps[1].after });
    await staging.sql("insert into step values (20)");
    await staging.step();
    await staging.stop();
    const outcome = await run();
    expectPassed(outcome, 3);
    expect(assumed(outcome, "stray-timelines")).toContain("would follow timeline 2 without timeline: 1");
    expect((await plan({ timeline: 2 })).stderr).toContain("timeline-conflict: The drill file says timeline: 2");

    const restored = await lab.call(["restore", await lab.drill({ production: urlOf(live) }), "--to", lab.path("to")]);
    expectPassed(restored, 21);
    expect(restored.report.cutover[0]).toMatch(/^Stop or fence the old primary.*It takes writes/);
    expect(assumed(restored, "production-disagrees")).toContain("is on timeline 1");
    await expectNeverShown(restored, PASSWORD);
  }));

test("a clone that writes production's own timeline is found out, by its WAL and by its backup", () =>
  withStrayFiles(async () => {
    await live.sql("checkpoint");
    await lab.sh("cp", "-a", live.dataDir, lab.path("clone"));
    await rm(lab.path("clone/postmaster.pid"));
    const clone = await new Cluster(lab, lab.path("clone")).start();
    await clone.step();
    expect((await plan()).stderr).toMatch(/^timeline-conflict: .*written by another server/);
    await clone.backup("of-clone", [], { settle: false });
    await clone.stop();
    expect((await plan()).stderr).toMatch(/^not-production: The backup of-clone is of another server/);
  }));

test("another cluster, and a timeline that the archive lacks, are refused before anything is restored", async () => {
  const other = await lab.cluster({ name: "other", archive: "true" });
  await other.sql("create role watcher login in role pg_monitor");
  expectFailure(await run({ production: urlOf(other) }), "not-production", "monday");
  await other.stop();
  const conf = "archive_command = 'true'";
  const successor = await startFromBackup(lab, "monday", "successor", { until: live.steps[1].after, conf });
  expect((await plan({ production: urlOf(successor) })).stderr).toMatch(/^wal-gap: .*00000002\.history/);
  await successor.stop();
});

test("of dumps, the databases that none covers are named", async () => {
  await lab.sh("mkdir", lab.path("repo/dumps"));
  await lab.sh("pg_dump", ...live.flags, "-Fc", "-f", lab.path("repo/dumps/nightly.dump"), "club");
  const outcome = await run({ source: { type: "dump", path: "./repo/dumps" } });
  expectPassed(outcome, 3);
  expect(assumed(outcome, "databases-undumped")).toMatch(/: later\.$/);
});

test("init writes the key without its password and prints the role; a schedule carries the variable; doctor tests it", async () => {
  const file = lab.path("first.yaml");
  await rm(lab.path("repo/dumps"), { recursive: true });
  const env = { PRODUCTION_URL: urlOf(live) };
  const init = await lab.spawn(["init", lab.backups, "--out", file, "--production", env.PRODUCTION_URL]);
  expect(init.all).toContain('CREATE ROLE "watcher" LOGIN IN ROLE pg_monitor;');
  expect(await readFile(file, "utf8")).toContain('production: "${PRODUCTION_URL}"');
  const schedule = await lab.spawn(["schedule", file], { env });
  expect(schedule.all).toContain("Set PRODUCTION_URL in");
  const gone = await lab.drill({ name: "gone", production: urlOf({ port: 1 }) }, "gone.yaml");
  const doctor = await lab.spawn(["doctor", file, gone, "--json"], { env });
  const tested = JSON.parse(doctor.stdout).findings.filter(({ subject }) => subject.startsWith("Production"));
  expect([doctor.exitCode, ...tested.map(({ ok }) => ok)]).toEqual([4, true, false]);
  expect(init.all + schedule.all + doctor.all).not.toContain(PASSWORD);
});

test("with archive_mode off there is no grace", async () => {
  await session.end();
  await appendFile(join(live.dataDir, "postgresql.conf"), "archive_mode = off\n");
  await live.restartWithClock("");
  expectFailure(await run(), "wal-gap", "archive_mode = off");
});

test("without production a drill still restores and checks, and an incident command only warns", async () => {
  await live.stop();
  const outcome = await run();
  expectFailure(outcome, "production-unavailable", "", 4);
  expect(outcome.check("step")).toMatchObject({ status: "passed" });

  const file = await lab.drill({ production: "not a URL" });
  expect(await lab.spawn(["run", file])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringMatching(/drill.yaml:\d+.*must be a URL/),
  });
  const listed = await lab.spawn(["transactions", file, "--table", "step"]);
  expect(listed).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("does not need it") });
});
