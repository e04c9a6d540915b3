import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import { startFromBackup } from "../../support/failover.ts";
import { expectFailure, expectPassed } from "../../support/lab.ts";
import { waitFor } from "../../support/programs.ts";

const test = onAnyVersion();

/** The backup `monday`, then steps 1 to 3 on a server that stays up. */
async function production(lab) {
  lab.defaults.integrity = "off";
  const live = await lab.cluster();
  await live.backup("monday");
  for (let n = 1; n <= 3; n++) await live.step();
  return live;
}

test("a test restore's timeline is not followed, with its first segment or with only its history", async ({ lab }) => {
  const live = await production(lab);
  const stray = await startFromBackup(lab, "monday", "stray", { until: live.steps[1].after });
  await stray.archive();
  await stray.stop();
  await live.step();
  await live.step();
  await live.stop();
  expectPassed(await lab.run(), 5);
  expectPassed(await lab.run({ target: live.steps[4].after }), 4);
  for (const name of await readdir(lab.wal)) if (/^00000002\w{16}$/.test(name)) await rm(join(lab.wal, name));
  expectPassed(await lab.run(), 5);
});

test("a split brain is a conflict until a backup or the drill file shows which side is production", async ({ lab }) => {
  const live = await production(lab);
  const rival = await startFromBackup(lab, "monday", "rival", { until: live.steps[1].after });
  await rival.sql("insert into step values (20)");
  await rival.step();
  await live.step();
  await rival.stop();
  const outcome = await lab.run();
  expectFailure(outcome, "timeline-conflict");
  expect(outcome.report.failure.message).toMatch(/timeline 1 last committed at .*timeline 2 last committed at/);
  expectFailure(await lab.run({ target: `xid:${live.steps[4].xid}` }), "timeline-conflict");
  expectPassed(await lab.run({ target: live.steps[2].after }), 2);
  expectPassed(await lab.run({ timeline: 2 }), 21);
  await live.backup("tuesday");
  await live.step();
  await live.stop();
  expectPassed(await lab.run(), 5);
});

test("after recoveries to before the newest backup and then further back, latest is the last of them", async ({
  lab,
}) => {
  const first = await production(lab);
  await first.backup("tuesday", [], { settle: false });
  await first.stop();
  const second = await startFromBackup(lab, "monday", "second", { until: first.steps[2].after });
  await second.sql("insert into step values (20)");
  await second.step();
  await second.stop();
  const outcome = await lab.run();
  expectPassed(outcome, 21);
  expect(outcome.report.recovery.backup).toBe("monday");
  expect((await lab.call(["run", await lab.drill(), "--backup", "tuesday"])).stderr).toContain("set timeline: 1");

  // Aimed at the newest timeline, this recovery stops before that one began.
  const conf = "recovery_target_timeline = latest";
  const third = await startFromBackup(lab, "monday", "third", { until: first.steps[1].after, conf });
  await third.sql("insert into step values (30)");
  await third.step();
  await third.stop();
  expectPassed(await lab.run(), 31);
  expectPassed(await lab.run({ target: `xid:${second.steps[21].xid}`, timeline: 2 }), 21);
});

test("a test restore of a quiet database is a conflict until production is backed up", async ({ lab }) => {
  const live = await production(lab);
  await (await startFromBackup(lab, "monday", "stray", { until: live.steps[1].after })).archive();
  expectFailure(await lab.run(), "timeline-conflict");
  await live.backup("tuesday", [], { settle: false });
  expectPassed(await lab.run(), 3);
});

test("a standby that has recycled its WAL takes over, although its last segment ends in leftovers", {
  tags: "long",
}, async ({ lab }) => {
  const live = await production(lab);
  const conf = `primary_conninfo = 'host=${lab.root} port=${live.port} user=postgres'`;
  const standby = await startFromBackup(lab, "monday", "standby", { conf });
  async function caughtUp() {
    const lsn = await live.sql("select pg_current_wal_flush_lsn()");
    await waitFor(
      async () => (await standby.sql(`select pg_last_wal_replay_lsn() >= '${lsn}'`)) === "t",
      "the standby",
    );
  }
  for (let round = 0; round < 3; round++) {
    await live.sql(`create table junk${round} as select md5(g::text) from generate_series(1, 40000) g; checkpoint`);
    await caughtUp();
    await standby.sql("checkpoint");
  }
  await live.step({ archive: false });
  await caughtUp();
  await live.stop();
  await standby.sql("select pg_promote()");
  await standby.step();
  await standby.stop();
  expect(await readdir(lab.wal)).toContainEqual(expect.stringMatching(/\.partial$/));
  expectPassed(await lab.run(), 5);
  expectPassed(await lab.run({ target: live.steps[3].after }), 3);
  // The primary was killed, so nothing shows that the standby had all its commits up to this time.
  expectFailure(await lab.run({ target: live.steps[4].after }), "target-not-reached", "the next timeline began");
});

test("a time in the pause of a clean switchover is reached, and one after it although a recovery has undone it", async ({
  lab,
}) => {
  const live = await production(lab);
  const conf = `primary_conninfo = 'host=${lab.root} port=${live.port} user=postgres'`;
  const standby = await startFromBackup(lab, "monday", "standby", { conf });
  await waitFor(async () => (await live.sql("select state from pg_stat_replication")) === "streaming", "the standby");
  await live.stop("fast");
  const pause = await standby.sql("select now()");
  await standby.sql("select pg_promote()");
  await standby.step();
  await standby.step();
  await standby.stop();
  expectPassed(await lab.run({ target: pause }), 3);

  // A recovery then goes back to timeline 1, so production no longer descends from the timeline that it was on.
  const third = await startFromBackup(lab, "monday", "third", { conf: "recovery_target_timeline = current" });
  await third.sql("select pg_promote(); insert into step values (30)");
  await third.step();
  const asking = { production: `postgresql://postgres@/club?host=${lab.root}&port=${third.port}` };
  const outcome = await lab.run({ ...asking, target: standby.steps[4].after });
  expectPassed(outcome, 4);
  expect(outcome.report.production).toMatchObject({ timeline: 3, transactionsBehind: 0 });
  expect(outcome.report.assumptions.map(({ id }) => id)).toContain("timeline-left-behind");
});
