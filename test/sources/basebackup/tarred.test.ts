import { existsSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { peekTar } from "../../../src/sources/basebackup/peek-tar.ts";
import { DiskStorage } from "../../../src/storage/disk.ts";
import { expectPassed, flip, Lab } from "../../support/lab.ts";
import { altered, newest, restoreNewest, withSource } from "../contract.ts";

const known = {};
let lab: Lab;
let made = 0;

const sourceAt = (backups) => ({ type: "basebackup", backups, wal: lab.wal });
const listing = (path) => withSource(lab, sourceAt(path), (source, catalogue) => ({ ...catalogue, source }));
/** The catalogs' thousand files are left to the last test, which restores them all. */
const wants = (path) => !/^(base|global)\/\d/.test(path) || path === known.student;
const restore = (path) => restoreNewest(lab, sourceAt(path), { wants });

/** Runs a command among the plain backups, with `$1` as the tar to write in a folder of its own. */
async function pack(command, name = "backup.tar") {
  const path = lab.path(`packed${++made}`, name);
  // A tar that has only just changed is watched for a second.
  const script = `mkdir "$(dirname "$1")"; cd ${lab.backups}; ${command}; touch -d "-5 seconds" "$1"`;
  await lab.sh("sh", "-ec", script, "sh", path);
  return path;
}
const BACKWARDS = 'find plain | LC_ALL=C sort -r | tar --no-recursion -T - -cf "$1"';

beforeAll(async () => {
  lab = await Lab.create();
  // CST is also the name of a zone fourteen hours away.
  const live = await lab.cluster({ conf: "log_timezone = 'Asia/Shanghai'" });
  await live.step();
  known.student = await live.sql("select pg_relation_filepath('student')");
  await live.backup("plain");
  known.second = await live.step();
  known.drop = await live.commit("drop table booking");
  await lab.sh("mkdir", lab.path("fast"));
  await live.sql(`create tablespace fast location '${lab.path("fast")}'; alter table step set tablespace fast`);
  known.step = await live.sql("select pg_relation_filepath('step')");
  // Longer than a tar header's field for a link.
  const copy = join(lab.backups, "night", "t".repeat(100));
  await live.backup("night/data", ["-T", `${lab.path("fast")}=${copy}`, "--no-manifest"], { settle: false });
  await live.step();
  await live.stop();
  known.plain = newest(await listing(join(lab.backups, "plain")));
});
afterAll(() => lab.close());

test.for([
  ["with its folder", 'tar -I "gzip -1" -cf "$1" plain', "backup.tar.gz"],
  ["from inside", 'tar -C plain --zstd -cf "$1" .', "base.tar.zst"],
  ["by its whole path", 'tar -P --format=pax -cf "$1" "$PWD/plain"', "base.tar"],
  ["backwards, with false times", `${BACKWARDS} --mtime=@0`, "20270102.tar"],
])("dates and verifies a plain backup tarred %s", async ([, command, name]) => {
  const folder = dirname(await pack(command, name));
  const { startLsn, endLsn, startedBy, endedBy } = known.plain;
  expect((await listing(folder)).backups).toMatchObject([{ startLsn, endLsn, startedBy, endedBy }]);
  const { dataDir, verified } = await restore(folder);
  expect(verified.against).toBe("backup_manifest (CRC32C)");
  expect(existsSync(join(dataDir, "pg_wal", known.plain.startSegment))).toBe(true);
});

test("names a file that was altered or left out before packing, and a tar cut short", async () => {
  const damage = (naming) => ({ code: "backup-damaged", message: expect.stringContaining(naming) });
  const path = join(lab.backups, "plain", known.student);
  const flipped = await altered(
    path,
    () => flip(path, 100),
    () => pack('tar -cf "$1" plain'),
  );
  await expect(restore(flipped)).rejects.toMatchObject(damage(`${known.student} does not match`));
  const lacking = await pack(`tar -cf "$1" --exclude=${known.student} plain`);
  await expect(restore(lacking)).rejects.toMatchObject(damage(`${known.student} is missing`));
  const unlabelled = await pack('tar -cf "$1" --exclude=backup_label plain');
  expect((await listing(unlabelled)).damaged[0].problem).toContain("no backup_label");
  const cut = await pack(`${BACKWARDS}; truncate -s 5M "$1"`);
  expect((await listing(cut)).damaged[0].problem).toContain("cut short");
});

test("takes a tar of a crashed server's folder for neither a backup nor damage", async () => {
  const { backups, damaged } = await listing(await pack(`tar -cf "$1" -C ${lab.root} live`));
  expect([backups, damaged]).toMatchObject([[], [{ isUnreadable: true }]]);
});

test("takes a tablespace from beside the data or through its link, and never goes without it", async () => {
  const [, oid, ...inside] = known.step.split("/");
  for (const flags of ["night", "--format=pax -C night .", "-h --hard-dereference night/data"]) {
    const { tablespaceDir } = await restore(await pack(`tar -cf "$1" ${flags}`));
    expect((await stat(join(tablespaceDir(oid), ...inside))).size).toBeGreaterThan(0);
  }
  await expect(restore(await pack('tar -cf "$1" night/data'))).rejects.toThrow(/links to .*, which is not in the tar/);
});

test("does not blame the backup for a way of packing that it cannot undo", async () => {
  await expect(restore(await pack('tar -cf "$1" plain night'))).rejects.toMatchObject({
    code: "source-unavailable",
    message: expect.stringContaining("a second backup"),
  });
  const linked = await pack('tar -cf "$1" plain/PG_VERSION plain/PG_VERSION plain');
  const sparse = await pack('cp -r --sparse=always plain/pg_wal "$1.d"; tar -Scf "$1" plain/PG_VERSION "$1.d" plain');
  for (const path of [linked, sparse]) expect((await listing(path)).damaged).toMatchObject([{ isUnreadable: true }]);
});

test("reads little to list a tar that is sorted or uncompressed", async () => {
  const searched = async (path) => {
    const [storage, { signal }] = [new DiskStorage(dirname(path)), new AbortController()];
    return (await peekTar(storage, { label: "it", format: "single" }, basename(path), signal)).inTar.searchedBytes;
  };
  expect(await searched(await pack('tar --sort=name -I "gzip -1" -cf "$1" plain'))).toBeLessThan(3e6);
  const large = await pack('truncate -s 64M "$1.log"; tar -cf "$1" "$1.log" plain/backup_label plain/backup_manifest');
  expect(await searched(large)).toBeLessThan(3e6);
});

test("is found by init, and serves backups, run and extract", { tags: "long" }, async () => {
  const folder = dirname(await pack('tar -I "gzip -1" -cf "$1" plain', "monday.tar.gz"));
  const init = await lab.spawn(["init", folder, "--wal", lab.wal], { stdin: "ignore" });
  expect(init.exitCode, init.all).toBe(0);
  expect(await readFile(lab.path("drill.yaml"), "utf8")).toContain(basename(folder));
  const drill = await lab.drill({ source: sourceAt(folder) });
  expect((await lab.call(["backups", drill], { out: false })).stdout).toContain("monday.tar.gz");
  expectPassed(await lab.call(["run", drill, "--target", known.second.after]), 2);
  const extract = await lab.call(["extract", drill, "--table", "booking", "--target", `before-xid:${known.drop}`]);
  expect(extract.exitCode, extract.printed).toBe(0);
  expect(await readFile(join(extract.out, "extract.sql"), "utf8")).toContain("COPY public.booking");
});
