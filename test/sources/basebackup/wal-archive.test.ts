import { randomBytes } from "node:crypto";
import { mkdir, rename, rm, stat, symlink, utimes, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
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

async function store(lab, files) {
  for (const [path, content] of Array.isArray(files) ? files.map((path) => [path, ""]) : Object.entries(files)) {
    await mkdir(dirname(join(lab.wal, path)), { recursive: true });
    await writeFile(join(lab.wal, path), content);
  }
}

const unreadable = (lab) => withSource(lab, SOURCE, (_, found) => found.unreadableWal.map(({ name }) => name).sort());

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

test("names what is called after WAL but cannot be read, and not what lies beside WAL", async ({ lab }) => {
  const odd = [`${nameOf(2)}.gz.gpg`, `db-${nameOf(3)}`, nameOf("4a"), "day/00000002.history.enc"];
  const beside = [".sha256", ".gz.md5", ".00000028.backup.gpg", ".done", ".tmp", ".gz.part"];
  await store(lab, [NAME, `${NAME}.gpg`, `.${nameOf(8)}.Xy12`, ...odd, ...beside.map((end) => nameOf(9) + end)]);
  await mkdir(join(lab.wal, nameOf(5)));
  await symlink("nowhere", join(lab.wal, nameOf(6)));
  expect(await unreadable(lab)).toEqual([...[2, 3, 5, 6, "4A"].map(nameOf), "00000002.history"]);
});

test("takes one stale temporary file for an interrupted copy, and several for WAL", async ({ lab }) => {
  await store(lab, [NAME, `${nameOf(2)}.tmp`, `${nameOf(3)}.tmp`]);
  await utimes(join(lab.wal, `${nameOf(2)}.tmp`), 1, 1);
  expect(await unreadable(lab)).toEqual([]);
  await utimes(join(lab.wal, `${nameOf(3)}.tmp`), 1, 1);
  expect(await unreadable(lab)).toEqual([2, 3].map(nameOf));
});

test("reads subfolders, but not those of a backup, a server or the filesystem", async ({ lab }) => {
  const backup = ["monday/PG_VERSION", `monday/pg_wal/${nameOf(4)}`];
  const server = [`live/${nameOf(5)}`, `live/archive_status/${nameOf(5)}.ready`];
  await store(lab, [NAME, `2027/01/02/${nameOf(2)}.gz`, `lost+found/${nameOf(3)}`, ...backup, ...server]);
  await symlink("..", join(lab.wal, "2027/loop"));
  expect(await withSource(lab, SOURCE, (_, { wal }) => [...wal].sort())).toEqual([NAME, nameOf(2)]);
});

test("reads the fullest of a segment's copies, and never chooses between two that differ", async ({ lab }) => {
  await store(lab, { [`a/${NAME}`]: SEGMENT.subarray(0, 9000), [`b/${NAME}.gz`]: gzipSync(SEGMENT) });
  await store(lab, { [`c/${NAME}.gz`]: gzipSync(SEGMENT).subarray(0, 9000) });
  expect((await fetchOne(lab, NAME)).equals(SEGMENT)).toBe(true);
  await store(lab, { [`d/${NAME}`]: Buffer.from(SEGMENT).fill(7, 5000, 5010) });
  await expect(fetchOne(lab, NAME)).rejects.toMatchObject({ code: "wal-corrupt" });
});

test("follows a segment that is filed away during the run, and rounds its time up", async ({ lab }) => {
  await store(lab, { [NAME]: SEGMENT, "day/README": "" });
  await utimes(join(lab.wal, NAME), 100, 100);
  await withSource(lab, SOURCE, async (source) => {
    await rename(join(lab.wal, NAME), join(lab.wal, "day", NAME));
    expect(await source.storedBy(NAME, new AbortController().signal)).toBe(101e6);
    expect((await fetchContents(lab, source, [NAME]))[0].equals(SEGMENT)).toBe(true);
  });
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
