/** @module-tag long */
import { existsSync } from "node:fs";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { beforeAll, describe, expect, test } from "vitest";
import { decompress } from "../../../src/formats/compression/decompress.ts";
import { addTablespace, Barman, FAR_CHECK } from "../../support/barman.ts";
import { noDocker, postgresImage, useDocker } from "../../support/docker.ts";
import { expectPassed, Lab } from "../../support/lab.ts";
import { useS3 } from "../../support/s3.ts";
import { suiteFor } from "../../support/suites.ts";
import { fetchContents, newest, restoreNewest, without, withSource } from "../contract.ts";

const XZ = { compression: "xz" };
const s3 = useS3();
useDocker();
let lab: Lab;
let barman: Barman;
let cloud: string;
let full: string;
let formats: string[];

beforeAll(async () => {
  lab = await Lab.create();
  lab.suite = await suiteFor(18);

  formats = ["--xz", "--zstd", "--lz4"];
  barman = await Barman.start(lab, { conf: "summarize_wal = on" });
  const { live } = barman;
  await addTablespace(lab, live);
  await live.step();
  await barman.run(XZ, "archive-wal", "club");
  full = await barman.backup(XZ);
  await live.step();
  await barman.backup(XZ, "--incremental", full);
  const { segment } = await live.step();
  cloud = await s3.bucket();
  await barman.backupToCloud(s3, cloud, "--lz4");
  await live.step();
  await live.step();
  await live.stop();
  await barman.run(XZ, "archive-wal", "club");
  await barman.archiveToCloud(s3, cloud, segment, formats);
  return () => lab.close();
});

describe("the current Barman's server, with PostgreSQL 18", () => {
  test("keeps backup.info in meta/, and an incremental backup builds on a full one", async () => {
    expect(existsSync(barman.path("meta", `${full}-backup.info`))).toBe(true);
    await withSource(lab, barman.source, (_, { backups }) => {
      expect(backups).toMatchObject([{ kind: "full", postgresMajor: 18 }, { kind: "incremental" }]);
    });
  });

  test("an incremental backup whose parent is lost is damaged", async () => {
    const catalogue = () => withSource(lab, barman.source, (_, found) => found);
    const { backups, damaged } = await without(lab, barman.path("meta", `${full}-backup.info`), catalogue);
    expect(backups).toEqual([]);
    expect(damaged.at(-1).problem).toContain(full);
  });

  test("an incremental backup is combined and replayed", async ({ skip }) => {
    skip(noDocker !== undefined, noDocker);
    const sandbox = { type: "container", image: await postgresImage(18) };
    expectPassed(await lab.run({ source: barman.source, sandbox, checks: [FAR_CHECK] }), 5);
  });
});

describe("the current barman-cloud", () => {
  async function expectReadable(url) {
    const source = { type: "barman", path: `${url}/club` };
    expect((await restoreNewest(lab, source)).tablespaces).toHaveLength(1);
    await withSource(lab, source, async (opened, found) => {
      expect(found.wal).toContain(newest(found).startSegment);
      for (const segment of await fetchContents(lab, opened, [...found.wal])) expect(segment.length).toBe(2 ** 20);
    });
  }

  test("its backup and WAL are read", () => expectReadable(cloud));

  // Debian's python3-snappy crashes, so the objects are encoded by cramjam, as later python-snappy releases do.
  test("snappy, which CloudNativePG offers, is read", async () => {
    const snappy = await s3.bucket();
    const encode =
      "import sys, cramjam; sys.stdout.buffer.write(bytes(cramjam.snappy.compress(sys.stdin.buffer.read())))";
    for (const object of await s3.urls(cloud)) {
      const input = await buffer(decompress(Readable.from(await s3.get(object))));
      const name = object.replace(cloud, snappy).replace(/\.(?:gz|xz|zst|lz4)$/, ".snappy");
      const options = { input, encoding: "buffer", stripFinalNewline: false };
      await s3.put(name, name.endsWith(".info") ? input : await lab.exec(["python3", "-c", encode], options));
    }
    await expectReadable(snappy);
  });

  test("zstd and lz4 are among them", async () => {
    const suffixes = (await s3.urls(cloud)).map((object) => object.split(".").at(-1));
    expect(suffixes).toEqual(expect.arrayContaining(["zst", "lz4", "xz"]));
  });
});
