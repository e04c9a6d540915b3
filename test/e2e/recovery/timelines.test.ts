import { copyFile, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { parseTime } from "../../../src/core/time.ts";
import { pickRandom } from "../../../src/recovery/physical/plan/pick.ts";
import { onAnyVersion } from "../../support/any-version.ts";
import { startFromBackup } from "../../support/failover.ts";
import { expectFailure, expectPassed } from "../../support/lab.ts";
import { waitFor } from "../../support/programs.ts";
import { sharedLab } from "../../support/shared-lab.ts";

const test = onAnyVersion();

describe("after a recovery to step 2 that abandoned steps 3 to 5", () => {
  const shared = sharedLab(async (lab) => {
    lab.defaults.integrity = "off";
    const first = await lab.club();
    const second = await startFromBackup(lab, "monday", "second", { until: first.steps[2].after });
    await second.sql("insert into step values (20)");
    await second.step();
    await second.step();
    await second.stop();
    const own = (await readdir(lab.wal)).filter((name) => /^00000002\w{16}$/.test(name)).sort();
    return { old: first.steps, now: second.steps, own };
  });

  test("latest follows the new timeline, unless the drill names the old one", async () => {
    const outcome = await shared.lab.run();
    expectPassed(outcome, 22);
    expect(outcome.report.recovery.timeline).toBe(2);
    expect(outcome.report.assumptions.map(({ id }) => id)).toContain("abandoned-timeline");
    expectPassed(await shared.lab.run({ timeline: 1 }), 5);
  });

  test("a time is recovered on the timeline that was production then", async () => {
    expectPassed(await shared.lab.run({ target: shared.old[4].after }), 4);
    expectPassed(await shared.lab.run({ target: shared.now[21].after }), 21);
  });

  test("the RPO counts from the new timeline's end, also when replay read the old one to its end", async () => {
    const outcome = await shared.lab.run({ target: shared.old[5].after });
    expectFailure(outcome, "target-not-reached", "the next timeline began at 20");
    expect(parseTime(outcome.report.rpo.newestRecordAt)).toBeGreaterThan(parseTime(shared.now[21].after));
  });

  test("targets on both timelines get a restore each", async () => {
    const outcome = await shared.lab.call([
      "run",
      await shared.lab.drill({ targets: ["latest", shared.old[4].after] }),
      "--json",
    ]);
    expect(JSON.parse(outcome.stdout).map(({ checks }) => checks[0].value)).toEqual([22, 4]);
  });

  test("a history file that is missing or damaged fails rather than leading along the old timeline", async () => {
    const history = join(shared.lab.wal, "00000002.history");
    await writeFile(history, "");
    expectFailure(await shared.lab.run(), "wal-corrupt", "00000002.history");
    await rm(history);
    expectFailure(await shared.lab.run(), "wal-gap", "00000002.history");
  });

  test("the parent's segment is no substitute for the new timeline's first", async () => {
    const { lab, own } = shared;
    await rm(join(lab.wal, own[0]));
    expectFailure(await lab.run(), "wal-gap", own[0]);
    await copyFile(join(lab.wal, `00000001${own[0].slice(8)}`), join(lab.wal, own[0]));
    expectFailure(await lab.run(), "wal-corrupt", own[0]);
  });
});

test("a stray timeline that forked before the backup is not followed, and timelines above 9 are", async ({ lab }) => {
  lab.defaults.integrity = "off";
  const live = await lab.cluster();
  await live.backup("monday");
  await live.step();
  await live.step();
  const stray = await startFromBackup(lab, "monday", "stray", { until: live.steps[1].after });
  await stray.sql("insert into step values (100)");
  await stray.step();
  await stray.stop();
  await live.backup("tuesday");
  await live.step();
  await live.step();
  await live.stop();
  expectPassed(await lab.run(), 4);

  for (let n = 3; n < 26; n++)
    await lab.sh(
      "cp",
      join(lab.wal, "00000002.history"),
      join(lab.wal, `${n.toString(16).toUpperCase().padStart(8, "0")}.history`),
    );
  const successor = await startFromBackup(lab, "tuesday", "successor", { until: live.steps[3].after });
  await successor.sql("insert into step values (30)");
  await successor.step();
  await successor.stop();
  const outcome = await lab.run();
  expectPassed(outcome, 31);
  expect(outcome.report.recovery.timeline).toBe(26);
});

test("after a recovery to before the newest backup, later times come from the older one", { tags: "long" }, async ({
  lab,
}) => {
  lab.defaults.integrity = "off";
  const first = await lab.cluster();
  await first.backup("monday");
  await first.step();
  await first.step();
  await first.backup("tuesday");
  await first.step();
  await first.stop();
  const second = await startFromBackup(lab, "monday", "second", { until: first.steps[1].after });
  await second.sql("insert into step values (20)");
  await second.step();
  await second.step();
  await second.stop();
  const outcome = await lab.run({ target: second.steps[21].after });
  expectPassed(outcome, 21);
  expect(outcome.report.recovery).toMatchObject({ backup: "monday", timeline: 2 });

  // Aim the draw at the outage: after the first timeline's last record, and before the promotion.
  const drill = await lab.drill();
  const { windows } = JSON.parse((await lab.call(["backups", drill, "--json"], { out: false })).stdout);
  const spans = windows.map(({ from, to, timeline }) => ({
    backup: { label: "" },
    route: { timeline },
    window: { from: parseTime(from), to: parseTime(to) },
  }));
  const silentFrom = parseTime(windows.find(({ timeline }) => timeline === 1).to);
  const inOutage = (time) => time > silentFrom && time < silentFrom + 50_000;
  let seed = 0;
  while (!inOutage(pickRandom(spans, seed).time)) seed++;
  expectPassed(await lab.run({ target: `random:${seed}` }), 3);
});

test("a backup taken from a standby serves any later target", async ({ lab }) => {
  lab.defaults.integrity = "off";
  const live = await lab.cluster();
  await live.backup("seed", [], { settle: false });
  const standby = await startFromBackup(lab, "seed", "standby", {
    conf: `primary_conninfo = 'host=${lab.root} port=${live.port} user=postgres'`,
  });
  await live.step();
  await live.sql("checkpoint");
  await waitFor(async () => (await standby.sql("select count(*) from step")) === "1", "the standby");
  await standby.backup("monday");
  await rm(join(lab.backups, "seed"), { recursive: true });
  await live.step();
  await live.step();
  await Promise.all([standby.stop(), live.stop()]);
  const outcome = await lab.run();
  expectPassed(outcome, 3);
  expect(outcome.report.outbound.map(({ name }) => name)).toContain("primary_conninfo");
  expectPassed(await lab.run({ target: live.steps[2].after }), 2);
  // Its end is recorded nowhere, so only the first commit after it shows that it was over.
  const { windows } = JSON.parse((await lab.call(["backups", await lab.drill(), "--json"], { out: false })).stdout);
  expectPassed(await lab.run({ target: windows[0].from }), 2);
  expectPassed(await lab.run({ target: "immediate" }), 1);
  await rm(join(lab.backups, "monday/backup_manifest"));
  expectPassed(await lab.run({ target: "immediate" }), 1);
});

test("a standby's backup may begin before a promotion and end after it", async ({ lab }) => {
  lab.defaults.integrity = "off";
  const live = await lab.cluster();
  await live.backup("seed", [], { settle: false });
  const following = ({ port }) => ({ conf: `primary_conninfo = 'host=${lab.root} port=${port} user=postgres'` });
  const heir = await startFromBackup(lab, "seed", "heir", following(live));
  const cascade = await startFromBackup(lab, "seed", "cascade", following(heir));
  await rm(join(lab.backups, "seed"), { recursive: true });
  // Dirty pages keep the new primary's first checkpoint from ending before the backup.
  await live.sql(
    "create table ballast with (fillfactor = 10) as select repeat('x', 500) from generate_series(1, 2000)",
  );
  await live.step({ archive: false });
  const hasSteps = (cluster, n) => async () => (await cluster.sql("select count(*) from step")) === String(n);
  await waitFor(hasSteps(heir, 1), "the standby");
  await live.stop();
  await heir.sql("select pg_promote()");
  await heir.step();
  await waitFor(hasSteps(cascade, 2), "the cascaded standby");
  const backup = await cascade.backup("monday", [], { settle: false });
  expect(await readFile(join(backup, "backup_label"), "utf8")).toContain("START TIMELINE: 1");
  await heir.step();
  await Promise.all([cascade.stop(), heir.stop()]);
  const outcome = await lab.run();
  expectPassed(outcome, 3);
  expect(outcome.report.recovery.timeline).toBe(2);
});
