import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startFromBackup } from "../../support/failover.ts";
import { FAULTS, FaultProxy, inColdStorage } from "../../support/fault-proxy.ts";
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
  const live = await lab.cluster({ stock: true });
  await live.backup("plain");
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

test("recovers a plain backup, although a bucket keeps none of its empty folders", { tags: "long" }, async () => {
  const outcome = await lab.run({ source: sourceAt("backups/plain") });
  expectPassed(outcome, 2);
  expect(outcome.report.source.remote).toBe(true);
});

test("finds no backup under an empty prefix", async () => {
  expectFailure(await lab.run({ source: sourceAt("nothing") }), "no-backup");
});

test("a restore that lost the bucket part way through a tar asks only for the rest", async () => {
  const proxy = await FaultProxy.start(s3.endpoint);
  const args = [
    "restore",
    await lab.drill({ source: sourceAt("backups/tar") }),
    "--to",
    lab.path("resumed"),
    "--resume",
  ];
  const startsOfTar = () =>
    proxy.requests.filter(({ url }) => url.includes("/base.tar.gz")).map(({ range }) => Number(/\d+/.exec(range)));
  proxy.choose = ({ url, headers }) =>
    url.includes("/base.tar.gz") &&
    Number(/\d+/.exec(headers.range)) >= 4 * 2 ** 20 &&
    FAULTS.status(403, "AccessDenied");
  expectFailure(await lab.call(args, { env: proxy.env }), "source-unavailable", "", 4);
  Object.assign(proxy, { choose: () => undefined, requests: [] });
  expectPassed(await lab.call(args, { env: proxy.env }), 2);
  await proxy.stop();
  // The listing reads its label, which is in the first part.
  expect(startsOfTar().filter((start) => start === 0).length).toBeLessThanOrEqual(1);
  expect(startsOfTar().some((start) => start > 3 * 2 ** 20 && start <= 4 * 2 ** 20)).toBe(true);
});

async function through(choose, args = [], keys = {}) {
  const proxy = await FaultProxy.start(s3.endpoint);
  onTestFinished(() => proxy.stop());
  proxy.choose = choose;
  const [command = "run", ...flags] = args;
  return lab.call([command, await lab.drill({ source: sourceAt("backups"), ...keys }), ...flags], {
    env: proxy.env,
    ...(command === "backups" && { out: false }),
  });
}

test("a bucket that stays away is waited for in sight, and then named rather than called a stall", async () => {
  const away = ({ url, headers }) => headers.range && url.includes(steps.after.segment) && FAULTS.status(503);
  const outcome = await through(away, [], { sandbox: { stallAfter: "4s" } });
  expectFailure(outcome, "source-unavailable", `${bucket} has been unavailable`, 4);
  expect(outcome.printed).toContain("waiting up to 4s");
});

test("an older backup in cold storage is named, and stops only a run that needs it", async () => {
  const isOldWal = (key) => (/[0-9A-F]{24}/.exec(key)?.[0] ?? "Z") <= steps.before.segment;
  const cold = inColdStorage((key) => key.includes("/backups/plain/") || isOldWal(key));
  const outcome = await through(cold);
  expectPassed(outcome, 2);
  const named = outcome.report.assumptions.filter(({ text }) => text.includes("plain"));
  expect(named.map(({ id }) => id)).toEqual(["backup-cold"]);
  expectFailure(await through(cold, [], { target: steps.after.after }), "target-not-reached");
  const listing = JSON.parse((await through(cold, ["backups", "--json"])).stdout);
  expect(listing).toMatchObject({ backups: [{ label: "tar" }], cold: [{ label: "plain" }], damaged: [] });
  expectFailure(
    await through(cold, [], { target: steps.before.after }),
    "source-unavailable",
    "plain must be thawed",
    4,
  );
});

test("a part of the window that has gone cold keeps its proof, and without one is unproved", {
  tags: "long",
}, async () => {
  const isOldWal = (key) => (/[0-9A-F]{24}/.exec(key)?.[0] ?? "Z") <= steps.before.segment;
  const cold = inColdStorage((key) => key.includes("/backups/plain/") || isOldWal(key));
  const keys = { name: "cold", integrity: "off", objectives: { window: "1h" } };
  const partOf = ({ report }) => report.window.spans.at(1);
  expect(partOf(await through(cold, [], keys))).toMatchObject({
    state: "unproved",
    why: expect.stringContaining("cold"),
  });
  const warm = await through(() => undefined, [], keys);
  expect(partOf(warm)).toMatchObject({ state: "proved", backup: "plain" });
  const later = await through(cold, [], keys);
  expect(partOf(later), later.printed).toEqual(partOf(warm));
  expect(later.report.failure).toBeNull();
});

test("neither a cold newest backup nor cold WAL after it is passed over", async () => {
  const outcome = await through(inColdStorage((key) => key.includes("/backups/tar/")));
  expectFailure(outcome, "source-unavailable", "/backups/tar/base.tar.gz is in cold storage", 4);
  expect(outcome.report.failure.hint).toMatch(/restore-object.*--backup plain/);
  const { segment } = steps.after;
  expectFailure(
    await through(inColdStorage((key) => key.endsWith(segment))),
    "source-unavailable",
    `${segment} is in cold`,
    4,
  );
});

test("cold timelines are judged by when they were stored, and never guessed at", { tags: "long" }, async () => {
  const own = await Lab.create();
  onTestFinished(() => own.close());
  own.defaults.integrity = "off";
  const first = await own.cluster();
  await first.backup("monday");
  const { after } = await first.step();
  await first.step();
  await first.stop();
  const second = await startFromBackup(own, "monday", "second", { until: after });
  await second.sql("insert into step values (20)");
  await second.step();
  const url = await s3.bucket();
  await s3.upload(own.repo, url);
  const old = await readdir(own.wal);
  await second.backup("tuesday", ["-Ft", "-Z1"]);
  // A bucket's times are whole seconds.
  await sleep(1000);
  await second.step();
  await second.stop();
  const late = (await readdir(own.wal)).filter((name) => !old.includes(name));
  for (const name of late) await s3.put(`${url}/wal/${name}`, await readFile(join(own.wal, name)));
  const proxy = await FaultProxy.start(s3.endpoint);
  onTestFinished(() => proxy.stop());
  const source = { type: "basebackup", backups: `${url}/backups`, wal: `${url}/wal` };

  proxy.choose = inColdStorage((key) => /\/00000002\w{16}$/.test(key));
  expectFailure(await own.run({ source }, { env: proxy.env }), "source-unavailable", "hides which timeline", 4);

  await s3.upload(join(own.backups, "tuesday"), `${url}/backups/tuesday`);
  proxy.choose = inColdStorage((key) => key.includes("/monday/") || old.some((name) => key.endsWith(name)));
  expectPassed(await own.run({ source }, { env: proxy.env }), 22);
});
