import { readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { startFromBackup } from "../../support/failover.ts";
import { expectFailure, expectPassed, flip, test } from "../../support/lab.ts";
import { findStored, PGBACKREST_SOURCE, pgbackrestCluster } from "../../support/pgbackrest.ts";
import { sharedLab } from "../../support/shared-lab.ts";

async function sync(lab, name) {
  await lab.sh("mkdir", join(lab.repo, name));
  await lab.sh("cp", "-a", lab.backups, lab.wal, join(lab.repo, name));
}

/** "." is the archive that production writes to. */
function drillOf(lab, names, more = {}) {
  const [backups, wal] = ["backups", "wal"].map((part) => names.map((name) => `./repo/${name}/${part}`));
  return lab.drill({ source: { type: "basebackup", backups, wal, ...more }, integrity: "off" });
}

const restore = async (lab, drill, ...args) =>
  lab.call(["restore", await drill, "--to", lab.path(`recovered${lab.calls}`), ...args]);
const said = ({ report }, id) => report.assumptions.flatMap((each) => (each.id === id ? each.text : [])).join(" ");

describe("one timeline, with a mirror that stopped at step 3 and a twin", () => {
  const shared = sharedLab(async (lab) => {
    const live = await lab.cluster();
    await live.step();
    await live.backup("monday");
    for (let n = 2; n <= 3; n++) await live.step();
    await sync(lab, "stale");
    await live.backup("tuesday", [], { settle: false });
    for (let n = 4; n <= 5; n++) await live.step();
    await live.stop();
    await sync(lab, "twin");
    return { steps: live.steps };
  });

  test("takes the furthest, whichever the drill file names, and names one that does not answer", async () => {
    const { lab } = shared;
    await lab.sh("mkdir", "-p", join(lab.repo, "empty/backups"), join(lab.repo, "empty/wal"));
    const drill = await drillOf(lab, ["stale", "unmounted", ".", "empty"], { mirror: 1 });
    const outcome = await restore(lab, drill);
    expectPassed(outcome, 5);
    expect(said(outcome, "mirror-chosen")).toMatch(/^Mirror 3 .* Mirror 1 .* ends earlier/);
    expect(said(outcome, "mirror-unanswered")).toMatch(/unmounted.*is empty/);
    expectPassed(await lab.call(["run", drill]), 3);

    const listing = JSON.parse((await lab.call(["backups", drill, "--json"], { out: false })).stdout);
    expect(listing.mirrors.map(({ isShown, answered }) => [isShown, answered])).toEqual([
      [false, true],
      [false, false],
      [true, true],
      [false, false],
    ]);
    const extracted = await lab.call(["extract", drill, "--table", "step"]);
    expect(extracted.report.extract.tables).toEqual([{ table: "public.step", rows: 5 }]);
    expect((await restore(lab, drill, "--mirror", 5)).exitCode).toBe(2);
  });

  test("goes on from a damaged mirror to one that reaches as far", async () => {
    const { lab, steps } = shared;
    await flip(join(lab.wal, steps[4].segment), 20_000);
    const drill = await drillOf(lab, [".", "stale", "twin"]);
    const outcome = await restore(lab, drill);
    expectPassed(outcome, 5);
    expect(said(outcome, "mirror-failed")).toContain(steps[4].segment);
    const listed = await lab.call(["transactions", drill, "--table", "step", "--json"]);
    expect(JSON.parse(listed.stdout).map(({ xid }) => Number(xid))).toEqual([steps[4].xid, steps[5].xid]);
  });

  test.for([
    ["a hole", "wal-gap", ({ lab, steps }) => rm(join(lab.wal, steps[4].segment))],
    ["a damaged end", "wal-corrupt", ({ lab, steps }) => flip(join(lab.wal, steps[5].segment), 20_000)],
  ])("after %s, one that ends earlier needs --mirror", async ([, code, damage]) => {
    const { lab } = shared;
    await damage(shared);
    const args = ["restore", await drillOf(lab, ["stale", "."]), "--to", lab.path(code), "--resume"];
    const refused = await lab.call(args);
    expectFailure(refused, code);
    expect(refused.report.failure.hint).toMatch(/--mirror 1, which loses/);
    const chosen = await lab.call([...args, "--mirror", 1]);
    expectPassed(chosen, 3);
    expect(said(chosen, "mirror-chosen")).toContain("That loses");
  });

  test("an earlier mirror serves a point for which the furthest has no backup, but no point beyond its end", async () => {
    const { lab, steps } = shared;
    await rm(join(lab.backups, "monday"), { recursive: true });
    const drill = await drillOf(lab, [".", "stale"]);
    for (const target of [steps[2].after, `xid:${steps[2].xid}`]) {
      const outcome = await restore(lab, drill, "--target", target);
      expectPassed(outcome, 2);
      expect(outcome.report.discarded.isLowerBound).toBe(true);
    }
    await rm(join(lab.backups, "tuesday"), { recursive: true });
    const beyond = await restore(lab, drill, "--target", steps[4].after);
    expectFailure(beyond, "no-backup");
    expect(beyond.report.failure.hint).toContain("--mirror 2 with the target latest");
  });
});

test("a mirror that holds more WAL of a timeline which production left is not the furthest", { tags: "long" }, async ({
  lab,
}) => {
  const live = await lab.club();
  await sync(lab, "old");
  const recovered = await startFromBackup(lab, "monday", "recovered", { until: live.steps[2].after });
  await recovered.sql("insert into step values (20)");
  await recovered.archive();
  await recovered.stop();
  expectPassed(await restore(lab, drillOf(lab, ["old", "."])), 20);

  // Now neither has the other's end, and only the two together show what happened.
  for (const n of [4, 5]) await rm(join(lab.wal, live.steps[n].segment));
  const drill = await drillOf(lab, ["old", "."]);
  expectPassed(await restore(lab, drill), 20);
  expectPassed(await restore(lab, drill, "--target", live.steps[4].after), 4);
  const outcome = await restore(lab, drill, "--mirror", 1);
  expectPassed(outcome, 5);
  expect(await readdir(join(outcome.report.recovery.directory, "pg_wal"))).toContain("00000003.history");
});

test("pgBackRest's repositories are mirrors", { tags: "long" }, async ({ lab }) => {
  const second = join(lab.repo, "second");
  const { live, backup } = await pgbackrestCluster(lab, `repo3-path=${second}\nrepo3-retention-full=9`);
  for (const repo of [1, 3]) await backup(`--repo=${repo}`);
  for (let n = 1; n <= 2; n++) await live.step();
  await live.stop();
  await rename(await findStored(join(lab.repo, "pgbackrest"), live.steps[2].segment), lab.path("lost"));
  const drill = await lab.drill({ source: { ...PGBACKREST_SOURCE, repo: 1 }, integrity: "off" });
  const outcome = await restore(lab, drill);
  expectPassed(outcome, 2);
  expect(said(outcome, "mirror-chosen")).toMatch(/^Mirror 3 /);

  const info = await findStored(join(second, "backup"), "backup.info");
  for (const ending of ["", ".copy"]) await flip(info.replace(/(\.copy)?$/, ending), 200);
  const hidden = await restore(lab, drill);
  expectFailure(hidden, "backup-damaged", "hides how far Mirror 3");
  expect(hidden.report.failure.hint).toContain("--mirror 1");
  expectPassed(await restore(lab, drill, "--mirror", 1), 1);
});

test("a tablespace's folder takes nothing over from a mirror whose backup is damaged", async ({ lab }) => {
  await lab.sh("mkdir", lab.path("disk"));
  const before = `create tablespace fast location '${lab.path("disk")}'; alter table student set tablespace fast`;
  await lab.club({ before, flags: ["-Ft"] });
  await sync(lab, "twin");
  const tar = (await readdir(join(lab.backups, "monday"))).find((name) => /^\d+\.tar$/.test(name));
  await flip(join(lab.backups, "monday", tar), 10_000);
  const mapping = `${tar.replace(".tar", "")}=${lab.path("fast")}`;
  const outcome = await restore(lab, drillOf(lab, [".", "twin"]), "--tablespace", mapping);
  expectPassed(outcome, 5);
  expect(said(outcome, "mirror-failed")).toContain("Mirror 1");
  expect(await readdir(lab.path("fast"))).toEqual([expect.stringMatching(/^PG_/)]);
});

test("rot that only the integrity check finds, in a backup without checksums, leads on to its twin", {
  tags: "long",
}, async ({ lab }) => {
  const live = await lab.cluster();
  await live.sql("create table rotten as select generate_series(1, 100)");
  const path = await live.sql("select pg_relation_filepath('rotten')");
  await live.step();
  await live.backup("monday", ["--no-manifest"]);
  await live.step();
  await live.stop();
  await sync(lab, "twin");
  await flip(join(lab.backups, "monday", path), 12);
  const source = { type: "basebackup", backups: ["./repo/backups", "./repo/twin/backups"] };
  const outcome = await restore(lab, lab.drill({ source: { ...source, wal: ["./repo/wal", "./repo/twin/wal"] } }));
  expectPassed(outcome, 2);
  expect(said(outcome, "mirror-failed")).toMatch(/^Mirror 1 .*rotten/);
});
