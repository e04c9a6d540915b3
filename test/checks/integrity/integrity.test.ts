import { rm } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { flip, Lab } from "../../support/lab.ts";
import { suiteFor } from "../../support/suites.ts";
import { useCluster, verifyOn } from "../support.ts";

const VARIED = `
  create extension citext;
  create table doc(id int generated always as identity primary key, body text, tags int[], check (id > 0));
  alter table doc alter body set storage external;
  insert into doc(body, tags) select repeat(md5(g::text), 200), array[g] from generate_series(1, 50) g;
  create index doc_tags on doc using gin (tags);
  create function helper(int) returns int immutable language sql as 'select $1';
  create function wrapper(int) returns boolean immutable language sql as 'select helper($1) > 0';
  create table person(name citext primary key, n int check (wrapper(n)), "Odd ""one""" int, unique (n, "Odd ""one"""));
  create unique index on person (lower(name::text)) where n > 0;
  create table pet(owner citext references person);
  insert into person values ('Ann', 1, null), ('Bob', 1, null); insert into pet values ('ANN'), (null);
  create table event(id bigserial, day int, primary key (id, day)) partition by list (day);
  create table event1 partition of event for values in (1); create table event2 partition of event for values in (2);
  insert into event(day) values (1), (2);
  create table note(event bigint, day int, foreign key (event, day) references event match full);
  insert into note values (2, 2), (null, null);
  create materialized view later as select 1 as n with no data; create unique index on later (n);
  create index on later (n) where n > 0;
  create table mixed(a text collate "C", b text collate "POSIX"); insert into mixed values ('a', 'b'), (null, null);
  create index on mixed using hash ((a || b) collate "C"); create index on mixed using brin (a, b);
  create unlogged table session(id serial primary key);
  create table legacy(n int); insert into legacy values (-1), (-1);
  alter table legacy add constraint positive check (n > 0) not valid;
  create table computed(id serial primary key, twice int generated always as (id * 2) stored, "%s" int default 1);
  create domain code as bigint check (value > 0); create sequence "odd 'name'";
  create table coded(id code default nextval('"odd ''name''"') unique, exclude using hash (id with =));
  insert into computed default values; insert into coded default values;
  create table heir(extra int not null) inherits (computed); insert into heir(extra) values (1);
  create table bare(); insert into bare default values;
  create type pair as (a int, b int); create table paired(p pair not null unique); insert into paired values ((null, null));
  create function record() returns event_trigger language plpgsql as $$ begin raise 'an event trigger fired'; end $$;
  vacuum doc;
  create database "we ird/é"; alter database "we ird/é" allow_connections false;`;
const TRIGGER = `create event trigger audit on ddl_command_start execute function record();
  alter event trigger audit enable always`;
const LOCKS = `begin; alter table doc add extra int default 7; insert into doc(body) values ('new'); truncate note;
  lock person, event, computed, coded; reindex table student; drop table session; prepare transaction 'p'`;
const statuses = ({ checks }) => checks.map(({ status }) => status);

describe("a sound cluster", () => {
  const copy = useCluster(VARIED);

  test("passes, with what was not verified listed, and is left as it was", async () => {
    await copy.live.sql("create unique index concurrently broken on legacy (n)").catch(() => {});
    await copy.live.sql(TRIGGER);
    const state = "select count(*) from pg_proc; select datname, datallowconn from pg_database order by 1";
    const before = await copy.live.sql(state);
    const outcome = await copy.verify({ integrity: "deep" });
    expect(outcome.failure).toBeNull();
    expect(statuses(outcome)).toEqual(["passed", "passed", "passed", "passed"]);
    expect(outcome.check("integrity: indexes").examined).toBeGreaterThan(5 * 100);
    expect(outcome.assumption("unlogged-tables")).toContain("public.session in club");
    expect(outcome.assumption("invalid-indexes")).toContain("public.broken");
    expect(outcome.assumption("unchecked-indexes")).toContain("public.doc_tags");
    expect(outcome.assumption("unvalidated-constraints")).toContain("positive on public.legacy");
    expect(outcome.assumption("no-checks")).toBeDefined();
    const listed = ["club", "postgres", "template0", "template1", "we ird/é"];
    expect(outcome.databases).toEqual({ listed, examined: listed });
    expect(await copy.live.sql(state)).toBe(before);
  });

  test("is skipped and says so when integrity is off", async () => {
    const outcome = await copy.verify({});
    expect(statuses(outcome)).toEqual(["skipped", "skipped", "skipped", "skipped"]);
    expect(outcome.assumption("integrity-off")).toBeDefined();
    expect(outcome.databases).toBe("off");
  });
});

describe("damaged files", () => {
  const copy = useCluster(`${VARIED} create table lost(n int); insert into lost values (1);`);

  test("are found in every kind of relation and database, and outrank a failed check", async () => {
    const pathOf = async (relation, database) =>
      join(copy.live.dataDir, await copy.live.sql(`select pg_relation_filepath(${relation})`, database));
    const files = [
      await pathOf("'student'"),
      await pathOf("'lesson_pkey'"),
      await pathOf("'doc_tags'"),
      await pathOf("(select reltoastrelid from pg_class where relname = 'doc')"),
      `${await pathOf("'doc'")}_vm`,
      await pathOf("'booking_id_seq'"),
      (await pathOf("'pg_description'", "template1")).replace("base/1/", "base/4/"),
    ];
    const lost = await pathOf("'lost'");
    await copy.live.stop("fast");
    for (const file of files) await flip(file, 7000);
    await rm(lost);
    await copy.live.start();

    const checks = [{ name: "no", type: "sql", query: "select 1" }];
    const outcome = await copy.verify({ integrity: "standard", checks });
    expect(outcome.failure.code).toBe("integrity-failed");
    expect(outcome.check("integrity: pages").samples).toEqual([
      'the index public.doc_tags of public.doc in the database "club"',
      'the sequence public.booking_id_seq in the database "club"',
      'the table pg_description in the database "template0"',
      'the table public.doc in the database "club"',
      'the table public.lost in the database "club"',
      'the table public.student in the database "club"',
      'the TOAST data of public.doc in the database "club"',
    ]);
    expect(outcome.check("integrity: indexes").message).toContain("public.lesson_pkey of public.lesson");
    expect(await copy.live.sql("select datallowconn from pg_database where datname = 'template0'")).toBe("f");
  });
});

describe("damage that no checksum shows", () => {
  const copy = useCluster();
  const inDatabase = async (name, sql, integrity = "standard") => {
    await copy.live.sql(`create database ${name}`);
    await copy.live.sql(sql, name);
    const outcome = await copy.verify({ integrity });
    await copy.live.sql(`drop database ${name} with (force)`);
    return outcome;
  };

  test("a sequence fails only if it would soon hand out a used key", async () => {
    const outcome = await inDatabase(
      "sequences",
      `create table behind(id serial primary key); insert into behind values (1);
       create table identity(id bigint generated by default as identity primary key); insert into identity values (500);
       create sequence shared; create table one(id int default nextval('shared') primary key);
       create table two(id int default nextval('shared') primary key); insert into one default values; insert into two values (2);
       create sequence down increment -1; create table falling(id int default nextval('down') primary key);
       insert into falling default values; insert into falling values (7);
       create sequence odd increment 2; create table merged(id int default nextval('odd') primary key);
       insert into merged values (2), (400);
       create sequence ring maxvalue 5 cycle; create table slots(id int default nextval('ring') primary key);
       insert into slots values (4);
       create table exact(id smallserial primary key); insert into exact values (default), (2);
       create table wide(id bigserial primary key); select setval('wide_id_seq', 9007199254740992);
       insert into wide values (9007199254740993);
       create table moved(id serial, n int) partition by list (n); create table apart(n int unique, id int not null);
       alter table moved attach partition apart default; insert into moved values (1, 0);
       create table sentinel(id serial primary key); insert into sentinel values (2147483647);
       create table spent(id bigserial primary key); select setval('spent_id_seq', 9223372036854775807);
       create table split(id serial primary key) partition by range (id); create table low partition of split for values from (0) to (5);
       create table high partition of split default partition by hash (id);
       create table leaf partition of high for values with (modulus 1, remainder 0); insert into split values (7);
       create table unborn(id serial primary key); create table heir() inherits (unborn); insert into heir values (1);
       create sequence base; create table scaled(id int default nextval('base') * 10 primary key); insert into scaled default values;`,
    );
    expect(outcome.failure.message).toContain(
      "public.behind_id_seq gives 1 next, and id already holds a value that is still to come",
    );
    const tables = outcome.check("integrity: sequences").samples.map((sample) => sample.split(" ")[2]);
    expect(tables).toEqual(
      ["behind", "exact", "identity", "moved", "split", "two", "unborn", "wide"].map((name) => `public.${name}`),
    );
    expect(outcome.assumption("sequences-behind")).toMatch(
      /public.sentinel in sequences, public.slots in sequences\.$/,
    );
  });

  const BYPASSED = `
    create table parent(id int primary key); create table child(parent int references parent);
    create table twin(n int); create index twin_n on twin (n); insert into twin values (1), (1), (null), (null);
    update pg_index set indisunique = true where indexrelid = 'twin_n'::regclass;
    create table hollow(n int, m int); insert into hollow values (null, -1);
    update pg_attribute set attnotnull = true where attrelid = 'hollow'::regclass and attname = 'n';
    alter table hollow add constraint positive check (m > 0) not valid; update pg_constraint set convalidated = true;
    create table rekeyed(n int, m int); create index rekeyed_n on rekeyed (n); create index rekeyed_h on rekeyed using hash (n);
    insert into rekeyed values (1, 2); update pg_index set indkey = '2' where indrelid = 'rekeyed'::regclass;
    set session_replication_role = replica; insert into child values (1), (2);`;

  test("deep re-proves constraints and searches other indexes than B-trees, which standard names instead", async () => {
    const { check, assumption } = await inDatabase("shallow", BYPASSED);
    expect(check("integrity: indexes").samples).toEqual([
      expect.stringContaining("public.rekeyed_n of"),
      expect.stringContaining("public.twin_n of"),
    ]);
    expect(check("integrity: constraints").status).toBe("skipped");
    expect(assumption("uncompared-indexes")).toContain("public.rekeyed_h in shallow");
    const { failure } = await inDatabase("deep", BYPASSED, "deep");
    for (const part of [
      "rows that break the foreign key child_parent_fkey: 2",
      "duplicated keys despite public.twin_n: 1",
      "NULLs in the NOT NULL column n: 1",
      "rows that break the check positive: 1",
      "public.rekeyed_n of public.rekeyed",
      "a search for the key of the row at (0,1) does not find it",
    ]) {
      expect(failure.message).toContain(part);
    }
  });

  const WORDS = `create collation words (provider = icu, locale = 'en');
    create table word(w text collate words); insert into word values ('a'), ('B'), ('c'), ('D');`;
  const DRIFT = "update pg_collation set collversion = '1.0' where collname = 'words';";
  const DISORDER = `create index word_w on word (w collate "C");
    update pg_index set indcollation = 'words'::regcollation::oid::text::oidvector where indexrelid = 'word_w'::regclass;`;

  test("collation drift is reported, and disorder under it blames the sandbox", async () => {
    const drifted = await inDatabase("drifted", `${WORDS} create index on word (w); ${DRIFT}`);
    expect(drifted.failure).toBeNull();
    expect(drifted.assumption("collation-drift")).toContain("words (1.0, here ");
    expect((await inDatabase("blamed", WORDS + DISORDER + DRIFT)).failure.code).toBe("sandbox-unavailable");
    expect((await inDatabase("disordered", WORDS + DISORDER)).failure.code).toBe("integrity-failed");
  });

  test("a locale that the sandbox lacks is not the backup's fault, and a half-dropped database is listed", async () => {
    await copy.live.sql(`create database abroad; create database doomed;
      update pg_database set datcollate = 'xx_XX.UTF-8' where datname = 'abroad';
      update pg_database set datconnlimit = -2 where datname = 'doomed'`);
    const checks = [{ name: "there", type: "sql", database: "abroad", query: "select 1 where false" }];
    const outcome = await copy.verify({ integrity: "standard", checks });
    await copy.live.sql("drop database abroad; drop database doomed");
    expect(outcome.failure).toMatchObject({ code: "sandbox-unavailable", message: expect.stringContaining("xx_XX") });
    expect(outcome.assumption("unchecked-databases")).toContain("doomed");
    expect(outcome.databases.listed).toContain("abroad");
    expect(outcome.databases.examined).not.toContain("abroad");
  });

  test("a database whose name is not UTF-8 is examined", async () => {
    await copy.live.sql("create database latin template template0 encoding 'LATIN1' locale 'C'");
    await copy.live.sql(`set client_encoding = 'UTF8'; create database "café" allow_connections false`, "latin");
    const outcome = await copy.verify({ integrity: "standard" });
    await copy.live.sql(`set client_encoding = 'UTF8'; drop database "café"`, "latin");
    expect(outcome.failure).toBeNull();
    expect(outcome.databases.examined).toContain("caf\\351");
  });

  test("a library that the sandbox lacks is not the backup's fault", async () => {
    const sql = `create function f(int) returns int immutable language sql as 'select $1';
      create table t(n int check (f(n) > 0)); insert into t values (1);
      update pg_proc set prolang = 13, probin = '$libdir/absent', prosrc = 'f' where proname = 'f'`;
    const { failure } = await inDatabase("extended", sql, "deep");
    expect(failure).toMatchObject({ code: "sandbox-unavailable", message: expect.stringContaining("absent") });
  });
});

describe("locks of a prepared transaction", () => {
  const copy = useCluster(VARIED, { conf: "max_prepared_transactions = 1" });

  test("on a catalog leave the database unexamined, which is an error and no verdict on the backup", async () => {
    await copy.live.sql("begin; lock pg_collation; prepare transaction 'p'", "template1");
    const outcome = await copy.verify({ integrity: "deep" });
    await copy.live.sql("rollback prepared 'p'", "template1");
    expect(statuses(outcome)).toEqual(["error", "error", "error", "error"]);
    expect(outcome.failure).toMatchObject({ code: "stalled", message: expect.stringContaining('"template1"') });
    expect(outcome.databases.listed).toContain("template1");
    expect(outcome.databases.examined).not.toContain("template1");
  });

  test("on tables hide none of their pages and indexes, and are kept", async () => {
    const examined = ({ checks }) => checks.slice(0, 2).map((result) => result.examined);
    const file = join(copy.live.dataDir, await copy.live.sql("select pg_relation_filepath('doc')"));
    await copy.verify({ integrity: "deep" });
    const [pages, indexes] = examined(await copy.verify({ integrity: "deep" }));
    await copy.live.sql(LOCKS);
    const outcome = await copy.verify({ integrity: "deep" });
    expect(outcome.failure).toBeNull();
    expect(outcome.databases.examined).toEqual(outcome.databases.listed);
    expect(examined(outcome)[0]).toBeGreaterThanOrEqual(pages);
    expect(examined(outcome)[1]).toBe(indexes);
    expect(outcome.assumption("locked-relations")).toContain("public.doc in club");

    await copy.live.stop("fast");
    await flip(file, 7000);
    await copy.live.start();
    expect((await copy.verify({ integrity: "standard" })).failure.message).toContain("the table public.doc in");
    expect(await copy.live.sql("select gid from pg_prepared_xacts")).toBe("p");
  });
});

test.each([13, 18])("PostgreSQL %i is checked in depth too", async (major) => {
  const lab = await Lab.create();
  try {
    lab.suite = await suiteFor(major);
    const live = await lab.cluster({ stock: true, archive: "true", conf: "max_prepared_transactions = 1" });
    await live.sql(`${VARIED} create extension amcheck; ${LOCKS}`);
    expect((await verifyOn(live, { integrity: "deep" })).failure).toBeNull();
    await live.sql(`rollback prepared 'p'; ${TRIGGER}`);
    const checks = [
      { name: "rows", type: "capacity", table: "booking", by: "lesson_id", within: "lesson", limit: "capacity" },
    ];
    expect((await verifyOn(live, { integrity: "deep", checks })).failure).toBeNull();
    const file = join(live.dataDir, await live.sql("select pg_relation_filepath('student')"));
    await live.stop("fast");
    await flip(file, 7000);
    await live.start();
    expect((await verifyOn(live, { integrity: "standard" })).failure.message).toContain("public.student");
  } finally {
    await lab.close();
  }
});
