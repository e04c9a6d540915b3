import { open, readFile, rm, stat, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Lab } from "../../../support/lab.ts";
import { HOST_MAJOR } from "../../../support/programs.ts";
import { suiteFor } from "../../../support/suites.ts";
import { useCluster, verifyOn } from "../../support.ts";

const PAGE = 8192;
const ROWS = "select g as id, md5(g::text) as note, g % 3 as kind from generate_series(1, 5000) g";
/** CREATE TABLE AS would leave unused pages at the end, whose loss is no damage. */
const filled = (name) => `create table ${name}(id int, note text, kind int); insert into ${name} ${ROWS}`;
const TABLES = `
  ${filled("emptied")}; alter table emptied add primary key (id); vacuum analyze emptied;
  ${filled("shuffled")}; create index on shuffled (note);
  ${filled("repeated")}; create index on repeated (kind);
  ${filled("partly")}; create index on partly (id) where id < 9; create index on partly (id) where kind = 1;
  ${filled("locked")}; create index on locked (id);
  create table toasted(body text); alter table toasted alter body set storage external;
  insert into toasted select repeat(md5(g::text), 200) from generate_series(1, 50) g;

  ${filled("shrunk")}; create index on shrunk (id); create index on shrunk (id) where kind = 1;
  delete from shrunk where id > 100; vacuum shrunk;
  ${filled("unswept")}; create index on unswept (kind);
  delete from unswept where id > 100; vacuum (index_cleanup off) unswept;
  create table undone(id int primary key); begin; insert into undone select generate_series(1, 5000); rollback;
  create unlogged table fleeting as ${ROWS}; create index on fleeting (id);
  ${filled("emptied_tree")}; create index on emptied_tree (id); delete from emptied_tree; vacuum emptied_tree;
  ${filled("killed")}; create index on killed (id); delete from killed where id < 900;
  set enable_seqscan = off; set enable_bitmapscan = off; select count(note) from killed where id < 950;
  ${filled("chained")}; create index on chained (id) where kind = 1; delete from chained where id % 2 = 0; vacuum chained;
  update chained set note = 'a' where id % 5 = 0; update chained set note = 'b' where id % 10 = 5;
  begin; lock locked; prepare transaction 'p';`;

test.each([...new Set([13, HOST_MAJOR, 18])])(
  "on PostgreSQL %i a table cut at a page boundary is damage, and one that VACUUM or a crash shortened is not",
  async (major) => {
    const lab = await Lab.create();
    try {
      if (major !== HOST_MAJOR) lab.suite = await suiteFor(major);
      const live = await lab.cluster({ archive: "true", conf: "max_prepared_transactions = 1\nautovacuum = off" });
      await live.sql(TABLES);
      await live.stop();
      await live.start();
      expect((await verifyOn(live, { integrity: "standard" })).failure).toBeNull();

      const paths =
        await live.sql(`select pg_relation_filepath(case relname when 'toasted' then reltoastrelid else oid end)
        from pg_class where relname in ('emptied', 'locked', 'partly', 'repeated', 'shuffled', 'toasted') order by relname`);
      await live.stop("fast");
      for (const [n, path] of paths.split("\n").entries()) {
        const file = join(live.dataDir, path);
        await truncate(file, n === 0 ? 0 : (await stat(file)).size - PAGE);
      }
      await live.start();
      const { failure, check } = await verifyOn(live, { integrity: "standard" });
      expect(failure.code).toBe("integrity-failed");
      expect(failure.message).toContain('public.emptied in the database "club": its file is cut short');
      expect(check("integrity: pages").samples).toEqual(
        expect.arrayContaining([
          ...["emptied", "locked", "partly", "repeated", "shuffled"].map(
            (name) => `the table public.${name} in the database "club"`,
          ),
          'the TOAST data of public.toasted in the database "club"',
        ]),
      );
      expect(check("integrity: indexes").status).toBe("passed");
    } finally {
      await lab.close();
    }
  },
);

const OTHER_INDEXES = { hash: "note", gin: "(array[id, kind])", gist: "int4range(id, id + 1)", spgist: "note" };
const SILENT = `
  ${filled("blanked")}; create index on blanked (kind);
  create materialized view summary as ${ROWS}; create index on summary (abs(id));
  ${filled("unindexed")}; vacuum unindexed;
  ${filled("mapped")}; vacuum freeze mapped;
  ${filled("behind")}; create index behind_all on behind (id); create index behind_some on behind (id) where kind = 1;
  ${Object.entries(OTHER_INDEXES)
    .map(([method, key]) => `create index behind_${method} on behind using ${method} (${key})`)
    .join(";")};
  create table spaced tablespace space as ${ROWS}; create index on spaced (id);
  create table forgotten(id int); create table shared(id int, n int); insert into shared values (1, 1);
  create table letter(body text); insert into letter select repeat('dear reader ', 900);
  vacuum freeze`;
const STALE = ["behind_all", "behind_some", ...Object.keys(OTHER_INDEXES).map((method) => `behind_${method}`)];

async function overwrite(path, offset, content) {
  const file = await open(path, "r+");
  await file.write(content, 0, content.length, offset);
  await file.close();
}

test.each([...new Set([13, HOST_MAJOR, 18])])(
  "on PostgreSQL %i valid pages that contradict each other are damage, also where only the server sees the files",
  async (major) => {
    const lab = await Lab.create();
    try {
      if (major !== HOST_MAJOR) lab.suite = await suiteFor(major);
      const live = await lab.cluster({ archive: "true", conf: "max_prepared_transactions = 1" });
      const fileOf = async (name) => join(live.dataDir, await live.sql(`select pg_relation_filepath('${name}')`));
      await lab.sh("mkdir", lab.path("space"));
      await live.sql(`create tablespace space location '${lab.path("space")}'; ${SILENT}; checkpoint`);
      const logs = ["pg_xact/0000", "pg_multixact/offsets/0000"].map((path) => join(live.dataDir, path));
      const old = new Map([[`${await fileOf("mapped")}_vm`]]);
      for (const name of STALE) old.set(await fileOf(name));
      for (const path of old.keys()) old.set(path, await readFile(path));
      await live.sql(`delete from mapped where id = 7; insert into behind values (5002, 'late', 1);
        begin; select from shared for key share; prepare transaction 'p';
        update shared set n = 2; commit prepared 'p'; checkpoint`);
      old.set(logs[0], await readFile(logs[0])).set(logs[1], Buffer.alloc(PAGE));
      await live.sql("insert into forgotten values (1); select from forgotten");
      expect((await verifyOn(live, { integrity: "deep" })).failure).toBeNull();

      const blanked = [];
      for (const name of ["blanked", "summary", "unindexed", "spaced", "pg_description"])
        blanked.push(await fileOf(name));
      const letter = await fileOf("letter");
      await live.stop("fast");
      await lab
        .sh("pg_checksums", "--disable", "-N", live.dataDir)
        .catch((error) => expect(error.message).toContain("already"));
      for (const file of blanked) await overwrite(file, 3 * PAGE, Buffer.alloc(PAGE));
      for (const [path, content] of old) await writeFile(path, content);
      await overwrite(letter, PAGE - 60, Buffer.alloc(50));
      await live.start();

      const tables = ["blanked", "forgotten", "mapped", "shared", "spaced", "summary", "unindexed"];
      const named = ({ samples }) => samples.map((sample) => sample.split(" ")[2].replace("public.", "")).sort();
      for (const isHidden of [false, true]) {
        const { failure, check } = await verifyOn(live, { integrity: "standard" }, { isHidden });
        expect(failure.code).toBe("integrity-failed");
        expect(named(check("integrity: pages"))).toEqual([...tables, "pg_description"].sort());
        expect(named(check("integrity: indexes"))).toEqual(STALE.toSorted());
      }
      expect(named((await verifyOn(live, { integrity: "deep" })).check("integrity: pages"))).toContain("letter");
    } finally {
      await lab.close();
    }
  },
);

const copy = useCluster("create table large(id int primary key)", { conf: "max_prepared_transactions = 1" });

async function whileStopped(name, withFile) {
  const { live } = copy;
  const file = join(live.dataDir, await live.sql(`select pg_relation_filepath('${name}')`));
  await live.stop("fast");
  return withFile(file).finally(() => live.start());
}

test("a hash index whose metapage is outdated is damage, and is not searched", async () => {
  const { live } = copy;
  // From 512 buckets on, their pages are added a quarter at a time.
  await live.sql(`create table coded(id int);
    create index coded_hash on coded using hash (id) with (fillfactor = 10);
    insert into coded select generate_series(1, 3000)`);
  const metapage = (await whileStopped("coded_hash", readFile)).subarray(0, PAGE);
  await live.sql(`insert into coded select 7 from generate_series(1, 3000);
    insert into coded select generate_series(1, 45000)`);
  expect((await copy.verify({ integrity: "standard" })).failure).toBeNull();

  await whileStopped("coded_hash", (file) => overwrite(file, 0, metapage));
  const { failure } = await copy.verify({ integrity: "deep" });
  expect(failure.code).toBe("integrity-failed");
  expect(failure.message).toMatch(/coded_hash .* its metapage contradicts the bucket in block/);
  await live.sql("drop table coded");
});

test("a partial index is not blamed for what a function or a collation may explain", async () => {
  const { live } = copy;
  const define = (name, body) =>
    `create or replace function ${name}(n int) returns bool immutable language plpgsql as 'begin return ${body}; end'`;
  await live.sql(`create collation older (provider = icu, locale = 'en');
    create table chosen(id int, note text collate older); insert into chosen select g, g from generate_series(1, 50) g;
    ${define("recent", "n > 10")}; ${define("tenant", "true")};
    create index chosen_recent on chosen (id) where recent(id);
    create index chosen_tenant on chosen (id) where tenant(id);
    create index chosen_hash on chosen using hash (nullif(recent(id), false));
    create index chosen_sorted on chosen (note) where note < 'b';
    create index chosen_equal on chosen (id) where note <> 'b'`);
  // These two miss a row, as they would if the collation had changed its mind about it.
  const setReady = (isReady) =>
    `update pg_index set indisready = ${isReady} where indexrelid::regclass::text in ('chosen_sorted', 'chosen_equal')`;
  await live.sql(`${setReady(false)}; insert into chosen values (51, 'a'); ${setReady(true)};
    update pg_collation set collversion = '1' where collname = 'older';
    ${define("recent", "n > 20")}; ${define("tenant", "n = current_setting(''app.tenant'')::int")}`);

  const { check, assumption } = await copy.verify({ integrity: "standard" });
  expect(check("integrity: indexes").samples).toEqual([expect.stringContaining("chosen_equal")]);
  expect(assumption("uncounted-indexes").match(/chosen_\w+/g)).toEqual([
    "chosen_hash",
    "chosen_recent",
    "chosen_sorted",
    "chosen_tenant",
  ]);
  await live.sql("drop table chosen");
});

test("a partial index that lacks a row is damage, whatever function its condition calls", async () => {
  const { live } = copy;
  const setReady = (isReady) =>
    `update pg_index set indisready = ${isReady} where indexrelid::regclass::text ~ '^picked_(tree|gin)'`;
  await live.sql(`create role keeper; create table picked(id int); alter table picked owner to keeper;
    create function is_even(n int) returns bool immutable language plpgsql as 'begin return n % 2 = 0; end';
    create function as_keeper() returns bool immutable language plpgsql as 'begin return current_user = ''keeper''; end';
    insert into picked select generate_series(1, 50);
    create index picked_tree on picked (id) where is_even(id);
    create index picked_gin on picked using gin ((array[id])) where is_even(id);
    create index picked_by_owner on picked (id) where id < 9 or not as_keeper();
    ${setReady(false)}; insert into picked values (52); ${setReady(true)}`);

  const { check } = await copy.verify({ integrity: "standard" });
  expect(check("integrity: indexes").samples).toEqual([
    expect.stringContaining("picked_gin"),
    expect.stringContaining("picked_tree"),
  ]);
  await live.sql("drop table picked");
});

test("a table that has lost a 1 GB segment is damage, also while it is locked", async () => {
  const { live } = copy;
  const file = join(live.dataDir, await live.sql("select pg_relation_filepath('large')"));
  await live.stop("fast");
  // Unused pages fill the first segment without taking up the disk.
  await truncate(file, 2 ** 30);
  await live.start();
  await live.sql("insert into large select generate_series(1, 1000); begin; lock large; prepare transaction 'p'");
  const sound = await copy.verify({ integrity: "standard" });
  expect(sound.failure).toBeNull();
  expect(sound.check("integrity: pages").examined).toBeGreaterThan(2 ** 30 / PAGE);

  await live.stop("fast");
  await rm(`${file}.1`);
  await live.start();
  const { failure } = await copy.verify({ integrity: "standard" });
  expect(failure.message).toContain('public.large in the database "club": its file is cut short');
});
