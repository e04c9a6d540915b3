import { readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, beforeEach, describe, expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import type { Cluster } from "../../support/cluster.ts";
import { expectFailure, expectNeverShown, expectPassed, type Lab } from "../../support/lab.ts";
import { labFor, TEST_MAJOR } from "../../support/shared-lab.ts";

const test = onAnyVersion();
const MAJOR = TEST_MAJOR ?? 15;
const ICU = "template template0 locale_provider icu icu_locale 'en-US' locale 'C'";
const BY_NAME = `create table person(name text) partition by range (name);
  create table first_half partition of person for values from ('a') to ('n'); insert into person values ('Bob')`;
const TO_WINDOWS = `sed -E "/^CREATE (DATABASE|COLLATION)/ s/(LOCALE|LC_COLLATE|LC_CTYPE|locale) = 'C'/\\1 = 'German_Germany.1252'/g"`;

let lab: Lab;
let live: Cluster;

/** Makes the database `shop` anew, and runs a shell command in the folder of dumps. */
async function dump(sql, command, options = "") {
  await live.sql(`drop database if exists shop; create database shop ${options}`);
  await live.sql(`create table step(n int primary key); insert into step values (1);\n${sql}`, "shop");
  const env = `export PGHOST=${lab.root} PGPORT=${live.port} PGUSER=postgres PGDATABASE=shop`;
  await lab.sh("sh", "-ec", `${env}; cd ${lab.backups}; ${command}`);
  await execa("find", [lab.backups, "-type", "f", "-exec", "touch", "-r", "{}", "-d", "-11 seconds", "{}", ";"]);
}
const run = (source = {}, checks = []) =>
  lab.run({ source: { type: "dump", path: "./repo/backups", ...source }, database: "shop", integrity: "off", checks });
const holds = (query) => [{ name: "holds", type: "sql", query, expect: { equals: true }, allowEmpty: true }];
const assumed = ({ report }, id) => report.assumptions.find((each) => each.id === id)?.text;

beforeAll(async () => {
  lab = await labFor();
  const conf = MAJOR === 18 ? "shared_preload_libraries = timescaledb\ntimescaledb.max_background_workers = 0" : "";
  live = await lab.cluster({ archive: "true", initdb: ["-E", "UTF8", "--no-locale"], conf });
  await live.sql(`create role app; create role "Odd, ""one"""; create role hidden; create role nightly login`);
});
beforeEach(async () => {
  for (const name of await readdir(lab.backups)) await rm(join(lab.backups, name), { recursive: true });
});
afterAll(() => lab.close());

describe("what can be loaded is, and the report names what was substituted", () => {
  test.skipIf(MAJOR < 15)("a script whose partitions depend on its database's collation", async () => {
    await dump(BY_NAME, "pg_dump >shop.sql", ICU);
    const outcome = await run();
    expectPassed(outcome, 1);
    expect(assumed(outcome, "database-created")).toMatch(/en/);
    expect(assumed(outcome, "load-repeated")).toContain("2 times");
  });

  test.for(["pg_dump", "pg_dump -Fc"])("roles that only values name: %s", async (command) => {
    const sql = `create domain who as regrole; create table acl(note text, one regrole, many regrole[], other who);
      insert into acl values (E'a\\tb', 'app', array['"Odd, ""one"""', null]::regrole[], 'hidden'), (null, null, null, null)`;
    await dump(sql, `${command} >shop.out`);
    const outcome = await run();
    expectPassed(outcome, 1);
    expect(assumed(outcome, "roles-created")).toContain('empty: app, Odd, "one", hidden.');
    expect(assumed(outcome, "load-repeated")).toContain("2 times");
  });

  test("a managed service's event trigger, whose owner is no superuser", async () => {
    const sql = `create function noop() returns event_trigger language plpgsql as 'begin end';
      create event trigger audit on ddl_command_end execute function noop();
      alter role app superuser; alter event trigger audit owner to app; alter role app nosuperuser`;
    await dump(sql, "pg_dumpall >all.sql");
    const outcome = await run(
      {},
      holds("select not rolsuper from pg_roles r join pg_event_trigger on evtowner = r.oid"),
    );
    expectPassed(outcome, 1);
    expect(assumed(outcome, "owners-elevated")).toContain("app");
  });

  test("a script from Windows, with its locale and its line ends", async () => {
    const sql = "create collation mine (locale = 'C'); create table note as select E'a\\nb' as body";
    await dump(sql, `pg_dump --create --inserts | ${TO_WINDOWS} | sed 's/$/\\r/' >shop.sql`);
    const outcome = await run({}, holds("select body = E'a\\nb' and 'a' < 'B' collate mine from note"));
    expectPassed(outcome, 1);
    expect(assumed(outcome, "locale-substituted")).toContain("for German_Germany.1252");
  });

  test("an archive from Windows", async () => {
    const sql = `create materialized view total as select count(*) from step; alter materialized view total owner to app;
      grant select on step to app; select lo_from_bytea(7, 'abc'); alter database shop set work_mem = '7MB'`;
    // The new name is as long as the old one, since the archive records lengths.
    const command = `pg_dump -Fd -f d --create; LC_ALL=C sed -i "s/LOCALE = 'C.UTF-8'/LOCALE = 'Dutch_B'/" d/toc.dat`;
    await dump(sql, command, "template template0 locale 'C.UTF-8'");
    const query = "select count = 1 and lo_get(7) = 'abc' and current_setting('work_mem') = '7MB' from total";
    const outcome = await run({}, holds(query));
    expectPassed(outcome, 1);
    expect(assumed(outcome, "locale-substituted")).toContain(MAJOR < 15 ? "for Dutch_B" : "ICU's nl for Dutch_B");
  });

  test.for([
    "mkdir d; pg_dump -Ft | tar x -C d",
    "mkdir d; pg_dump -Ft | tar x -C d; cd d; tar cf in.tar restore.sql *.dat; tar cf ../shop.tar in.tar; cd ..; rm -r d",
  ])("a tar dump that was packed otherwise: %s", async (command) => {
    await dump(`create view long as select '${"x".repeat(20_000)}'::text`, command);
    expectPassed(await run(), 1);
  });

  test("tables and rows in two scripts, without firing a trigger again", async () => {
    const sql = `create table a(id int primary key, b int); create table b(id int primary key, a int references a);
      alter table a add foreign key (b) references b; insert into a values (1, null); insert into b values (1, 1); update a set b = 1;
      create function more() returns trigger language plpgsql as 'begin insert into public.step values (2); return null; end';
      create trigger more after insert on a execute function more()`;
    await dump(sql, "pg_dump -s >shop-schema.sql; pg_dump -a 2>/dev/null | gzip >shop-data.sql.gz");
    const outcome = await run({}, holds("select count(*) = 2 from pg_constraint where contype = 'f'"));
    expectPassed(outcome, 1);
    expect(assumed(outcome, "two-scripts")).toContain("shop-schema.sql");
  });
});

describe("a dump that may be sound is exit 4", () => {
  test.for([
    [
      "in two archives",
      "",
      "pg_dump -Fc -s >schema.dump; pg_dump -Fc -a >data.dump",
      "source-unavailable",
      "schema.dump",
    ],
    [
      "among others in a tar",
      "",
      "pg_dump -Fd -f a; cp -r a b; tar cf all.tar a b; rm -r a b",
      "source-unavailable",
      "several",
    ],
    [
      "that needs a setting",
      "set app.region = 'x'; create materialized view region as select current_setting('app.region')",
      "pg_dump -Fc >shop.dump",
      "cause-unknown",
      "materialized view public.region",
    ],
    [
      "that needs a time zone",
      "set timezone = 'Asia/Tokyo'; create table day(at timestamptz check (at::date = '2020-01-02')); insert into day values ('2020-01-02 01:00')",
      "pg_dump >shop.sql",
      "cause-unknown",
      "rows of public.day",
    ],
    [
      "whose unique index needs a time zone",
      `set timezone = 'Asia/Tokyo'; create function day(timestamptz) returns date immutable language sql as 'select $1::date';
      create table visit(at timestamptz); create unique index daily on visit (day(at));
      insert into visit values ('2020-01-01 23:00'), ('2020-01-02 01:00')`,
      "pg_dump -Fc >shop.dump",
      "cause-unknown",
      "index daily",
    ],
    [
      "whose check needs a DateStyle",
      "set datestyle = dmy; create table form(day text check (day::date is not null)); insert into form values ('31/01/2020')",
      "pg_dump >shop.sql",
      "cause-unknown",
      "date/time field value out of range …",
    ],
    [
      "in two scripts, beside another database's dump",
      "",
      "pg_dump -s >shop-schema.sql; pg_dump -a >shop-data.sql; pg_dump club >club.sql",
      "source-unavailable",
      "shop-schema.sql",
    ],
    [
      "whose newest rows have no script of tables, beside older ones that have",
      "",
      "pg_dump -s >schema-1.sql; pg_dump -a >data-1.sql; touch -d -1day *; psql -qc 'insert into step values (2)'; pg_dump -s >schema-2.sql; pg_dump -a >data-3.sql",
      "source-unavailable",
      "data-3.sql",
    ],
    [
      "that leaves its extension out",
      "create extension citext; create table mail(address citext)",
      "pg_dump -n public >shop.sql",
      "sandbox-unavailable",
      "table public.mail",
    ],
    [
      "of an older server, by this pg_dump",
      "create view old as select now()",
      "pg_dump | sed -E 's/^(-- Dumped from database version) .*/\\1 11.1/; s/now[(][)]/now() !/' >shop.sql",
      "version-unsupported",
      "view public.old",
    ],
    [
      "whose pg_dumpall does not say how the database postgres folds letters",
      "\\c postgres\ncreate table word(w text check (upper(w) = w)); insert into word values ('é')",
      "pg_dumpall >all.sql; psql -qc 'drop table word' postgres",
      "cause-unknown",
      "rows of public.word",
    ],
  ])("one %s", async ([, sql, command, code, naming]) => {
    await dump(sql, command);
    const outcome = await run();
    expectFailure(outcome, code, naming, 4);
    expect(outcome.report.failure.hint).not.toContain("Take a new");
  });
});

describe("a dump that no stock tool can load is exit 1, and a new one is not advised", () => {
  const VIEW = `create function total() returns bigint language sql as 'select 1';
    create materialized view summary as select total();
    create or replace function total() returns bigint language sql as 'select count(*) from step'`;
  const TWICE = "create table mail(address text unique); insert into mail values ('hunter2'), ('other')";
  test.for([
    [VIEW, "pg_dump -Fc >shop.dump", /materialized view public.summary.*search_path/],
    [VIEW, "pg_dump >shop.sql", /materialized view public.summary, line \d+.*search_path/],
    [TWICE, "pg_dump | sed s/^other/hunter2/ >shop.sql", /constraint mail_address_key of public.mail/],
    [
      "create table stock(n int check (n > 0), who text); insert into stock values (77, 'hunter2')",
      "pg_dump | sed s/^77/-1/ >shop.sql",
      /rows of public.stock.*stock_n_check/,
    ],
    [
      `create function fit(who text) returns bool language plpgsql as 'begin return true; end';
      create table member(who text check (fit(who))); insert into member values ('hunter2');
      create or replace function fit(who text) returns bool language plpgsql as
        $$ begin raise '% is unfit', who using errcode = 'check_violation', detail = who; end $$`,
      "pg_dump --create >shop.sql",
      /rows of public.member.*a function raised an error/,
    ],
    ["", "pg_dump -Fc | LC_ALL=C sed 's/$/\\r/' >shop.dump", /CR LF/],
    [
      "create table noise as select md5(g::text) from generate_series(1, 2000) g",
      "pg_dump | gzip | LC_ALL=C sed 's/$/\\r/' >shop.sql.gz",
      /CR LF/,
    ],
  ])("%#: $1", async ([sql, command, message]) => {
    await dump(sql, command);
    const outcome = await run();
    expectFailure(outcome, "backup-damaged");
    expect(outcome.report.failure.message).toMatch(message);
    expect(outcome.report.failure.hint).not.toContain("Take a new");
    await expectNeverShown(outcome, "hunter2");
  });
});

describe.skipIf(MAJOR !== 18)("TimescaleDB, which only the suite of PostgreSQL 18 has", () => {
  const sql = `create extension timescaledb; create table reading(at timestamptz not null, step_id int);
    select create_hypertable('reading', 'at'); insert into reading select now() - g * interval '1 day', 1 from generate_series(1, 30) g`;

  test.for(["pg_dump", "pg_dump -Fc"])("%s is loaded, with its chunks", async (command) => {
    await dump(sql, `${command} >shop.out 2>/dev/null`);
    const query = "select count(*) = 30 and (select count(*) > 3 from show_chunks('reading')) from reading";
    expectPassed(await run({}, holds(query)), 1);
  });

  test.for([
    ["pg_dump | sed -E 's/^(timescaledb_version\\t)[0-9.]+/\\12.13.7/' >shop.sql", "TimescaleDB 2.13.7"],
    [
      "pg_dump -Fd -Z0 -f d; sed -i -E 's/^(timescaledb_version\\t)[0-9.]+/\\12.13.7/' d/[0-9]*.dat",
      "TimescaleDB 2.13.7",
    ],
    ["pg_dump | grep -v ^timescaledb_version >shop.sql", "does not say which version"],
  ])("another version's dump neither passes nor is blamed: %s", async ([command, naming]) => {
    await dump(sql, `exec 2>/dev/null; ${command}`);
    expectFailure(await run(), "version-unsupported", naming, 4);
  });

  test("drift counts a hypertable's rows in its chunks", async () => {
    await dump(sql, "pg_dump -Fc >shop.dump 2>/dev/null");
    const { out } = await run({}, [{ name: "drift", type: "drift" }]);
    const { tables } = JSON.parse(await readFile(join(out, "census.jsonl"), "utf8"));
    expect(tables.find(({ name }) => name === "public.reading").rows).toBe(30);
  });

  test("init writes checks on the hypertable, and none on its chunks", async () => {
    await dump(sql, "pg_dump -Fc >shop.dump 2>/dev/null");
    const written = await lab.call(["init", "repo", "--out", "first.yaml", "--image", lab.defaults.sandbox.image], {
      out: false,
    });
    expect(written.exitCode, written.printed).toBe(0);
    const text = await readFile(lab.path("first.yaml"), "utf8");
    expect(text).toContain("reading has rows");
    expect(text).not.toMatch(/_timescaledb|chunk/);
  });
});
