import { mkdir, rm, utimes, writeFile } from "node:fs/promises";
import { gzipSync } from "node:zlib";
import { expect } from "vitest";
import { scanDumps } from "../../../src/sources/dump/scan.ts";
import { keepSightings, recallSightings } from "../../../src/state/dump-sightings.ts";
import { DiskStorage } from "../../../src/storage/disk.ts";
import { never, test } from "../../support/desk.ts";

const HOUR = 3_600_000;
const drill = { name: "club", history: {} };

const script = (rows, key = "") =>
  `--\n-- PostgreSQL database dump\n--\n${key && `\\restrict ${key.repeat(63)}\n`}CREATE TABLE t (\n    n text\n);\n` +
  `COPY t (n) FROM stdin;\n${rows}\n\\.\n--\n-- PostgreSQL database dump complete\n--\n`;
const LARGE = "0123456789abcde\n".repeat(600_000);

/** Lists a folder that holds only `files`, as `[name, content, hours old]`, and gives each dump's age, newest first. */
async function agesOf(desk, ...files) {
  await rm(desk.path("dumps"), { recursive: true, force: true });
  await mkdir(desk.path("dumps"));
  for (const [name, content, hours] of files) {
    const time = new Date(Date.now() - hours * HOUR);
    await writeFile(desk.path("dumps", name), content);
    await utimes(desk.path("dumps", name), time, time);
  }
  const { sightings: earlier } = await recallSightings(drill, never);
  const { dumps, sightings } = await scanDumps(new DiskStorage(desk.path("dumps")), { earlier }, never);
  await keepSightings(drill, sightings, never);
  return dumps.map(({ label, takenAt }) => `${label} ${Math.round((Date.now() - takenAt / 1000) / HOUR)}`);
}

test("a dump keeps its age when it is copied, renamed, compressed or away for a night", async ({ desk }) => {
  await agesOf(desk, ["a.sql", script("old"), 50], ["b.sql", script("new"), 26]);
  expect(await agesOf(desk, ["a.sql", script("old"), 0], ["b.sql", script("new"), 1])).toEqual([
    "b.sql 26",
    "a.sql 50",
  ]);
  expect(await agesOf(desk, ["b.sql", script("now"), 0])).toEqual(["b.sql 0"]);
  expect(await agesOf(desk, ["c.sql.gz", gzipSync(script("old")), 0])).toEqual(["c.sql.gz 50"]);
});

test("a copy is dated by its original beside it, and by the time in its gzip header", async ({ desk }) => {
  const zipped = gzipSync(script("zipped"));
  zipped.writeUInt32LE(Math.round((Date.now() - 70 * HOUR) / 1000), 4);
  const files = [
    ["a.sql", script("one"), 30],
    ["b.sql", script("one"), 0],
    ["c.sql.gz", zipped, 0],
  ];
  expect(await agesOf(desk, ...files)).toEqual(["b.sql 30", "a.sql 30", "c.sql.gz 70"]);
});

test("large dumps are told apart by their ends, or by pg_dump's random key", async ({ desk }) => {
  await agesOf(desk, ["a.sql", script(`${LARGE}1`), 30], ["b.sql", script(LARGE, "k"), 40]);
  const ages = await agesOf(
    desk,
    ["c.sql", script(`${LARGE}1`), 0],
    ["d.sql", script(`${LARGE}2`), 1],
    ["e.sql.gz", gzipSync(script(LARGE, "k"), { level: 1 }), 0],
    ["f.sql", script(LARGE, "m"), 2],
  );
  expect(ages).toEqual(["d.sql 1", "f.sql 2", "c.sql 30", "e.sql.gz 40"]);
});

test("a file that is dated in the future is no newer than when it was first seen", async ({ desk }) => {
  expect(await agesOf(desk, ["a.sql", script("one"), -48])).toEqual(["a.sql -48"]);
  expect(await agesOf(desk, ["a.sql", script("one"), -48])).toEqual(["a.sql 0"]);
});
