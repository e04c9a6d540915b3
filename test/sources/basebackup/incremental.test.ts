import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { noDocker, useDocker } from "../../support/docker.ts";
import { expectFailure, expectPassed, flip, type Lab } from "../../support/lab.ts";
import { labFor, TEST_MAJOR } from "../../support/shared-lab.ts";
import { altered, without } from "../contract.ts";

useDocker();

describe.skipIf(noDocker)(`an incremental chain${noDocker ? ` (skipped: ${noDocker})` : ""}`, () => {
  let lab: Lab;
  let student: string;

  beforeAll(async () => {
    lab = await labFor(TEST_MAJOR === 17 ? 17 : 18);
    const live = await lab.cluster({ conf: "summarize_wal = on" });
    await lab.sh("mkdir", lab.path("space"));
    await live.sql(`create tablespace fast location '${lab.path("space")}'; alter table step set tablespace fast`);
    student = await live.sql("select pg_relation_filepath('student')");
    const plain = (name) => ["-T", `${lab.path("space")}=${join(lab.repo, `${name}-space`)}`];
    const after = (name) => ["--incremental", join(lab.backups, name, "backup_manifest")];
    for (const [name, flags] of [
      ["monday", plain("monday")],
      ["tuesday", ["-Ft", "-Z1", ...after("monday")]],
      ["wednesday", [...plain("wednesday"), ...after("tuesday")]],
    ]) {
      await live.step();
      await live.backup(name, flags, { settle: false });
    }
    await live.step();
    await live.stop();
  });
  afterAll(() => lab.close());

  test("is combined, across formats and tablespaces", async () => {
    const outcome = await lab.run();
    expectPassed(outcome, 4);
    expect(outcome.report.recovery.backup).toBe("wednesday");
  });

  test("fails when a member is missing, although the full backup could serve", async () => {
    expectFailure(await without(lab, join(lab.backups, "tuesday"), () => lab.run()), "backup-damaged", "wednesday");
  });

  test("fails when a file of the full backup is altered", async () => {
    const path = join(lab.backups, "monday", student);
    expectFailure(
      await altered(
        path,
        () => flip(path, 7000),
        () => lab.run(),
      ),
      "backup-damaged",
      student,
    );
  });
});
