import { randomBytes } from "node:crypto";
import { mkdir, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { constants, gzipSync } from "node:zlib";
import { execa } from "execa";
import { afterEach, expect, vi } from "vitest";
import { test } from "../../support/lab.ts";
import { fetchContents, withSource } from "../contract.ts";

const SOURCE = { type: "basebackup", backups: "repo/backups", wal: "repo/wal" };
const SUFFIXES = { gzip: ".gz", zstd: ".zst", lz4: ".lz4", xz: ".xz", bzip2: ".bz2" };
const WRITTEN_BYTES = 200_000;
const SEGMENT = Buffer.concat([Buffer.from("10d1", "hex"), randomBytes(WRITTEN_BYTES)], 4 * 1024 * 1024);
const nameOf = (number) => `0000000100000000000000${String(number).padStart(2, "0")}`;
const NAME = nameOf(1);

async function compress(program, content, ...flags) {
  return Buffer.from(
    (await execa(program, ["-1", "-c", ...flags], { input: content, encoding: "buffer", stripFinalNewline: false }))
      .stdout,
  );
}

const fetchOne = async (lab, name) =>
  (await withSource(lab, SOURCE, (source) => fetchContents(lab, source, [name])))[0];

afterEach(() => vi.unstubAllEnvs());

test("decodes an archive that mixes every compression, whatever the suffixes say", async ({ lab }) => {
  const files = {
    [NAME]: SEGMENT,
    [`${nameOf(2)}.gz`]: await compress("zstd", SEGMENT),
    [nameOf(3)]: gzipSync(SEGMENT),
  };
  for (const [index, [program, suffix]] of Object.entries(SUFFIXES).entries()) {
    files[nameOf(index + 4) + suffix] = await compress(program, SEGMENT);
  }
  for (const [name, content] of Object.entries(files)) await writeFile(join(lab.wal, name), content);
  await withSource(lab, SOURCE, async (source, { wal }) => {
    const contents = await fetchContents(lab, source, [...wal]);
    expect(contents.map((content) => content.equals(SEGMENT))).toEqual(Array(8).fill(true));
  });
});

test("lists only WAL, under PostgreSQL's names", async ({ lab }) => {
  const strays = [`${nameOf(5)}.tmp`, `${nameOf(6)}.00000028.backup`, `.${nameOf(7)}.Xy12`, "README"];
  const wal = [`${NAME}.gz`, `${nameOf(2)}.gz.partial`, `${nameOf(3)}.partial.zst`, "00000002.history.gz"];
  for (const name of [...strays, ...wal]) await writeFile(join(lab.wal, name), "");
  await mkdir(join(lab.wal, nameOf(8)));
  const names = await withSource(lab, SOURCE, (_, catalogue) => [...catalogue.wal].sort());
  expect(names).toEqual([NAME, `${nameOf(2)}.partial`, `${nameOf(3)}.partial`, "00000002.history"]);
});

test.for(Object.keys(SUFFIXES))("names a segment whose %s stream is cut short", async (program, { lab }) => {
  await writeFile(join(lab.wal, NAME + SUFFIXES[program]), (await compress(program, SEGMENT)).subarray(0, 9000));
  await expect(fetchOne(lab, NAME)).rejects.toMatchObject({
    code: "wal-corrupt",
    message: expect.stringContaining(NAME),
  });
});

test("keeps all that pg_receivewal has flushed to a compressed partial", async ({ lab }) => {
  const written = SEGMENT.subarray(0, WRITTEN_BYTES);
  const unended = {
    ".gz": gzipSync(written, { finishFlush: constants.Z_SYNC_FLUSH }),
    ".lz4": (await compress("lz4", written, "-B4", "--no-frame-crc")).subarray(0, -4),
  };
  for (const [index, [suffix, content]] of Object.entries(unended).entries()) {
    await writeFile(join(lab.wal, `${nameOf(index)}${suffix}.partial`), content);
    const fetched = await fetchOne(lab, `${nameOf(index)}.partial`);
    expect([suffix, fetched.length, fetched.equals(written)]).toEqual([suffix, WRITTEN_BYTES, true]);
  }
});

test("does not excuse a finished partial that is cut short", async ({ lab }) => {
  await writeFile(join(lab.wal, `${NAME}.partial.gz`), gzipSync(SEGMENT).subarray(0, 9000));
  await expect(fetchOne(lab, `${NAME}.partial`)).rejects.toMatchObject({ code: "wal-corrupt" });
});

test("follows a segment that a job compresses during the run", async ({ lab }) => {
  await writeFile(join(lab.wal, NAME), SEGMENT);
  await writeFile(join(lab.wal, `${NAME}.gz`), gzipSync(SEGMENT).subarray(0, 9000));
  await withSource(lab, SOURCE, async (source) => {
    expect((await fetchContents(lab, source, [NAME]))[0].equals(SEGMENT)).toBe(true);
    await writeFile(join(lab.wal, `${NAME}.gz`), gzipSync(SEGMENT));
    await rm(join(lab.wal, NAME));
    expect((await fetchContents(lab, source, [NAME]))[0].equals(SEGMENT)).toBe(true);
  });
});

test.for(["gzip", "zstd"])("leaves the zeros of a %s segment as a hole", async (program, { lab }) => {
  await writeFile(join(lab.wal, NAME), await compress(program, SEGMENT));
  await withSource(lab, SOURCE, (source) => source.fetchWal([NAME], lab.scratch, new AbortController().signal));
  const { size, blocks } = await stat(join(lab.scratch, NAME));
  expect(size).toBe(SEGMENT.length);
  expect(blocks * 512).toBeLessThan(2 * WRITTEN_BYTES);
});

test("blames a missing decompressor on this machine", async ({ lab }) => {
  await writeFile(join(lab.wal, `${NAME}.xz`), await compress("xz", SEGMENT));
  vi.stubEnv("PATH", "/nonexistent");
  await expect(fetchOne(lab, NAME)).rejects.toMatchObject({
    code: "source-unavailable",
    hint: expect.stringContaining("xz-utils"),
  });
});
