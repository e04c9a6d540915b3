import { hash } from "node:crypto";
import { appendFile, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import { sharedLab } from "../../support/shared-lab.ts";

const test = onAnyVersion();

const shared = sharedLab(async (lab) => {
  const live = await lab.club({
    before: `create table person(id int primary key, email text); create table guest(primary key (id)) inherits (person);
      insert into person values (1, 'ann'), (2, 'bob'); insert into guest values (3, 'cy'), (4, 'di');
      create table post(id int, author int references person on delete cascade, editor int references person on delete set null);
      insert into post values (1, 1, 2), (2, 2, 1); create table letter(person int references person); insert into letter values (1), (2);
      create table address(person int not null references person); insert into address values (1), (2);
      create table invoice(id int, person int references person); insert into invoice values (1, 1), (2, 2);
      create table mail(who int); insert into mail values (1), (2);
      create function forget(int) returns void language sql as 'delete from mail where who = $1';
      create table member(id int, name text); insert into member values (1, 'ann'), (2, 'bob');
      create table team(id int, name text); insert into team values (1, 'red');
      create table pupil(id int, number int); insert into pupil values (1, 2), (2, 1);
      create table lead(id int); insert into lead values (1), (2); create table client(id int); insert into client values (1), (2);
      create database shop template postgres; create database closed template postgres;
      \\connect shop
      create table person(id int); insert into person values (1), (2)`,
    after: `select pg_create_restore_point('old names');
      alter table member rename to spare; alter table team rename to member; alter table spare rename to team;
      alter table pupil rename id to spare; alter table pupil rename number to id; alter table mail rename to mails;
      drop table client; alter table lead rename to client; drop table client;
      alter database shop rename to store; drop database closed`,
  });
  await writeFile(lab.path("erased.csv"), "id\n1\n3\n");
  return { live };
});

const BEFORE_RENAMES = ["--target", "name:old names"];

async function extract(keys, ...args) {
  const { lab } = shared;
  const check = { name: "gone", type: "erased", table: "person", column: "id", ledger: "./erased.csv", ...keys };
  const outcome = await lab.call(["extract", await lab.drill({ checks: [check] }), "--format", "csv", ...args]);
  const rowsOf = async (table) =>
    (await readFile(join(outcome.out, `public.${table}.csv`), "utf8")).trim().split("\n").slice(1).sort();
  return { ...outcome, rowsOf, limits: outcome.report?.assumptions.map(({ id }) => id) };
}

test("leaves out the ledger's rows, in heirs too, and what a foreign key would have taken with them", async () => {
  const { rowsOf, limits, printed } = await extract({}, "--table", "post", "guest");
  expect([await rowsOf("post"), await rowsOf("guest")]).toEqual([["2,2,"], ["4,di"]]);
  expect(limits).toContain("extract-erased");
  expect(printed).toContain(hash("sha256", "id\n1\n3\n"));
});

test("repeats the check's own erasures, which may only blank a row", async () => {
  const reapply = ["delete from letter where person = any($1)", "update person set email = null where id = any($1)"];
  const { rowsOf } = await extract({ reapply, where: "email is not null" }, "--table", "person", "letter", "post");
  expect([await rowsOf("person"), await rowsOf("letter")]).toEqual([["1,", "2,bob"], ["2"]]);
  expect(await rowsOf("post")).toHaveLength(2);
});

test("still leaves them out where those erasures need a newer table, and says so", async () => {
  const reapply = ["newer", "letter"].map((table) => `delete from ${table} where person = any($1)`);
  const { rowsOf, limits } = await extract({ reapply }, "--table", "person", "letter");
  expect([await rowsOf("person"), await rowsOf("letter")]).toEqual([["2,bob"], ["2"]]);
  expect(limits).toContain("extract-erasure-gap");
});

test("refuses a table that the ledger cannot be matched with, unless the check is skipped", async () => {
  const refused = await extract({ column: "uuid" }, "--table", "person");
  expect([refused.exitCode, refused.printed]).toEqual([2, expect.stringContaining('--skip-check "gone"')]);
  const { rowsOf, limits } = await extract({ column: "uuid" }, "--table", "person", "--skip-check", "gone");
  expect(await rowsOf("person")).toEqual(["1,ann", "2,bob"]);
  expect(limits).toContain("erasures-skipped");
});

test("refuses where the ledger's table had another name", async () => {
  const { exitCode, printed } = await extract({ table: "people" }, "--table", "person");
  expect([exitCode, printed]).toEqual([2, expect.stringContaining("no single table had the name people then")]);
});

test("no row refers to someone who was erased, although its foreign key has no action", async () => {
  const { rowsOf, report } = await extract({}, "--table", "address", "invoice");
  expect([await rowsOf("address"), await rowsOf("invoice")]).toEqual([["2"], ["1,", "2,2"]]);
  expect(JSON.stringify(report.assumptions)).toContain("Left out: 1 row of public.address");
});

test("repeats an erasure that a function makes, in a table that the check does not name", async () => {
  const { rowsOf } = await extract({ reapply: ["select forget($1)"] }, "--table", "mail", ...BEFORE_RENAMES);
  expect(await rowsOf("mail")).toEqual(["2"]);
});

test("follows the ledger's table to the name that it had", async () => {
  const { rowsOf, printed, exitCode } = await extract({ table: "team" }, "--table", "member", ...BEFORE_RENAMES);
  expect(exitCode, printed).toBe(0);
  expect(await rowsOf("member")).toEqual(["2,bob"]);
});

test("follows the ledger's database to the name that it had", async () => {
  const args = [{ database: "store" }, "--table", "person", "--database", "shop", ...BEFORE_RENAMES] as const;
  const { rowsOf, printed, exitCode } = await extract(...args);
  expect(exitCode, printed).toBe(0);
  expect(await rowsOf("person")).toEqual(["2"]);
  const refused = await extract(...args, "--same-names");
  expect([refused.exitCode, refused.printed]).toEqual([2, expect.stringContaining('no database "store" then')]);
});

test("takes a dropped table by its name, if no other that is asked for could have had it", async () => {
  const { rowsOf } = await extract({ table: "client" }, "--table", "client", ...BEFORE_RENAMES);
  expect(await rowsOf("client")).toEqual(["2"]);
});

test.each([
  [{ table: "client" }, "lead", "so is public.lead, which may have had that name last"],
  [{ database: "closed" }, "person", 'database "closed" has been dropped'],
  [{ table: "team" }, "team", "the name team then belonged to the table that is now public.member"],
  [{ table: "pupil" }, "pupil", "the name id then belonged to another column"],
  [{ reapply: ["delete from mails where who = any($1)"] }, "mail", "its reapply calls mails had another name then"],
])("refuses where a name has changed hands: %j", async (keys, table, reason) => {
  const { exitCode, printed } = await extract(keys, "--table", table, ...BEFORE_RENAMES);
  expect([exitCode, printed]).toEqual([2, expect.stringContaining(reason)]);
});

test("refuses where the archive's end is lost and with it the renames, unless the user vouches for the names", async () => {
  await rm(join(shared.lab.wal, shared.live.steps[4].segment));
  const refused = await extract({ table: "team" }, "--table", "member", ...BEFORE_RENAMES);
  expect([refused.exitCode, refused.printed]).toEqual([2, expect.stringContaining("--same-names")]);
  const { rowsOf, limits } = await extract({}, "--table", "person", "--same-names", ...BEFORE_RENAMES);
  expect(await rowsOf("person")).toEqual(["2,bob"]);
  expect(limits).toContain("extract-erasure-names");
});

test("a script loads only while the ledger is as it was, if its tables could hold those people", async () => {
  const { lab } = shared;
  const ledger = lab.path("growing.csv");
  await writeFile(ledger, "id\n1\n", { mode: 0o644 });
  const scriptOf = async (table) => {
    const { out } = await extract({ ledger }, "--table", table, "--format", "plain", "--into", "old");
    return readFile(join(out, "extract.sql"), "utf8");
  };
  const [people, unrelated] = [await scriptOf("guest"), await scriptOf("pupil")];
  const elsewhere = await lab.cluster({ name: "elsewhere", archive: "true" });
  await elsewhere.sql(people);
  expect(await elsewhere.sql("select count(*) from old.guest; drop table old.guest")).toBe("2");
  await appendFile(ledger, "4\n");
  await expect(elsewhere.sql(people)).rejects.toThrow("people who were erased could come back");
  await elsewhere.sql(unrelated);
  expect(await elsewhere.sql("select tablename from pg_tables where schemaname = 'old'")).toBe("pupil");
});
