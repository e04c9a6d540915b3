import { appendFile, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect } from "vitest";
import { parseTime } from "../../../src/core/time.ts";
import { Cluster } from "../../support/cluster.ts";
import { startFromBackup } from "../../support/failover.ts";
import { expectFailure, expectPassed, test } from "../../support/lab.ts";
import { waitFor } from "../../support/programs.ts";
import { sharedLab } from "../../support/shared-lab.ts";

const idsOf = ({ report }) => report.assumptions.map(({ id }) => id);

describe("an archive beside two backups", () => {
  const shared = sharedLab(async (lab) => {
    lab.defaults.integrity = "off";
    const live = await lab.cluster();
    await live.backup("monday");
    for (let n = 1; n <= 3; n++) await live.step();
    await live.backup("tuesday");
    await live.step();
    await live.step();
    await live.stop();
    return { steps: live.steps };
  });

  test("that stopped before the newest backup fails every target", async () => {
    const { lab, steps } = shared;
    for (const name of await readdir(lab.wal)) if (name > steps[2].segment) await rm(join(lab.wal, name));
    expectFailure(await lab.run(), "wal-gap", "tuesday");
    expectFailure(await lab.run({ target: steps[1].after }), "wal-gap", "tuesday");
  });

  test("that stopped before a fresh backup without WAL of its own is not excused by its freshness", async () => {
    const { lab, steps } = shared;
    await lab.sh("sh", "-c", `rm ${lab.backups}/tuesday/pg_wal/0*`);
    for (const name of await readdir(lab.wal)) if (name > steps[2].segment) await rm(join(lab.wal, name));
    expectFailure(await lab.run(), "wal-gap", "tuesday");
  });

  test("does not pass on an older backup when the newest is in a form that cannot be opened", async () => {
    const { lab } = shared;
    await lab.sh("mkdir", join(lab.backups, "wednesday"));
    await writeFile(join(lab.backups, "wednesday/base.tar.gz.gpg"), "sealed");
    expectFailure(await lab.run(), "source-unavailable", "wednesday", 4);
  });

  test("has an RPO that ends at its first hole", async () => {
    const { lab, steps } = shared;
    await rm(join(lab.wal, steps[4].segment));
    const { report } = await lab.run({ target: steps[1].after });
    expect(parseTime(report.rpo.newestRecordAt)).toBeLessThan(parseTime(steps[4].after));
  });

  test("whose newest file cannot be read fails latest, and only latest", async () => {
    const { lab, steps } = shared;
    await rename(join(lab.wal, steps[5].segment), join(lab.wal, `${steps[5].segment}.gpg`));
    expectFailure(await lab.run(), "archive-unusable", `${steps[5].segment}.gpg`);
    expectPassed(await lab.run({ target: steps[1].after }), 1);
  });

  test("whose newest segment is still being written is waited for", async () => {
    const path = join(shared.lab.wal, shared.steps[5].segment);
    const whole = await readFile(path);
    await writeFile(path, "");
    const running = shared.lab.spawn(["run", await shared.lab.drill(), "--json"]);
    for (let at = 0; at < whole.length; at += whole.length / 4) {
      await sleep(1600);
      await appendFile(path, whole.subarray(at, at + whole.length / 4));
    }
    expect(JSON.parse((await running).stdout)).toMatchObject({ verdict: "passed", checks: { 0: { value: 5 } } });
  });
});

test("a new cluster's WAL fails latest until it has a backup, and then the old one's does no harm", {
  tags: "long",
}, async ({ lab }) => {
  lab.defaults.integrity = "off";
  const old = await lab.cluster();
  for (let n = 1; n <= 25; n++) await old.step();
  await old.backup("monday", ["-Ft"]);
  await old.step();
  await old.step();
  await old.stop();
  const anew = await lab.cluster({ name: "anew" });
  await anew.step();
  expectFailure(await lab.run(), "archive-unusable", "another cluster");
  await anew.backup("tuesday", ["-Ft"]);
  await anew.step();
  await anew.stop();
  const outcome = await lab.run();
  expectPassed(outcome, 2);
  expect(idsOf(outcome)).toContain("other-cluster");
  expectPassed(await lab.run({ target: old.steps[26].after }), 26);
  // With its WAL gone, nothing but its date shows that the old tar is not this cluster's newest.
  for (const name of await readdir(lab.wal)) if (name > anew.steps[2].segment) await rm(join(lab.wal, name));
  expectPassed(await lab.run(), 2);
});

test("a standby's backup whose last segment is not archived yet is left out and named", async ({ lab }) => {
  lab.defaults.integrity = "off";
  const live = await lab.cluster();
  await live.backup("monday", [], { settle: false });
  const conf = `primary_conninfo = 'host=${lab.root} port=${live.port} user=postgres'`;
  const standby = await startFromBackup(lab, "monday", "standby", { conf });
  await live.step();
  await live.step({ archive: false });
  await live.sql("checkpoint");
  await waitFor(async () => (await standby.sql("select count(*) from step")) === "2", "the standby");
  await standby.backup("tuesday", ["-X", "none"], { settle: false });
  await Promise.all([standby.stop(), live.stop()]);
  const outcome = await lab.run();
  expectPassed(outcome, 1);
  expect(outcome.report.assumptions).toContainEqual({ id: "backup-pending", text: expect.stringContaining("tuesday") });
});

test("an archive that ended nine days ago never meets the default RPO, whatever one commit's date says", {
  tags: "long",
}, async ({ lab }) => {
  lab.defaults.integrity = "off";
  const live = await (await lab.cluster()).restartWithClock("-9d");
  await live.backup("monday");
  await live.step();
  await live.restartWithClock("+30d");
  await live.step();
  expectFailure(await lab.run(), "objective-unjudged", "clock", 4);
  await live.restartWithClock("-9d");
  await live.step();
  await live.step();
  await live.stop();
  const stale = await lab.run();
  expect([stale.exitCode, Math.round(stale.report.rpo.ms / 86_400_000)]).toEqual([3, 9]);
  expect(stale.stdout).toContain("pg_stat_archiver");
  expectPassed(await lab.run({ objectives: { rpo: "off" } }), 4);
  expectFailure(await lab.run({ target: live.steps[3].after }), "target-ambiguous", "clock", 4);
  expect((await lab.call(["restore", await lab.drill(), "--to", lab.path("recovered")])).exitCode).toBe(0);
});

test("a time that the clock jumped over and came back to is refused, and others are not", async ({ lab }) => {
  lab.defaults.integrity = "off";
  const live = await (await lab.cluster()).restartWithClock("-5h");
  await live.backup("monday");
  await live.step();
  await live.step();
  await live.restartWithClock("-2h");
  await live.step();
  await live.restartWithClock("-5h");
  await live.step();
  await live.step();
  await live.stop();
  const targets = [live.steps[1].after, live.steps[4].after, "latest"];
  const { stdout } = await lab.call(["run", await lab.drill({ targets }), "--json"]);
  expect(JSON.parse(stdout).map(({ failure, checks }) => failure?.code ?? checks[0].value)).toEqual([
    1,
    "target-ambiguous",
    5,
  ]);
});

test("a clock that has been ahead all along leaves the RPO unjudged", async ({ lab }) => {
  const live = await (await lab.cluster()).restartWithClock("+2h");
  await live.backup("monday", [], { settle: false });
  await live.step();
  await live.stop();
  expectFailure(await lab.run({ integrity: "off" }), "objective-unjudged", "ahead", 4);
});

test("restore clears the recovery target that its backup inherited", async ({ lab }) => {
  const live = await lab.cluster({ conf: "recovery_target_name = 'long-ago'" });
  await live.sql("alter system set recovery_target_action = promote");
  await live.backup("monday", [], { settle: false });
  await live.step();
  await live.stop();
  expectPassed(await lab.call(["restore", await lab.drill({ integrity: "off" }), "--to", lab.path("recovered")]), 1);
  const recovered = await new Cluster(lab, lab.path("recovered")).start();
  expect(await recovered.sql("show recovery_target_name; show recovery_target_action")).toBe("\npause");
});

test("a checkpoint that ends the archive does not hide the commits made while it ran", async ({ lab }) => {
  const live = await lab.cluster({ conf: "checkpoint_timeout = 30s\ncheckpoint_completion_target = 0.1" });
  await live.backup("monday", [], { settle: false });
  await live.sql("create table junk as select md5(g::text) from generate_series(1, 40000) g");
  const spread = live.sql("select pg_backup_start('spread', false)");
  await sleep(1200);
  await live.step();
  await spread;
  await live.archive();
  await live.stop();
  const { report } = await lab.run({ integrity: "off" });
  expect(report.rpo.newestRecordAt).toBe(report.recovery.lastCommitAt);
});
