import { readFile, rename, rm, utimes, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { execa } from "execa";
import { beforeEach, describe, expect } from "vitest";
import { parse } from "yaml";
import { parseTime } from "../../../src/core/time.ts";
import { onAnyVersion } from "../../support/any-version.ts";
import { startFromBackup } from "../../support/failover.ts";
import { expectFailure, flip } from "../../support/lab.ts";
import { readLedger } from "../../support/ledger.ts";
import { sharedLab } from "../../support/shared-lab.ts";
import { expectMet, rot, stateAt, threeNights } from "./support.ts";

const test = onAnyVersion();
const WINDOW = { objectives: { window: "60h" } };

describe("three nights of backups", () => {
  const shared = sharedLab(async (lab) => {
    lab.defaults.integrity = "off";
    const before = "create table account as select g as id, 'balance-100' as balance from generate_series(1, 300) g";
    const live = await threeNights(lab, { before });
    await rm(join(lab.backups, "tuesday/backup_manifest"));
    const first = await lab.run(WINDOW);
    await execa("cp", ["-a", lab.path("state"), lab.path("proved")]);
    const [account] = (
      await execa("grep", ["-rl", "balance-100", "base"], { cwd: join(lab.backups, "monday") })
    ).stdout.split("\n");
    return { steps: live.steps, first, account };
  });
  const forget = () => rm(shared.lab.path("state"), { recursive: true, force: true });
  const walOf = (step) => join(shared.lab.wal, shared.steps[step].segment);
  beforeEach(async () => {
    await forget();
    await execa("cp", ["-a", shared.lab.path("proved"), shared.lab.path("state")]);
  });

  test("are each restored once, and a later run reads only what it read longest ago", async () => {
    const { first, lab, steps } = shared;
    expectMet(first, ["monday", "tuesday", "wednesday"]);
    expect(first.report.window.backups).toEqual(["monday", "tuesday", "wednesday"]);
    expect(parseTime(first.report.window.provedFrom)).toBeLessThan(parseTime(steps[4].after));
    expect([4, 5, 6, 7].map((step) => stateAt(first, steps[step]))).toEqual(Array(4).fill("proved"));
    expect(first.report.rto.measuredMs).toBeLessThan(first.report.window.durationMs);
    const second = await lab.run(WINDOW);
    expectMet(second, []);
    expect(second.report.window.reread).toEqual(["tuesday", expect.stringContaining(" to ")]);
  });

  test("backups and a dry run count a proof only while its objects are there, and change no state", async () => {
    const { lab, steps } = shared;
    const drill = await lab.drill(WINDOW);
    const json = async (...args) => JSON.parse((await lab.call([...args, drill, "--json"], { out: false })).stdout);
    const statesIn = (report) => [2, 4, 7].map((step) => stateAt({ report }, steps[step], { hoursLater: 13 }));
    expect(statesIn(await json("backups"))).toEqual(["proved", "proved", "proved"]);

    await rename(join(lab.backups, "monday"), lab.path("expired"));
    await rename(walOf(7), lab.path("aside"));
    try {
      const listing = await json("backups");
      expect(statesIn(listing)).toEqual(["unproved", "proved", "lost"]);
      expect(listing.window.losses).toMatchObject([{ name: `wal:${steps[7].segment}` }]);
    } finally {
      await rename(lab.path("aside"), walOf(7));
    }
    const { window } = await json("run", "--dry-run").finally(() =>
      rename(lab.path("expired"), join(lab.backups, "monday")),
    );
    expect(window).toMatchObject({ backups: ["tuesday", "wednesday"], proofsLeft: 0 });
    expect(window.obstacles).toEqual([expect.stringContaining("reaches back only")]);
    await execa("diff", ["-r", lab.path("state"), lab.path("proved")]);
  });

  test("without a window, a report has the listing's times on each side of a hole", async () => {
    const { lab, steps } = shared;
    await rename(walOf(3), lab.path("aside"));
    const { report } = await lab.run().finally(() => rename(lab.path("aside"), walOf(3)));
    const isListed = (step) =>
      report.recoverable.some(({ from, to }) => {
        const time = parseTime(steps[step].after) + 13 * 3600e6;
        return parseTime(from) <= time && time <= parseTime(to);
      });
    expect([1, 3, 5, 7].map(isListed)).toEqual([false, false, true, true]);
  });

  test("init switches on what would outlast the oldest backup, and a hole cuts that short", async () => {
    const { lab } = shared;
    const init = async (file) => {
      const { stderr } = await lab.init(file);
      return { stderr, window: parse(await readFile(lab.path(file), "utf8")).objectives?.window };
    };
    expect(await init("sound.yaml")).toEqual({ window: "2d", stderr: expect.stringContaining("more restores") });
    await rename(walOf(5), lab.path("aside"));
    const cut = await init("cut.yaml").finally(() => rename(lab.path("aside"), walOf(5)));
    expect(cut).toEqual({ window: "1d", stderr: expect.stringContaining(shared.steps[5].segment) });
  });

  test("a longer promise than the repository keeps is missed, with how far it is proved", async () => {
    const outcome = await shared.lab.run({ objectives: { window: "14d" } });
    expect(outcome.exitCode, outcome.printed).toBe(3);
    expect(outcome.report.window).toMatchObject({ restored: [], provedFrom: shared.first.report.window.provedFrom });
    expect(outcome.report.window.spans[0]).toMatchObject({ state: "unproved", why: expect.stringContaining("reach") });
  });

  test("a spent budget leaves the older nights to the next run", async () => {
    await forget();
    const keys = { ...WINDOW, window: { budget: "1ms" } };
    const outcome = await shared.lab.run(keys);
    expect(outcome.exitCode, outcome.printed).toBe(3);
    expect(outcome.report.window).toMatchObject({ restored: ["wednesday", "tuesday"], isOutOfTime: true });
    expect(outcome.report.window.spans[0]).toMatchObject({ state: "unproved", backup: "monday" });
    expectMet(await shared.lab.run(keys), ["monday", "tuesday"]);
  });

  test("rot in WAL is found, stays until it is accepted or mended, and hides no other loss", async () => {
    const { lab, steps } = shared;
    const name = `wal:${steps[5].segment}`;
    await rot(walOf(5), 20_000);
    const found = await lab.run(WINDOW);
    expectFailure(found, "wal-corrupt", steps[5].segment);
    expect(found.report.failure.message).toContain("can no longer be recovered. Later points are not affected.");
    expect(found.report.failure.hint).toContain(name);
    expect([5, 7].map((step) => stateAt(found, steps[step], { hoursLater: 1 }))).toEqual(["lost", "proved"]);
    expect([4, 5].map((step) => stateAt(found, steps[step]))).toEqual(["lost", "lost"]);

    const accepting = { ...WINDOW, window: { accept: [{ loss: name, reason: "a bad disk" }] } };
    const accepted = await lab.run(accepting);
    expectMet(accepted, []);
    expect(accepted.report.window.losses).toMatchObject([{ name, accepted: "a bad disk" }]);
    await rename(walOf(3), lab.path("aside"));
    expectFailure(await lab.run(accepting), "wal-gap", steps[3].segment);

    await rename(lab.path("aside"), walOf(3));
    await rot(walOf(5), 20_000);
    const mended = await lab.run(WINDOW);
    expectMet(mended);
    expect(mended.report.window.losses).toEqual([]);
  });

  test("damage behind an accepted loss, before the next backup, is a loss of its own", async () => {
    const { lab, steps } = shared;
    await rm(walOf(4));
    await flip(walOf(5), 20_000);
    const accept = [{ loss: `wal:${steps[4].segment}`, reason: "a bad disk" }];
    expectFailure(await lab.run({ ...WINDOW, window: { accept } }), "wal-corrupt", steps[5].segment);
  });

  test("mirrors that share their backups do not share the proof of their WAL", { tags: "long" }, async () => {
    const { lab } = shared;
    await execa("cp", ["-a", lab.wal, join(lab.repo, "copy")]);
    await rot(join(lab.repo, "copy", shared.steps[5].segment), 20_000);
    const source = {
      type: "basebackup",
      backups: [lab.backups, lab.backups],
      wal: [lab.wal, "./repo/copy"],
      mirror: 2,
    };
    const outcome = await lab.run({ objectives: { window: "30h" }, source });
    expectFailure(outcome, "wal-corrupt", shared.steps[5].segment);
    expect(outcome.report.window.reread).toEqual([]);
  });

  test("an archive that has lost its end does not pass for an idle one", async () => {
    await rm(walOf(8));
    expectFailure(await shared.lab.run(WINDOW), "wal-gap", shared.steps[8].segment);
  });

  test("damage that an ad hoc run meets is kept, and the backup before it is proved in its place", async () => {
    const { lab, steps } = shared;
    await rot(join(lab.backups, "tuesday/global/pg_control"), 40);
    expectFailure(await lab.call(["run", await lab.drill(WINDOW), "--backup", "tuesday"]), "backup-damaged");
    const status = await lab.call(["status", lab.path("drill.yaml")], { out: false });
    expect([status.exitCode, status.stdout]).toEqual([1, expect.stringContaining("tuesday")]);
    const outcome = await lab.run(WINDOW);
    expectFailure(outcome, "backup-damaged", "tuesday");
    expect(outcome.report.failure.message).toContain("can still be recovered from monday");
    expect(stateAt(outcome, steps[5])).toBe("proved");
  });

  test("a value that rots in a backup without checksums shows against its neighbours, and no report has it", async () => {
    const { lab, account } = shared;
    const file = join(lab.backups, "tuesday", account);
    await rot(file, (await readFile(file)).indexOf("balance-100") + 8, 1);
    const outcome = await lab.run(WINDOW);
    expectFailure(outcome, "backups-disagree", 'public.account in the database "club"');
    expect(outcome.report.window.losses).toMatchObject([
      { name: expect.stringContaining("tuesday"), standIn: "monday" },
    ]);
    expect((await execa("grep", ["-rl", "balance-", lab.path("state")], { reject: false })).stdout).toBe("");
  });

  test("a target's failure is announced before the window's work, and once", async () => {
    const { lab } = shared;
    await forget();
    const ledgers = [];
    const server = createServer(async (_, response) => {
      ledgers.push(await readLedger(lab));
      response.end();
    });
    await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
    const notify = [{ type: "webhook", url: `http://127.0.0.1:${server.address().port}/` }];
    const checks = [{ name: "never", type: "sql", query: "select 1" }];
    const outcome = await lab.run({ objectives: { window: "30h" }, notify, checks }).finally(() => server.close());
    expectFailure(outcome, "check-failed");
    expect(ledgers).toEqual([expect.stringContaining('"restored":[]')]);
    expect(outcome.stderr).toContain("is proved.");
    expectMet(await lab.run({ objectives: { window: "30h" } }), []);
  });
});

test("the window follows a recovery to an earlier point, and proves the steps that it abandoned", async ({ lab }) => {
  lab.defaults.integrity = "off";
  const first = await lab.cluster();
  await first.restartWithClock("-2d");
  await first.step();
  await first.backup("monday", [], { settle: false });
  await first.restartWithClock("-1d");
  for (let n = 2; n <= 4; n++) await first.step();
  await first.stop();
  const second = await startFromBackup(lab, "monday", "second", { until: first.steps[2].after });
  await second.step();
  await second.backup("today");
  await second.step();
  await second.stop();

  const keys = { objectives: { window: "36h" } };
  const outcome = await lab.run(keys);
  expectMet(outcome, ["monday", "today"]);
  const states = outcome.report.window.spans.map(({ state }) => state);
  expect(states).toEqual(["proved", "no-primary", "proved", "proved", "idle"]);
  await flip(join(lab.wal, first.steps[4].segment), 20_000);
  const damaged = await lab.run(keys);
  expectFailure(damaged, "wal-corrupt", first.steps[4].segment);
  expect([first.steps[4], second.steps[3]].map((step) => stateAt(damaged, step))).toEqual(["lost", "proved"]);
});

test("for dumps the window is how far back loadable ones go", { tags: "long" }, async ({ lab }) => {
  const live = await lab.cluster();
  await live.step();
  const script = await lab.sh("pg_dump", ...live.flags, "club");
  await live.stop();
  const store = async (days, text) => {
    const [file, time] = [join(lab.backups, `club-${days}.sql`), new Date(Date.now() - days * 86_400_000)];
    await writeFile(file, `${text}\n-- ${days}\n`);
    await utimes(file, time, time);
  };
  for (const days of [3, 2, 1]) await store(days, script);
  const keys = { source: { type: "dump", path: "./repo/backups" }, integrity: "off", objectives: { window: "36h" } };
  expectMet(await lab.run(keys), ["club-2.sql"]);
  const { stderr } = await lab.init("first.yaml");
  expect(stderr).toMatch(/window is 2d.*up to 2 more restores/);
  await store(2, script.replace("\n1\tstudent1@", "\nx\tstudent1@"));
  const outcome = await lab.run(keys);
  expect(outcome.exitCode, outcome.printed).toBe(1);
  expect(outcome.report.window.spans[0]).toMatchObject({ state: "lost", backup: "club-2.sql" });
});
