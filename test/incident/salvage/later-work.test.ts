import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import type { Cluster } from "../../support/cluster.ts";
import type { Lab } from "../../support/lab.ts";
import { labFor } from "../../support/shared-lab.ts";

const test = onAnyVersion();

const TABLES = ["invoice", "saved", "migrated", "loaded", "twice", "mailed", "outbox", "unrelated"];
const SCHEMA = `
${TABLES.map((name) => `create table ${name}(id int primary key, a text, b text); insert into ${name} select g, 'a', 'b' from generate_series(1, 3) g;`).join("\n")}
create table event(id int primary key) partition by range (id);
create table event_old partition of event for values from (0) to (10); create table event_rest partition of event default;
insert into event values (1), (11);
create function mail() returns trigger language plpgsql as 'begin insert into outbox values (100 + new.id); return null; end';
create trigger mail after insert on mailed for each row execute function mail(); alter table mailed enable always trigger mail;
create trigger idle after insert on mailed for each row execute function mail(); alter table mailed disable trigger idle;
create trigger mail after insert on event for each row execute function mail();
create rule copied as on insert to mailed do also insert into outbox values (200 + new.id);`;

async function salvage(lab, xids, checks = []) {
  const outcome = await lab.call(["salvage", await lab.drill({ integrity: "off", checks }), "--xid", ...xids]);
  expect(outcome.exitCode, outcome.printed).toBe(0);
  const conflicts = parse(await readFile(join(outcome.out, "conflicts.csv")), { columns: true, bom: true });
  const conflictsIn = (name) => conflicts.filter(({ table }) => table === `public.${name}`);
  return { ...outcome, conflictsIn, patch: await readFile(join(outcome.out, "salvage.sql"), "utf8") };
}

describe("salvage beside later work", () => {
  let lab: Lab;
  let live: Cluster;
  let outcome: Awaited<ReturnType<typeof salvage>>;
  let xids: number[];
  const rowsOf = (table) => live.sql(`select string_agg(t::text, ' ' order by id) from ${table} t`);

  beforeAll(async () => {
    lab = await labFor();
    live = await lab.cluster();
    await live.sql(SCHEMA);
    await live.backup("monday", [], { settle: false });
    xids = [
      await live.commit(`update invoice set a = 'bad', b = 'bad'; update saved set a = 'bad'; update twice set a = 'bad';
        delete from event; delete from loaded; delete from mailed; insert into outbox select generate_series(10, 90);
        insert into unrelated values (9, 'bad')`),
      await live.commit("update migrated set a = b where id < 3; alter table migrated drop b"),
    ];
    await live.sql(`update invoice set b = 'later' where id = 1; update invoice set b = 'b' where id = 2;
      update unrelated set a = 'edited' where id = 9`);
    xids.push(await live.commit("delete from unrelated where id = 9"));
    await live.commit("update saved set a = a where id = 1; create table scratch(); truncate step");
    await live.sql(`drop table event_old;
      copy loaded(id) from program 'seq 2 500'; delete from loaded;
      alter table twice alter id type int8; update twice set a = 'x' where id = 1;
      update twice set a = 'bad', b = 'later' where id = 1; alter table twice alter id type int`);
    await live.step();
    outcome = await salvage(lab, xids);
    await live.sql("delete from outbox");
    await live.sql(outcome.patch);
  });
  afterAll(() => lab.close());

  test("restores the columns that only the damage wrote, and lists the others with their values", async () => {
    expect(await rowsOf("invoice")).toBe("(1,a,later) (2,a,b) (3,a,b)");
    expect(outcome.conflictsIn("invoice")).toMatchObject([
      { key: "id=1", reason: expect.stringContaining("also wrote b;"), before: '{"id":1,"a":"a","b":"b"}' },
    ]);
  });

  test("respects a save by a transaction that also truncated another table", async () => {
    expect(await rowsOf("saved")).toBe("(1,bad,b) (2,a,b) (3,a,b)");
  });

  test("lists an edit that was made between two of the transactions, and that the second removed", () => {
    expect(outcome.conflictsIn("unrelated")).toMatchObject([
      { key: "id=9", before: expect.stringContaining("edited") },
    ]);
  });

  test("revives no row whose partition was dropped, or whose key a bulk load used and freed", async () => {
    expect(await rowsOf("event")).toBe("(11)");
    expect(await rowsOf("loaded")).toBe("(1,a,b)");
  });

  test("repairs what is left of a table that lost a column, and names the column", async () => {
    expect(await rowsOf("migrated")).toBe("(1,a) (2,a) (3,a)");
    expect(outcome.report.salvage.tables).toContainEqual(
      expect.objectContaining({ table: "public.migrated", droppedColumns: ["b"] }),
    );
    expect(outcome.stdout).toContain("1 dropped column");
  });

  test("merges nothing in a table whose history it could not read, and says so", async () => {
    expect(await rowsOf("twice")).toBe("(1,bad,later) (2,bad,b) (3,bad,b)");
    expect(outcome.conflictsIn("twice")).toHaveLength(3);
    expect(outcome.report.assumptions).toContainEqual({
      id: "hidden-later-work",
      text: expect.stringContaining("public.twice or"),
    });
  });

  test("fires no trigger or rule, and leaves each as it was", async () => {
    expect([await rowsOf("mailed"), await rowsOf("outbox")]).toEqual(["(1,a,b) (2,a,b) (3,a,b)", ""]);
    expect(
      await live.sql(
        "select string_agg(tgname || tgenabled::text, ' ' order by tgname, tgenabled) from pg_trigger where tgfoid = 'mail'::regproc",
      ),
    ).toBe("idleD mailA mailO mailO");
    expect(await live.sql("select ev_enabled from pg_rewrite where rulename = 'copied'")).toBe("O");
  });

  test("is applied only once, whatever is left of its work, and so is a second patch from before it", async () => {
    const again = await salvage(lab, xids);
    await live.sql(
      "delete from mailed; delete from loaded; delete from event; update invoice set a = 'bad', b = 'bad'",
    );
    await live.sql(outcome.patch + again.patch);
    expect([await rowsOf("mailed"), await rowsOf("invoice")]).toEqual(["", "(1,bad,bad) (2,bad,bad) (3,bad,bad)"]);
  });
});

test("without full-page writes, any later edit to a row is a conflict", async ({ lab }) => {
  // With checksums, PostgreSQL 13 logs a page's image for its hint bits all the same.
  const live = await lab.cluster({ conf: "full_page_writes = off", initdb: ["--wal-segsize=1"] });
  await live.sql(SCHEMA);
  await live.backup("monday", [], { settle: false });
  const xid = await live.commit("update invoice set a = 'bad'");
  await live.sql("update invoice set b = 'later' where id = 1");
  await live.step();
  const { report, conflictsIn } = await salvage(lab, [xid]);
  expect(conflictsIn("invoice")).toMatchObject([{ key: "id=1", reason: "later work changed it" }]);
  expect(report.assumptions.map(({ id }) => id)).toContain("hidden-later-work");
});

test("migrations neither hide later work nor bring back an erased person", { tags: "long" }, async ({ lab }) => {
  const live = await lab.cluster();
  const wide = Array.from({ length: 900 }, (_, n) => `c${n} int default 0`);
  await live.sql(`${SCHEMA} create table wide(id int primary key, ${wide}); insert into wide values (1);
    create table coupon(id int primary key, code text unique); create table sale(id int primary key, code text references coupon(code));
    insert into sale values (1, null); update invoice set a = 'secret'; update saved set a = 'secret' where id = 1`);
  await live.backup("monday", [], { settle: false });
  const xids = [
    await live.commit(`delete from invoice; alter table invoice drop b; update saved set b = 'bad'; update twice set a = 'bad';
      delete from sale; update wide set c0 = 1; alter table migrated add c text; update migrated set c = b; alter table migrated drop b`),
  ];
  await live.sql("update saved set b = 'edited' where id = 1");
  xids.push(await live.commit("delete from saved where id = 1"));
  await live.sql(`insert into coupon values (1, null); update wide set c1 = 2;
    update twice set a = 'x' where id = 2; update twice set a = 'bad' where id = 2`);
  await live.commit(
    "create table copy (like twice including all); insert into copy table twice; drop table twice; alter table copy rename to twice",
  );
  await live.step();
  await writeFile(lab.path("erased.csv"), "id\n1\n");
  const erased = (table, column) => ({
    name: table,
    type: "erased",
    table,
    column,
    ledger: "./erased.csv",
    severity: "warning",
  });

  const { patch, report, out, conflictsIn } = await salvage(lab, xids, [erased("invoice", "b"), erased("saved", "id")]);
  expect(patch + (await readFile(join(out, "conflicts.csv"), "utf8"))).not.toContain("secret");
  expect(conflictsIn("twice").map(({ key }) => key)).toContain("id=2");
  expect(report.salvage.tables).toContainEqual(
    expect.objectContaining({ table: "public.migrated", repaired: 0, refused: expect.stringContaining("column b") }),
  );
  await live.sql(patch);
  expect(await live.sql("select c0, c1, (select count(*) from sale) from wide")).toBe("0|2|1");
});
