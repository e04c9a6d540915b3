import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import { useS3 } from "../../support/s3.ts";

const test = onAnyVersion();
const s3 = useS3();

const TABLES = `
  create table tenant_row as select g, g % 4 as tenant, repeat('x', 100) from generate_series(1, 40000) g;
  create table person(id int, email text, note text); create table "Old, odd" (); create table tmp_1 as select 1;
  create table account(id int primary key, mail text not null, age int check (age > 0), boss int references account);
  create unique index by_mail on account(lower(mail)); create index by_age on account(age); create index by_boss on account(boss);
  create index by_note on person(lower(note)); create index by_id on person(id); create index spare on person(id, email);
  create table outbox as select 1 as id;
  create table event(day int) partition by list (day); create table day1 partition of event for values in (1);
  create table day2 partition of event for values in (2); insert into event values (1), (2), (2);
  create table reading(n int); create schema _timescaledb_internal;
  create table _timescaledb_internal.chunk1() inherits (reading); insert into _timescaledb_internal.chunk1 values (1), (2), (3);
  create table _timescaledb_internal.chunk2() inherits (reading); insert into _timescaledb_internal.chunk2 values (4)`;

test("drift finds what was lost since the last pass, with a history that only a bucket has", async ({ lab }) => {
  const live = await lab.cluster();
  await live.sql(TABLES);
  await live.sql("create table elsewhere as select 1", "postgres");
  await live.backup("monday");
  const keys = {
    upload: await s3.bucket(),
    integrity: "off",
    checks: [{ name: "drift", type: "drift", ignore: ["tmp_*", "person.note", "spare"] }],
    outbound: { queues: [{ name: "mail", table: "outbox", pending: "true" }] },
  };
  const drill = async (sql, ...flags) => {
    await live.sql(sql);
    await live.step();
    await rm(lab.path("state"), { recursive: true, force: true });
    const outcome = await lab.call(["run", await lab.drill(keys), ...flags]);
    return { ...outcome.check("drift"), exitCode: outcome.exitCode };
  };
  expect(await drill("")).toMatchObject({ status: "skipped", exitCode: 0, counts: { sampled: 1 } });
  const ordinary = `drop table tmp_1, day1; alter table person drop note, add age int; delete from outbox;
    alter index by_mail rename to by_address; alter table account rename constraint account_age_check to adult;
    drop index by_id, spare; alter table person add primary key (id)`;
  expect(await drill(ordinary)).toMatchObject({ status: "passed", message: expect.stringContaining("from a sample") });

  await live.sql("drop table elsewhere", "postgres");
  await live.sql(`alter table account drop constraint account_pkey cascade, drop constraint adult, alter mail drop not null;
    drop index by_address; create index by_address on account(lower(mail));
    update pg_index set indisvalid = false where indexrelid = 'by_age'::regclass`);
  const found = await drill(
    'delete from tenant_row where tenant > 0; alter table person drop email; drop table "Old, odd", _timescaledb_internal.chunk1',
  );
  expect(found).toMatchObject({ exitCode: 1, violations: 11 });
  expect(found.samples).toEqual([
    "the table public.Old, odd in club is gone",
    "the foreign key account_boss_fkey of public.account in club is gone",
    "the primary key account_pkey of public.account in club is gone",
    "the check constraint adult of public.account in club is gone",
    "the unique index by_address of public.account in club is gone",
    "the index by_age of public.account in club is gone",
    "NOT NULL on the column mail of public.account in club is gone",
    "the column email of public.person in club is gone",
    "public.reading in club went from 4 to 1 row",
    expect.stringMatching(/^public.tenant_row in club went from about [\d,]+ to 10,000 rows$/),
  ]);

  keys.checks[0].accept = /accept: (\S+)/.exec(found.message)[1];
  expect(await drill("drop index by_boss")).toMatchObject({ status: "failed", violations: 12 });
  const accepted = await drill("create index by_boss on account(boss); delete from tenant_row where g < 9");
  expect(accepted).toMatchObject({ exitCode: 0, status: "passed", counts: { accepted: 11 } });
  expect(await drill("delete from tenant_row")).toMatchObject({ exitCode: 1, violations: 1 });
});

test("drift takes the rows that the integrity checks saw, which are those that a query sees", async ({ lab }) => {
  const live = await lab.cluster({ conf: "max_prepared_transactions = 1" });
  await live.sql(`${TABLES}; create unlogged table scratch as select 1`);
  await live.backup("monday");
  await live.sql(`delete from tenant_row where tenant = 0; insert into account select g, g from generate_series(1, 500) g;
    update account set mail = mail where id % 3 = 0; begin; delete from account where id > 100; rollback;
    begin; insert into person values (1); delete from outbox; prepare transaction 'open'`);
  await live.step();
  const outcome = await lab.run({ checks: [{ name: "drift", type: "drift" }] });
  expect(outcome.check("drift").counts).toEqual({ sampled: 0 });
  const { tables } = JSON.parse(await readFile(join(outcome.out, "census.jsonl"), "utf8"));
  expect(Object.fromEntries(tables.map(({ name, rows }) => [name.replace("public.", ""), rows]))).toMatchObject({
    ...{ tenant_row: 30_000, account: 500, person: 0, outbox: 1 },
    ...{ event: 3, reading: 4, scratch: null },
  });
});
