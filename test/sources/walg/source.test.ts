import { createCipheriv, randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { cp, mkdtemp, readdir, readFile, rm, truncate, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { decompress } from "../../../src/formats/compression/decompress.ts";
import { CommandShell } from "../../../src/sources/command/shell.ts";
import { mistreat } from "../../storage/driver-contract.ts";
import { inColdStorage } from "../../support/fault-proxy.ts";
import { expectFailure, expectPassed, flip, Lab } from "../../support/lab.ts";
import { useS3 } from "../../support/s3.ts";
import { COMPRESS, entriesOfTar, jsonOf, packTar, WalgRepository } from "../../support/walg.ts";
import { altered, destinationIn, fetchContents, sourceContract, without, withSource } from "../contract.ts";

const s3 = useS3();
let lab: Lab;
let repository: WalgRepository;
/** Holds one streamed backup, and the same WAL. */
let other: WalgRepository;
let [full, middle, newest, streamed, before, after] = [];
/** Each table's path, and its file as it was when the newest backup was taken. */
const [paths, files] = [{}, {}];

beforeAll(async () => {
  lab = await Lab.create();
  [repository, other] = [await WalgRepository.create(lab), await WalgRepository.create(lab, "other")];
  const live = await lab.cluster({ archive: repository.archiveCommand });
  await lab.sh("mkdir", lab.path("space"), lab.path("live/inner"));
  await live.sql(`
    create tablespace space location '${lab.path("space")}';
    create tablespace within location '${lab.path("live/inner")}';
    create table grows tablespace space as select g, md5(g::text) from generate_series(1, 2000) g;
    create table inside tablespace within as table grows;
    create table shrinks as table grows; create table dropped as table grows; create table idle as table grows;`);
  for (const name of ["grows", "inside", "shrinks", "dropped", "idle"]) {
    paths[name] = await live.sql(`select pg_relation_filepath('${name}')`);
  }
  await live.step();
  full = await repository.push(live);
  await live.sql("insert into grows table idle; delete from shrinks where g > 500; vacuum shrinks; drop table dropped");
  await live.step();
  middle = await repository.push(live, { from: full, suffix: ".zst" });
  await live.sql("update grows set md5 = 'changed' where g = 1000; delete from inside where g = 7");
  before = await live.step();
  newest = await repository.push(live, { from: middle });
  for (const name of ["grows", "inside", "shrinks", "idle"])
    files[name] = await readFile(join(live.dataDir, paths[name]));
  streamed = await other.stream(live);
  after = await live.step();
  await live.stop();
  await cp(repository.wal, other.wal, { recursive: true });
});
afterEach(() => vi.unstubAllEnvs());
afterAll(() => lab.close());

const catalogueOf = (source = repository.source) => withSource(lab, source, (_, catalogue) => catalogue);
const unpacked = async (path) => buffer(decompress(Readable.from([await readFile(path)])));
const rewritten = (path, content, work) => altered(path, () => writeFile(path, content), work);
const damage = (naming) => ({ code: "backup-damaged", message: expect.stringMatching(naming) });

/** One table: for tests that need no more, it is much the quicker restore. */
const wants = (path) => path === paths.grows || /^(?:backup_label|PG_VERSION|global\/pg_control)$/.test(path);

/** Writes a backup, and gives the result with a way to read its files. */
function restore({ label } = newest, { source = repository.source, ...overrides } = {}) {
  return withSource(lab, source, async (opened, { backups }) => {
    const destination = await destinationIn(lab, overrides);
    const backup = backups.find((each) => each.label === label);
    const written = await opened.writeBase(backup, destination);
    const at = (path) =>
      join(
        destination.root,
        path.replace(/^(pg_tblspc)?/, (space) => (space ? "tablespaces" : "data/")),
      );
    return { ...written, at, root: destination.root };
  });
}

async function repacked(path, change, work) {
  const entries = change(await entriesOfTar(await unpacked(path)));
  return rewritten(path, COMPRESS[".lz4"](await packTar(entries)), work);
}

async function added(contents, work) {
  for (const [path, content] of Object.entries(contents)) await writeFile(path, content);
  try {
    return await work();
  } finally {
    for (const path of Object.keys(contents)) await rm(path);
  }
}

/** A copy of the repository in which `change` has rewritten each tar and WAL file; it returns the new name and bytes. */
async function copyWith(change, only = /(?:tar_partitions|wal_005)\/./) {
  const path = await mkdtemp(lab.path("copy-"));
  await cp(repository.root, path, { recursive: true });
  for (const name of (await readdir(path, { recursive: true })).filter((each) => only.test(each))) {
    const [renamed, content] = await change(join(path, name));
    await rm(join(path, name));
    await writeFile(renamed, content);
  }
  return { type: "walg", path };
}

describe("as a source", () => {
  sourceContract(() => ({
    lab,
    before,
    after,
    source: repository.source,
    absent: { type: "walg", path: "repo/unmounted" },
    withoutWal: (name, work) => without(lab, join(repository.wal, `${name}.lz4`), work),
  }));
});

describe("a chain of deltas", () => {
  test("gives each file as it was, whether it grew, shrank, was skipped or was dropped", async () => {
    expect(middle.list.Files[`/${paths.shrinks}`].IsIncremented).toBe(true);
    expect(newest.list.Files[`/${paths.grows}`].IsIncremented).toBe(true);
    expect(newest.list.Files[`/${paths.idle}`].IsSkipped).toBe(true);
    const { at, tablespaces, restoredBytes, root } = await restore();
    for (const [name, content] of Object.entries(files)) {
      expect((await readFile(at(paths[name]))).equals(content), name).toBe(true);
    }
    expect(existsSync(at(paths.dropped))).toBe(false);
    expect(tablespaces.map(({ location }) => location).sort()).toEqual([lab.path("live/inner"), lab.path("space")]);
    const written = readdirSync(root, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
    expect(restoredBytes).toBe(
      written.reduce((sum, each) => sum + readFileSync(join(each.parentPath, each.name)).length, 0),
    );
  });

  test("is listed with its exact system identifier", async () => {
    const { backups } = await catalogueOf();
    expect(backups.map(({ kind }) => kind)).toEqual(["full", "incremental", "incremental"]);
    expect(backups[2].systemId).toBe(newest.sentinel.SystemIdentifier);
  });

  test("is restored in part without opening the tars that hold nothing wanted", async () => {
    const [unneeded] = Object.entries(full.list.TarFileSets).find(
      ([, held]) => !held.some((name) => wants(name.replace(/^\//, ""))),
    );
    const { at } = await altered(
      full.part(unneeded),
      () => truncate(full.part(unneeded), 9000),
      () => restore(newest, { wants }),
    );
    expect((await readFile(at(paths.grows))).equals(files.grows)).toBe(true);
    expect(existsSync(at(paths.idle))).toBe(false);
  });

  test("passes the drill that init writes for it", { tags: "long" }, async () => {
    const file = lab.path("first.yaml");
    const init = await lab.call(["init", repository.root, "--out", file], { out: false });
    expect(init.exitCode, init.printed).toBe(0);
    const { source } = parse(await readFile(file, "utf8"));
    expect(source).toEqual({ type: "walg", path: "./repo/walg" });
    const outcome = await lab.run({ source });
    expectPassed(outcome, 4);
    expect(outcome.report.recovery.backup).toBe(newest.label);
  });

  test("a cold delta takes with it those that build on it, and leaves its parent usable", async () => {
    const bucket = await s3.bucket();
    await s3.upload(repository.root, bucket);
    const server = { endpoint: s3.endpoint, envFor: (endpoint) => ({ AWS_ENDPOINT_URL: endpoint }) };
    await mistreat(
      server,
      inColdStorage((key) => key.includes(`${middle.label}/tar_partitions/part_`)),
    );
    const { backups, damaged } = await catalogueOf({ type: "walg", path: bucket });
    expect(backups.map(({ label }) => label)).toEqual([full.label]);
    expect(damaged).toMatchObject([middle, newest].map(({ label }) => ({ label, isCold: true })));
  });

  test("gives up one table from a bucket", { tags: "long" }, async () => {
    const bucket = await s3.bucket();
    await s3.upload(repository.root, bucket);
    const drill = await lab.drill({ source: { type: "walg", path: bucket } });
    const outcome = await lab.call(["extract", drill, "--table", "grows"]);
    expect(outcome.exitCode, outcome.printed).toBe(0);
    expect(await readFile(join(outcome.out, "extract.sql"), "utf8")).toContain("1000\tchanged");
  });
});

describe("other forms", () => {
  test.each([".lzma", ".br", ".gz", ""])(
    "tars and WAL with the suffix '%s' are read, and a cut one is not",
    async (suffix) => {
      const recompress = async (path) => [path.replace(/\.\w+$/, suffix), COMPRESS[suffix](await unpacked(path))];
      const source = await copyWith(recompress, new RegExp(`${newest.label}/tar_partitions/.|${after.segment}.lz4`));
      expect((await readFile((await restore(newest, { source, wants })).at(paths.grows))).equals(files.grows)).toBe(
        true,
      );
      const segments = await withSource(lab, source, (opened) =>
        fetchContents(lab, opened, [after.segment, before.segment]),
      );
      expect(segments[0].equals(await unpacked(join(repository.wal, `${after.segment}.lz4`)))).toBe(true);
      await truncate(newest.part(`part_001.tar${suffix}`).replace(repository.root, source.path), 3000);
      await expect(restore(newest, { source, wants })).rejects.toMatchObject(
        damage(`part_001.tar${suffix} cannot be used`),
      );
    },
  );

  test("a streamed backup passes, although its tars are left open and its name assumes segments of 16 MB", async () => {
    expectPassed(await lab.run({ source: other.source }), 4);
  });

  test.each([
    ["a local", () => [full, repository]],
    ["a streamed", () => [streamed, other]],
  ])("%s backup without a list of files is held against its recorded size", async (_, choose) => {
    const [backup, { source }] = choose();
    await rewritten(backup.sentinelPath, jsonOf({ ...backup.sentinel, FilesMetadataDisabled: true }), () =>
      rewritten(backup.listPath, "{}", async () => {
        expect((await restore(backup, { source })).verified).toBeNull();
        await without(lab, backup.part("part_002.tar.lz4"), () =>
          expect(restore(backup, { source })).rejects.toMatchObject(damage(/bytes less.*part_002\.tar/)),
        );
      }),
    );
  });

  test("an old sentinel lists the files itself, and leaves the times to metadata.json", async () => {
    const { Version, StartTime, FinishTime, DeltaLSN, ...kept } = newest.sentinel;
    await rewritten(newest.sentinelPath, jsonOf({ ...kept, DeltaFromLSN: DeltaLSN, ...newest.list }), () =>
      without(lab, newest.listPath, async () => {
        expect((await catalogueOf()).backups[2].endedBy).toBe(Date.parse(FinishTime) * 1000);
        expect((await readFile((await restore(newest, { wants })).at(paths.grows))).equals(files.grows)).toBe(true);
      }),
    );
  });

  test("WAL-G's other files are neither WAL nor unreadable WAL, but an unknown compression is", async () => {
    const next = "0000000100000000000000F0";
    const quiet = [
      `${next}.json`,
      `${next.slice(0, -1)}.json`,
      `${next}_delta.lz4`,
      `${next}.lz4.tmp.20270102T110900Z-0123456789abcdef`,
    ];
    const names = [...quiet, `${next}.partial.br`, "00000002.history.zst", "0000000100000000000000F1.lzo"];
    const { wal, unreadableWal } = await added(
      Object.fromEntries(names.map((name) => [join(repository.wal, name), "x"])),
      catalogueOf,
    );
    const usual = (await catalogueOf()).wal;
    expect([...wal].filter((name) => !usual.has(name)).sort()).toEqual([`${next}.partial`, "00000002.history"]);
    expect(unreadableWal.map(({ path }) => path)).toEqual(["wal_005/0000000100000000000000F1.lzo"]);
  });

  test("a backup without a sentinel is left out and named", async () => {
    await without(lab, newest.sentinelPath, () =>
      withSource(lab, repository.source, (opened, { backups, damaged }) => {
        expect([backups.length, damaged]).toEqual([2, []]);
        expect(opened.assumptions()).toContainEqual({
          id: "backup-unfinished",
          text: expect.stringContaining(newest.label),
        });
      }),
    );
  });

  test("a path one level off is corrected", async () => {
    for (const path of [repository.backups, lab.repo]) {
      const hint = expect.stringMatching(/Set source.path to .*repo\/(?:walg|other)\.$/);
      await expect(catalogueOf({ type: "walg", path })).rejects.toMatchObject({ code: "source-unavailable", hint });
    }
  });
});

describe("damage", () => {
  const delta = () => newest.part("part_001.tar.lz4");
  const expectDamage = (naming) => () => expect(restore(newest, { wants })).rejects.toMatchObject(damage(naming));

  test("a lost part of the full backup fails the drill of a delta", async () => {
    const outcome = await without(lab, full.part("part_002.tar.lz4"), () => lab.run({ source: repository.source }));
    expectFailure(outcome, "backup-damaged", `${full.label} is damaged: part_002.tar.lz4 is missing`);
  });

  test("an altered, emptied or overwritten part is named, and is not taken for an encrypted one", async () => {
    await altered(delta(), () => flip(delta(), 5000), expectDamage("part_001.tar.lz4"));
    const control = newest.part("pg_control.tar.lz4");
    for (const content of ["", randomBytes(500)]) await rewritten(control, content, expectDamage("pg_control.tar.lz4"));
  });

  test("a tar must hold the files that are listed, and no others", async () => {
    const lose = (entries) => entries.filter(({ name }) => name !== `/${paths.grows}`);
    await repacked(delta(), lose, expectDamage(`${paths.grows} is missing`));
    const add = (name) => (entries) => [...entries, { name, content: Buffer.from("x") }];
    await repacked(delta(), add("/base/5/99999"), expectDamage("base/5/99999, which files_metadata.json does not"));
    await repacked(delta(), add("/../escaped"), expectDamage("outside a data directory"));
    await added({ [newest.part("part_009.tar.lz4")]: await readFile(delta()) }, expectDamage("part_009.tar.lz4"));
  });

  test("a bad increment is blamed on its part and its file", async () => {
    const harm = (each) =>
      each.name === `/${paths.grows}` ? { ...each, content: each.content.fill("x", 0, 1) } : each;
    await repacked(delta(), (entries) => entries.map(harm), expectDamage(`part_001.*increment of ${paths.grows}`));
  });

  test("a list of files that is cut, or lacks what a delta skipped, is named", async () => {
    await rewritten(middle.listPath, jsonOf(middle.list).slice(0, -1), expectDamage("files_metadata.json .*cut short"));
    const Files = { ...full.list.Files, [`/${paths.idle}`]: undefined };
    await rewritten(full.listPath, jsonOf({ ...full.list, Files }), expectDamage(`${paths.idle} is not in`));
  });

  test.each([
    ["its parent is gone", (work) => without(lab, middle.sentinelPath, work), "that it builds on is missing"],
    ["its sentinel is cut", (work) => rewritten(newest.sentinelPath, '{"LSN":5', work), "sentinel.json (8 bytes)"],
    ["its list is gone", (work) => without(lab, newest.listPath, work), "files_metadata.json is missing"],
  ])("a delta is listed as damaged if %s", async (_, harmed, problem) => {
    const takenAt = Date.parse(newest.sentinel.StartTime) * 1000;
    const { damaged } = await harmed(catalogueOf);
    expect(damaged).toEqual([{ label: newest.label, problem: expect.stringContaining(problem), takenAt }]);
  });

  test("a cut segment is corrupt, and one of random bytes is not sent to wal-g", async () => {
    const path = join(repository.wal, `${after.segment}.lz4`);
    const fetch = () => withSource(lab, repository.source, (opened) => fetchContents(lab, opened, [after.segment]));
    await altered(
      path,
      () => truncate(path, 2000),
      () => expect(fetch()).rejects.toMatchObject({ code: "wal-corrupt" }),
    );
    const junk = Buffer.concat([Buffer.of(0), randomBytes(2000)]);
    expect(await rewritten(path, junk, fetch)).toEqual([junk]);
  });
});

describe("encryption", () => {
  const encrypt = (mark) => async (path) => {
    const cipher = createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16, basename(path).slice(-16)));
    return [path, Buffer.concat([Buffer.from(mark, "hex"), cipher.update(await readFile(path))])];
  };
  const [PGP, UNMARKED] = ["c1c04c03", "00"];
  const install = (key) => {
    vi.stubEnv("PATH", `${import.meta.dirname}:${process.env.PATH}`);
    vi.stubEnv("WALG_PGP_KEY", key);
  };
  const unavailable = (message) => ({ code: "source-unavailable", message: expect.stringMatching(message) });

  test("goes through wal-g, which is pointed at the drill's own copy", async () => {
    const source = await copyWith(encrypt(PGP));
    for (const { sentinelPath } of [middle, newest]) await rm(sentinelPath.replace(repository.root, source.path));
    install(repository.root);
    vi.stubEnv("WALG_S3_PREFIX", "s3://another/copy");
    await withSource(lab, source, async (opened, { backups: [backup] }) => {
      const destination = await destinationIn(lab);
      await opened.writeBase(backup, destination);
      expect(existsSync(join(destination.root, paths.grows.replace("pg_tblspc", "tablespaces")))).toBe(true);
      const [segment] = await fetchContents(lab, opened, [after.segment]);
      expect(segment.equals(await unpacked(join(repository.wal, `${after.segment}.lz4`)))).toBe(true);
      expect(opened.writesWholeBecause).toContain("encrypted");
    });
  });

  test.each([PGP, UNMARKED])("that begins with %s is never damage, without wal-g or with a wrong key", async (mark) => {
    const source = await copyWith(encrypt(mark));
    vi.stubEnv("PATH", "/usr/bin:/bin");
    expect((await catalogueOf(source)).damaged).toEqual([]);
    await expect(restore(newest, { source })).rejects.toMatchObject(
      unavailable("encrypted, and wal-g is not installed"),
    );
    install("a-very-private-key");
    await expect(restore(newest, { source })).rejects.toMatchObject(unavailable(/bad key \*\*\*.*part_001/));
  });

  test.each([PGP, UNMARKED])(
    "that begins with %s is noticed when it was turned on after the last backup",
    async (mark) => {
      const source = await copyWith(encrypt(mark), /wal_005\/./);
      install(repository.root);
      const [segment] = await withSource(lab, source, (opened) => fetchContents(lab, opened, [before.segment]));
      expect(segment.equals(await unpacked(join(repository.wal, `${before.segment}.lz4`)))).toBe(true);
    },
  );

  test("the recipe for the command source does not wait for WAL-G's retries", async () => {
    install("a-very-private-key");
    const shell = new CommandShell(parse(await readFile("drills/wal-g.yaml", "utf8")).source, lab.root);
    const { dataDir, scratchDir } = await destinationIn(lab);
    const variables = {
      PGREHEARSE_BACKUP: full.label,
      PGREHEARSE_DATA_DIR: dataDir,
      PGREHEARSE_SCRATCH_DIR: scratchDir,
    };
    const fetching = shell.demand("fetchBackup", { signal: AbortSignal.timeout(20_000), variables });
    await expect(fetching).rejects.toMatchObject(unavailable("exited with 1.*part_001"));
  });
});
