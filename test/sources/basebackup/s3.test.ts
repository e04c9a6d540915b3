import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { expectFailure, expectPassed, Lab } from "../../support/lab.ts";
import { useS3 } from "../../support/s3.ts";
import { sourceContract } from "../contract.ts";

const s3 = useS3();
let lab: Lab;
let bucket: string;
let steps: object;
const sourceAt = (backups) => ({ type: "basebackup", backups: `${bucket}/${backups}`, wal: `${bucket}/wal/` });

beforeAll(async () => {
  lab = await Lab.create();
  const live = await lab.cluster();
  await live.backup("plain", [], { settle: false });
  const before = await live.step();
  await live.backup("tar", ["-Ft", "-Z1"]);
  steps = { before, after: await live.step() };
  await live.stop();
  bucket = await s3.bucket();
  await s3.upload(lab.repo, bucket);
});
afterAll(() => lab.close());

sourceContract(() => ({
  lab,
  ...steps,
  source: sourceAt("backups"),
  absent: { type: "basebackup", backups: "s3://no-such-bucket/backups" },
  async withoutWal(name, work) {
    await s3.remove(`${bucket}/wal/${name}`);
    return work().finally(async () => s3.put(`${bucket}/wal/${name}`, await readFile(join(lab.wal, name))));
  },
}));

test("recovers a plain backup, although a bucket keeps none of its empty folders", async () => {
  const outcome = await lab.run({ source: sourceAt("backups/plain") });
  expectPassed(outcome, 2);
  expect(outcome.report.source.remote).toBe(true);
});

test("finds no backup under an empty prefix", async () => {
  expectFailure(await lab.run({ source: sourceAt("nothing") }), "no-backup");
});
