import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import type { Cluster } from "../../support/cluster.ts";
import { expectFailure, flip, type Lab } from "../../support/lab.ts";
import { labFor } from "../../support/shared-lab.ts";

const test = onAnyVersion();

const SCHEMA = `
create role clerk; create type mood as enum ('fine', 'sad'); create sequence shared;
create table bulk as select g, repeat('x', 900) from generate_series(1, 60000) g;
create function mail() returns trigger language plpgsql as 'begin raise exception ''it fired''; end';
create table coupon(id serial primary key, student_id int references student, mood mood, note text, n int default nextval('shared'));
insert into coupon(student_id, mood, note) select g, 'fine', '=note, "' || g || '"' from generate_series(1, 9) g;
create trigger mail after insert on coupon for each row execute function mail();
alter table coupon owner to clerk; create view coupons as select id from coupon;
create table event(id int primary key, day int) partition by range (id);
create table event_old partition of event for values from (0) to (10); create table event_new partition of event default;
insert into event values (1, 1), (2, 2), (11, 3);
create function is_lucky(int) returns bool language plpgsql as 'begin return exists (select from public.lesson where id = $1 + 18); end';
create function is_quiet(int) returns bool language plpgsql as 'begin return public.is_lucky($1); exception when others then return false; end';
create table vehicle(id int, day date, twice int generated always as (id * 2) stored); create table car(doors int) inherits (vehicle);
insert into car values (1, '2026-04-03', default, 4); alter database club set datestyle = 'German, DMY';
create extension btree_gist; create table room(id int, during tstzrange, exclude using gist (id with =, during with &&));
create table setting(id serial); insert into setting default values; alter extension btree_gist add table setting;
create table secret(id serial); insert into secret default values; grant select on secret to clerk; alter table secret enable row level security;
create policy open on secret using (true); create policy banned on secret as restrictive using (id not in (select id from lesson));
create table visit(id int, student_id int references student) partition by range (id);
create table visit_old partition of visit default; insert into visit values (1, 2), (2, 3);
create unlogged table cache(n int)`;

describe("extract", () => {
  let lab: Lab;
  let live: Cluster;
  let before: string;
  let bulkFile: string;
  const extract = async (...args) => lab.call(["extract", lab.path("drill.yaml"), "--target", before, ...args]);
  const limitOf = ({ report }, id) => report.assumptions.find((each) => each.id === id)?.text;
  /** Loads it and asks, in a transaction that is rolled back, since the tests share one production. */
  const tryOut = async ({ out, exitCode, printed }, query, database = "club") => {
    expect(exitCode, printed).toBe(0);
    const script = (await readFile(join(out, "extract.sql"), "utf8")).replace(/COMMIT;\n$/, "");
    return (await live.sql(`${script}\nset search_path = public; ${query}; rollback`, database)).split("\n").at(-1);
  };

  beforeAll(async () => {
    lab = await labFor();
    live = await lab.cluster({ stock: true });
    await live.sql(SCHEMA);
    bulkFile = await live.sql("select pg_relation_filepath('bulk')");
    await live.backup("monday", [], { settle: false });
    await live.sql(`update bulk set g = -g where g % 50 = 0; update coupon set mood = 'sad' where id = 2;
      create table late as select g, repeat('y', 900) from generate_series(1, 40000) g`);
    before = `before-xid:${await live.commit("drop table coupon cascade; drop table event_old, visit_old")}`;
    await live.sql(
      "select setval('shared', 500); delete from booking where student_id = 3; delete from student where id = 3",
    );
    await live.step();
    await live.stop("fast");
    await live.start("-c archive_mode=off");
    await live.sql("create database empty");
    await lab.drill();
  });
  afterAll(() => lab.close());

  test("brings a dropped table back into production, and changes nothing that is there", async () => {
    const outcome = await extract("--table", "coupon");
    expect(outcome.report).toMatchObject({
      kind: "extract",
      extract: { tables: [{ table: "public.coupon", rows: 9 }] },
    });
    expect(outcome.report.recovery.restoredBytes).toBeLessThan(45e6);
    const facts = `select (select count(*) from coupon), (select mood from coupon where id = 2), nextval('coupon_id_seq'),
      (select last_value from shared), (select tableowner from pg_tables where tablename = 'coupon'),
      (select convalidated from pg_constraint where conname = 'coupon_student_id_fkey'), (select count(*) from pg_trigger where tgname = 'mail')`;
    expect(await tryOut(outcome, facts)).toBe("9|sad|10|500|clerk|f|1");
    expect(limitOf(outcome, "extract-dependants")).toContain("the view public.coupons");
    expect(await tryOut(outcome, "select count(*), nextval('shared') from coupon", "empty")).toBe("9|10");
  });

  test("is owner-only, and stays out of the history", async () => {
    const { out, report } = await extract("--table", "coupon", "--where", "note <> 'a secret'");
    expect((await stat(join(out, "extract.sql"))).mode & 0o777).toBe(0o600);
    expect(JSON.stringify(report)).not.toContain("a secret");
    const kept = await readdir(lab.path("state"), { recursive: true });
    expect(kept.filter((path) => path.endsWith("-extract/report.json"))).not.toEqual([]);
    expect(kept.filter((path) => path.endsWith("extract.sql"))).toEqual([]);
  });

  test("loads chosen rows beside the live tables, with no hold on them", async () => {
    const outcome = await extract(
      "--table",
      "booking",
      "event_old",
      "--into",
      "Old rows",
      "--where",
      "id < 3 -- the first",
    );
    const facts = `select (select count(*) from "Old rows".booking), (select count(*) from "Old rows".event_old), (select count(*) from event),
      (select count(*) from pg_constraint where conrelid = '"Old rows".booking'::regclass and contype = 'f')`;
    expect(await tryOut(outcome, facts)).toBe("2|2|1|0");
  });

  test("attaches a dropped partition again", async () => {
    expect(await tryOut(await extract("--table", "event_old"), "select sum(day) from event")).toBe("6");
  });

  test("changes nothing where the table exists", async () => {
    await expect(tryOut(await extract("--table", "lesson"), "select")).rejects.toThrow("already exists");
  });

  test("a condition may read other tables, also through a function", { tags: "long" }, async () => {
    const named = await extract(
      "--table",
      "coupon",
      "--where",
      "student_id in (select id from student where email like 'student7@%')",
    );
    expect([named.report.extract.tables[0].rows, limitOf(named, "whole-restore")]).toEqual([1, undefined]);
    const hidden = await extract("--table", "coupon", "--where", "is_lucky(id)");
    expect(hidden.report.extract.tables[0].rows).toBe(2);
    expect(limitOf(hidden, "whole-restore")).toContain("does not name");
    const caught = await extract("--table", "coupon", "--where", "is_quiet(id)");
    expect(caught.report.extract.tables[0].rows).toBe(2);
  });

  test("a condition reads dates in the database's order, and CSV has an heir's own columns", async () => {
    const { out } = await extract("--table", "vehicle", "--where", "day = '03.04.26'", "--format", "csv");
    expect(await readFile(join(out, "public.car.csv"), "utf8")).toBe("id,day,doors\n1,2026-04-03,4\n");
  });

  test("brings an extension's table, and the extension that a constraint needs", async () => {
    expect(await tryOut(await extract("--table", "room", "setting"), "table setting", "empty")).toBe("1");
  });

  test("a partition whose rows have lost a parent stands alone", async () => {
    expect(await tryOut(await extract("--table", "visit_old"), "select count(*) from visit_old")).toBe("2");
  });

  test("shows its rows to nobody who could not see them", async () => {
    await live.sql("create database open; create role guest");
    await live.sql("alter default privileges grant select on tables to guest", "open");
    const facts =
      "set role clerk; set row_security = on; select count(*), has_table_privilege('guest', 'secret', 'select') from secret";
    expect(await tryOut(await extract("--table", "secret"), facts, "open")).toBe("0|f");
    const beside = await extract("--table", "secret", "--into", "old");
    expect(await tryOut(beside, "select count(*) from pg_policy where polrelid = 'old.secret'::regclass")).toBe("0");
  });

  test("pg_restore does not set a live sequence back", async () => {
    const { out } = await extract("--table", "secret", "--format", "custom");
    await live.sql("select setval('secret_id_seq', 70)");
    const restoring = lab.exec(["pg_restore", ...live.flags, "-d", "club"], { inputFile: join(out, "extract.dump") });
    await expect(restoring).rejects.toThrow("already exists");
    expect(await live.sql("select last_value from secret_id_seq")).toBe("70");
  });

  test("a large table that is newer than the backup takes a second, partial restore", async () => {
    const outcome = await extract("--table", "late", "--format", "csv");
    expect(outcome.printed).toContain("Restoring again");
    expect(outcome.report.extract.tables).toEqual([{ table: "public.late", rows: 40000 }]);
    expect(limitOf(outcome, "partial-restore")).toBeDefined();
  });

  test("writes a CSV file for each table, with the values as they are", async () => {
    const { out, report } = await extract("--table", "coupon", "event", "--format", "csv");
    expect(report.extract.files).toEqual(["public.coupon.csv", "public.event.csv"]);
    const [coupons, events] = await Promise.all(
      report.extract.files.map(async (name) => parse(await readFile(join(out, name)), { columns: true })),
    );
    expect([coupons[0].note, events.length]).toEqual(['=note, "1"', 3]);
  });

  test("damage to another table does not stop it, and damage to its own does", async () => {
    const path = join(lab.backups, "monday", bulkFile);
    await flip(path, 9000);
    const [other, own] = [await extract("--table", "coupon"), await extract("--table", "bulk")];
    await flip(path, 9000);
    expect(other.exitCode, other.printed).toBe(0);
    expectFailure(own, "backup-damaged", bulkFile);
    expect((await readdir(own.out)).filter((name) => name.startsWith("extract"))).toEqual([]);
  });

  test.for([
    [["--table", "cupon"], 'the nearest is "coupon"'],
    [["--table", "coupon", "--target", "latest"], "before-xid"],
    [["--table", "coupons"], "is a view"],
    [["--table", "cache"], "unlogged"],
    [["--table", "coupon", "--database", "clubs"], '"clubs"'],
    [["--table", "coupon", "--where", "colour = 1"], 'column "colour" does not exist'],
    [["--table", "coupon", "--where", "true); drop table coupon; select (1"], "--where"],
    [["--table", "coupon", "--into", "pg_old"], "--into"],
    [["--table", "coupon", "--into", "old", "--format", "csv"], "--into"],
  ])("refuses %j", async ([args, message]) => {
    const { exitCode, printed } = await extract(...args);
    expect(printed).toContain(message);
    expect(exitCode).toBe(2);
  });
});
