import { copyFile, open, readdir, readFile, rename, rm, truncate } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import { expectFailure, expectPassed, flip } from "../../support/lab.ts";
import { sharedLab } from "../../support/shared-lab.ts";

const test = onAnyVersion();

describe("an archive that stock PostgreSQL would take for ended", () => {
  const shared = sharedLab(async (lab) => {
    lab.defaults.integrity = "off";
    const { steps } = await lab.club();
    await lab.sh("mkdir", lab.path("other-wal"));
    const other = await lab.cluster({ name: "other", archive: `cp %p ${lab.path("other-wal")}/%f` });
    while ((await other.step()).segment < steps[5].segment);
    await other.stop();
    const label = await readFile(join(lab.backups, "monday/backup_label"), "utf8");
    const start = /file (\w{24})/.exec(label)[1];
    return { steps, start, file: (n) => join(lab.wal, steps[n].segment) };
  });

  async function blank(path, from, length) {
    const file = await open(path, "r+");
    await file.write(Buffer.alloc(length), 0, length, from).finally(() => file.close());
  }
  const lastByte = async (path) => (await readFile(path)).findLastIndex((byte) => byte !== 0);

  test.for([
    ["a record", 3, (path) => flip(path, 20_000)],
    ["a record of the last segment", 5, (path) => flip(path, 20_000)],
    ["the last commit", 5, async (path) => flip(path, (await lastByte(path)) - 32, 1)],
    ["the header", 4, (path) => flip(path, 0, 2)],
    ["a page's header", 5, (path) => flip(path, 8192 * 3 + 8, 1)],
    ["the length of the last segment", 5, (path) => truncate(path, 40_000)],
    ["the end of the last segment, blanked", 5, (path) => blank(path, 8192 * 2, 200_000)],
    ["all of the last segment, blanked", 5, (path) => blank(path, 0, 2 ** 20)],
    ["the name, which another segment has taken", 4, (path) => copyFile(shared.file(3), path)],
    ["the cluster", 4, (path) => copyFile(shared.lab.path("other-wal", shared.steps[4].segment), path)],
  ])("fails on damage to %s, and names the segment", async ([, step, damage]) => {
    await damage(shared.file(step));
    const outcome = await shared.lab.run();
    expectFailure(outcome, "wal-corrupt", shared.steps[step].segment);
    expect(outcome.report.failure.message).toContain("last recoverable time");
    expect(outcome.report.rto.measuredMs).toBeNull();
  });

  test("fails when the very first segment is another cluster's", async () => {
    const { lab, start } = shared;
    await rm(join(lab.backups, "monday/backup_manifest"));
    await copyFile(lab.path("other-wal", start), join(lab.wal, start));
    expectFailure(await lab.run(), "wal-corrupt", start);
  });

  test("fails on a hole before the target, also a time that only the missing segment could confirm", async () => {
    const { lab, steps, file } = shared;
    await rm(file(4));
    for (const target of ["latest", steps[3].after, `xid:${steps[4].xid}`]) {
      expectFailure(await lab.run({ target }), "wal-gap", steps[4].segment);
    }
  });

  test("passes when the hole or the damage lies after the target, and says that there is a hole", async () => {
    const { lab, steps, file } = shared;
    await rm(file(4));
    await flip(file(3), (await lastByte(file(3))) - 4, 2);
    const outcome = await lab.run({ target: steps[2].after });
    expectPassed(outcome, 2);
    expect(outcome.report.assumptions.find(({ id }) => id === "later-hole").text).toContain(steps[4].segment);
  });

  test("replays a final partial segment, short or not, and says so; damage inside it still fails", async () => {
    const { lab, steps, file } = shared;
    const partial = `${file(5)}.partial`;
    await rename(file(5), partial);
    await truncate(partial, Number.parseInt(steps[5].lsn.split("/")[1], 16) % 2 ** 20);
    const outcome = await lab.run();
    expectPassed(outcome, 5);
    expect(outcome.report.assumptions.map(({ id }) => id)).toContain("partial-segment");
    await blank(partial, 8192 * 2, 8192);
    expectFailure(await lab.run(), "wal-corrupt", steps[5].segment);
  });

  test("a partial segment in the middle is a hole", async () => {
    await truncate(shared.file(3), 8192 * 2);
    await rename(shared.file(3), `${shared.file(3)}.partial`);
    expectFailure(await shared.lab.run(), "wal-gap", shared.steps[3].segment);
  });

  test("the backup's own WAL stands in for the archive's, and without either it fails", async () => {
    const { lab, start } = shared;
    await rm(join(lab.wal, start));
    expectPassed(await lab.run(), 5);
    for (const name of await readdir(lab.wal)) await rm(join(lab.wal, name));
    expectFailure(await lab.run(), "wal-gap", "holds no WAL");
    const source = { type: "basebackup", backups: "./repo/backups" };
    const alone = await lab.run({ source });
    expectPassed(alone, 1);
    expect(alone.report.rpo.basis).toBe("measured");
    await rm(join(lab.backups, "monday/pg_wal", start));
    expectFailure(await lab.run({ source }), "wal-gap", start);
  });

  test("a damaged PG_VERSION is the backup's fault, not a version that this machine lacks", async () => {
    await truncate(join(shared.lab.backups, "monday/PG_VERSION"), 1);
    expectFailure(await shared.lab.run(), "backup-damaged", "PG_VERSION");
  });

  test("a backup with no manifest still fails on a damaged pg_control", async () => {
    const { lab } = shared;
    await rm(join(lab.backups, "monday/backup_manifest"));
    await flip(join(lab.backups, "monday/global/pg_control"), 40);
    expectFailure(await lab.run(), "backup-damaged", "pg_control");
  });
});
