import { rm, stat, truncate } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Lab } from "../../support/lab.ts";
import { HOST_MAJOR } from "../../support/programs.ts";
import { suiteFor } from "../../support/suites.ts";
import { useCluster, verifyOn } from "../support.ts";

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
  begin; lock locked; prepare transaction 'p';`;

test.each([...new Set([13, HOST_MAJOR, 17, 18])])(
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

const copy = useCluster("create table large(id int primary key)", { conf: "max_prepared_transactions = 1" });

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
