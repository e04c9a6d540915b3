import { createHash, randomBytes } from "node:crypto";
import { closeSync, readFileSync, writeFileSync } from "node:fs";
import { mkdir, mkdtemp, open, readFile, statfs, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import fc from "fast-check";
import { expect, onTestFinished, vi } from "vitest";
import { copyContent, SMALL_FILE_BYTES } from "../../src/backup/unpack/copy-worker/pool.ts";
import { LEAST_UNCACHED_BYTES, openUncached } from "../../src/backup/unpack/copy-worker/uncached.ts";
import { BATCH_FILES, BATCHES_BEFORE_THREADS } from "../../src/backup/unpack/small-files.ts";
import { streamCompressedTar } from "../../src/backup/unpack/stream-tar.ts";
import { unpack } from "../../src/backup/unpack/unpack.ts";
import { TarReader } from "../../src/formats/tar.ts";
import { DiskStorage } from "../../src/storage/disk.ts";
import { flip, Lab, test } from "../support/lab.ts";

const TMPFS = 0x01021994;
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

function manifestOf(files) {
  const lines = Object.entries(files).map(
    ([path, bytes]) =>
      `{ "Path": "${path}", "Size": ${bytes.length}, "Last-Modified": "2027-01-02 03:04:05 GMT", "Checksum-Algorithm": "SHA256", "Checksum": "${sha256(bytes)}" }`,
  );
  const ranges = '"WAL-Ranges": [\n{ "Timeline": 1, "Start-LSN": "0/2000028", "End-LSN": "0/2000100" }\n],\n';
  const body = `{ "PostgreSQL-Backup-Manifest-Version": 1,\n"Files": [\n${lines.join(",\n")}\n],\n${ranges}`;
  return `${body}"Manifest-Checksum": "${sha256(body)}"}\n`;
}

/** Around each size at which a file takes another way, and around a tar's blocks. */
const size = fc
  .tuple(
    fc.constantFrom(...[0, 1, 2, 5].map((times) => times * SMALL_FILE_BYTES), LEAST_UNCACHED_BYTES),
    fc.constantFrom(-513, -512, -1, 0, 1, 512, 7777, 8192),
  )
  .map(([near, more]) => Math.max(0, near + more));

test("files of any size arrive whole by every way, and a changed byte or a cut is damage", { tags: "long" }, async ({
  lab,
}) => {
  const cases = fc.record({
    sizes: fc.array(size, { minLength: 1, maxLength: 5 }),
    packing: fc.constantFrom("plain", "cat", "zstd", "lz4", "gzip"),
    damage: fc.constantFrom("none", "none", "changed", "cut"),
    place: fc.double({ min: 0, max: 0.99, noNaN: true }),
    cacheBytes: fc.constantFrom(0, 0, undefined),
  });
  const property = fc.asyncProperty(cases, async ({ sizes, packing, damage, place, cacheBytes }) => {
    const root = await mkdtemp(lab.path("case-"));
    const files = { backup_label: "x", PG_VERSION: "15", "global/pg_control": "y" };
    for (const [at, bytes] of sizes.entries()) files[`base/${at}`] = randomBytes(bytes);
    for (const folder of ["plain/base", "plain/global", "data", "scratch"])
      await mkdir(join(root, folder), { recursive: true });
    for (const [path, bytes] of Object.entries(files)) await writeFile(join(root, "plain", path), bytes);
    await writeFile(join(root, "manifest"), manifestOf(files));
    const largest = Math.max(...sizes);
    const victim = join(root, `plain/base/${sizes.indexOf(largest)}`);
    const isDamaged = damage !== "none" && largest > 0;
    if (isDamaged && damage === "changed") await flip(victim, Math.floor(largest * place), 1);
    if (isDamaged && damage === "cut" && packing === "plain") await execa("truncate", ["-s", "-1", victim]);
    if (packing !== "plain") {
      const cut = isDamaged && damage === "cut" ? `| head -c ${Math.floor(largest * place)}` : "";
      await execa("sh", ["-c", `tar -C plain -cf - . | ${packing} ${cut} >packed`], { cwd: root });
    }

    const reader = {
      storage: new DiskStorage(root),
      signal: new AbortController().signal,
      onRead() {},
      scratchDir: join(root, "scratch"),
    };
    const [format, path] = packing === "plain" ? ["plain", "plain"] : ["tar", "packed"];
    const contents = { label: "b", format, parts: [{ path, into: "" }], manifest: "manifest", innerManifest: null };
    const unpacking = unpack(reader, contents, { dataDir: join(root, "data"), cacheBytes });
    if (isDamaged) return void (await expect(unpacking).rejects.toMatchObject({ code: "backup-damaged" }));
    expect((await unpacking).restoredBytes).toBe(sizes.reduce((sum, bytes) => sum + bytes, 4));
    for (const [name, bytes] of Object.entries(files))
      expect(sha256(await readFile(join(root, "data", name))), name).toBe(sha256(bytes));
  });
  await fc.assert(property, { seed: 17, numRuns: 50 });
});

test("small files that threads write arrive whole, and one that cannot be made is damage", async ({ lab }) => {
  const files = { backup_label: "x", PG_VERSION: "15", "global/pg_control": "y" };
  for (let n = 0; n < (BATCHES_BEFORE_THREADS + 5) * BATCH_FILES; n++) files[`base/${n}`] = `${n} `.repeat(n % 700);
  for (const folder of ["plain/base", "plain/global"]) await mkdir(lab.path(folder), { recursive: true });
  for (const [path, text] of Object.entries(files)) writeFileSync(lab.path("plain", path), text);
  await writeFile(lab.path("manifest"), manifestOf(files));
  await execa("tar", ["-C", "plain", "-cf", "tar", ...Object.keys(files)], { cwd: lab.root });
  const reader = { storage: new DiskStorage(lab.root), signal: new AbortController().signal, onRead() {} };
  const unpackInto = (format, dataDir) => {
    const parts = [{ path: format, into: "" }];
    return unpack(reader, { label: "b", format, parts, manifest: "manifest", innerManifest: null }, { dataDir });
  };
  for (const format of ["plain", "tar"]) {
    await unpackInto(format, lab.path(`from-${format}`));
    const altered = Object.keys(files).filter(
      (path) => readFileSync(lab.path(`from-${format}`, path), "utf8") !== files[path],
    );
    expect(altered).toEqual([]);
  }

  const clashing = `base/${BATCHES_BEFORE_THREADS * BATCH_FILES}`;
  await mkdir(lab.path("clash", clashing), { recursive: true });
  await expect(unpackInto("tar", lab.path("clash"))).rejects.toThrow(`${clashing} is both a file and a folder`);
});

test("a file that the page cache has no room for is written past it, and a full disk is still noticed", async ({
  skip,
}) => {
  const lab = await Lab.create({ onDisk: true });
  onTestFinished(() => lab.close());
  const [from, to] = [lab.path("from"), lab.path("to")];
  await Promise.all([writeFile(from, randomBytes(LEAST_UNCACHED_BYTES)), writeFile(to, "")]);
  const uncached = openUncached(to);
  if (uncached === null || (await statfs(to)).type === TMPFS) skip("This file system has no direct writes.");
  const [source, target, full] = await Promise.all([open(from), open(to, "w"), open("/dev/full", "w")]);
  onTestFinished(() => Promise.all([source.close(), target.close(), full.close(), closeSync(uncached)]));
  const content = { descriptor: source.fd, path: from, signal: new AbortController().signal, onRead() {} };
  const bytes = LEAST_UNCACHED_BYTES - 8192;
  await copyContent({ ...content, bytes }, { to: target.fd, uncached, algorithm: null });
  const { stdout } = await execa("fincore", ["--bytes", "--noheadings", "--raw", "--output=res,size", to]);
  expect(stdout).toBe(`0 ${bytes}`);
  await expect(copyContent(content, { to: full.fd, uncached: full.fd, algorithm: null })).rejects.toMatchObject({
    code: "ENOSPC",
  });
});

test("an interrupt frees the thread that waits on a silent decompressor", { timeout: 10_000 }, async ({ lab }) => {
  await writeFile(lab.path("zstd"), "#!/bin/sh\nexec sleep 15\n", { mode: 0o755 });
  vi.stubEnv("PATH", `${lab.root}:${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  const source = { path: "base.tar.zst", compression: "zstd", chunks: [], onRead() {} };
  const streaming = streamCompressedTar(
    { ...source, signal: AbortSignal.timeout(500) },
    lab.root,
    new TarReader(() => null),
  );
  await expect(streaming).rejects.toMatchObject({ name: "TimeoutError" });
});
