import { expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import { salvaged, trigger } from "./salvaged.ts";

const test = onAnyVersion();

test("dropped.sql gives no value to another row, and undoes the drops in reverse", { tags: "long" }, async ({
  lab,
}) => {
  const { exitCode, printed, limits, live, apply, rowsOf } = await salvaged(
    lab,
    `create table account(login text primary key, iban text collate "C", size int generated always as (length(login)) stored);
    insert into account values ('ann', 'A'), ('bob', 'B'), ('cy', 'C');
    create table vehicle(id int primary key, name text); create table car(primary key (id)) inherits (vehicle);
    insert into vehicle values (1, 'v'); insert into car values (2, 'c');
    create table parent(id int primary key, n int); create table child(id int references parent); create table again(id int primary key);
    insert into parent values (1, 1); insert into again values (1);
    create table event(id int primary key) partition by range (id); create table rest partition of event default;
    create table first partition of event for values from (0) to (9); insert into event values (1)`,
    [
      "!update parent set n = 0; drop table child, again, first; alter table account drop iban, drop size; alter table vehicle drop name",
      "delete from account where login = 'ann'; insert into account values ('ann'); insert into parent values (2)",
      "!drop table parent",
      "update account set login = 'bobby' where login = 'bob'; create table again(id int primary key)",
    ],
  );
  expect(exitCode, printed).toBe(0);
  expect(limits["dropped-file"]).toBeUndefined();
  expect(limits["dropped-unplaced"]).toContain("2 values of public.account.iban");
  expect(limits["dropped-damaged"]).toContain("public.parent");
  await apply("salvage.sql");
  await apply("dropped.sql");
  expect(await rowsOf("account")).toBe("(ann,,3) (bobby,,5) (cy,C,2)");
  expect([await rowsOf("vehicle"), await rowsOf("again"), await rowsOf("event")]).toEqual([
    "(1,v) (2,c)",
    "(1)",
    "(1)",
  ]);
  const facts = `select (select count(*) from pg_constraint where conname = 'child_id_fkey'), (select count(*) from rest),
    pg_collation_for(iban) from account limit 1`;
  expect(await live.sql(facts)).toBe('1|0|"C"');
});

test("a row that a newer trigger skips or alters is a conflict, and a renamed trigger is not new", async ({ lab }) => {
  const tables = ["frozen", "stamped", "touched", "counted"];
  const { report, read, apply, rowsOf } = await salvaged(
    lab,
    `${tables.map((name) => `create table ${name}(id int primary key, v int, at int); insert into ${name} values (1, 1, 1);`).join("")}
    create table total(id int primary key, n int); insert into total values (1, 1);
    ${trigger("tally", "after insert or delete", "counted", "update total set n = n + case tg_op when 'INSERT' then 1 else -1 end; return null")}`,
    [
      "!update frozen set v = 0; insert into frozen values (9); delete from stamped; update touched set v = 0; delete from counted",
      `${trigger("keep", "before update or delete", "frozen", "return null")};
      ${trigger("stamp", "before insert", "stamped", "new.at = 2; return new")};
      ${trigger("touch", "before update", "touched", "new.at = 2; return new")};
      alter trigger tally on counted rename to renamed; alter function tally rename to renamed`,
    ],
  );
  expect(report.salvage).toMatchObject({ restorable: 3, conflicts: 3 });
  expect((await read("conflicts.csv")).match(/a newer trigger/g)).toHaveLength(3);
  await apply("salvage.sql");
  expect([await rowsOf("touched"), await rowsOf("total")]).toEqual(["(1,1,2)", "(1,1)"]);
});

const CATCHING = `create table vip as select 1 as id; create table item(id int primary key); insert into item values (1);
  create function is_vip(i int) returns bool language plpgsql as
    $$begin return exists (select from vip where id = i); exception when others then return false; end$$`;

test("a check whose function catches errors is not passed on a partial copy", async ({ lab }) => {
  const checks = [{ name: "none", type: "sql", query: "select id from item where is_vip(id)" }];
  const { report, limits, printed } = await salvaged(lab, CATCHING, ["!delete from item"], { checks });
  expect(report.checks.find(({ name }) => name === "none").status, printed).toBe("failed");
  expect(limits["whole-restore"]).toBeDefined();
});

test("nor does such a trigger refuse a row there", async ({ lab }) => {
  const guard = trigger("guard", "before insert", "item", "assert is_vip(new.id); return new");
  const { report } = await salvaged(lab, CATCHING, ["!delete from item", guard]);
  expect(report.salvage).toMatchObject({ restorable: 1, conflicts: 0 });
});
