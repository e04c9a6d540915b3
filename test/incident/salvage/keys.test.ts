import { afterAll, beforeAll, describe, expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import type { Lab } from "../../support/lab.ts";
import { labFor } from "../../support/shared-lab.ts";
import { salvaged, trigger } from "./salvaged.ts";

const test = onAnyVersion();

/** By table: its key's type, a key, an equal one with other bytes, and a different one. */
const VARIANTS = {
  u: ["citext", "Ann", "ann", "bob"],
  price: ["numeric", "1.0", "1.00", "2"],
  word: ["text collate any_case", "Ann", "ann", "bob"],
  term: ["interval", "1 day", "24:00:00", "2 days"],
  level: ["float8", "0", "-0", "2"],
  padded: ["bpchar", "a", "a  ", "b"],
  prices: ["numeric[]", "{1.0}", "{1.00}", "{2}"],
};
const forVariants = (sql: (table: string, ...values: string[]) => string): string =>
  Object.entries(VARIANTS)
    .map(([table, values]) => sql(table, ...values))
    .join(";");

const SCHEMA = `create extension citext;
  create collation any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
  ${forVariants((table, type, key, _, other) => `create table ${table}(k ${type} primary key); insert into ${table} values ('${key}'), ('${other}')`)};
  create table author(k citext primary key, posts int default 0); insert into author values ('Ann'), ('Bob'), ('Cy'), ('Di'), ('Ed');
  create table post(id int primary key, author citext references author on delete cascade);
  ${trigger("tally", "after insert or delete", "post", "update author set posts = posts + case tg_op when 'INSERT' then 1 else -1 end where k in (old.author, new.author); return null")};
  insert into post values (1, 'Ann'), (2, 'Bob'), (3, 'Cy'), (4, 'DI'), (5, 'Ed');
  create table product(id int primary key, code text unique); insert into product values (1, 'a'), (2, 'b'), (3, 'c');
  create table offer(id int primary key, code text references product(code) on delete cascade on update cascade);
  insert into offer values (1, 'a'), (2, 'b'), (3, 'c');
  create table team(id int primary key); insert into team values (1);
  create table seat(id int primary key, place int unique); insert into seat values (1, 1), (2, 2);
  create table player(id int primary key, team int references team on delete cascade); insert into player values (1, 1);
  create table nightly(id int primary key); insert into nightly values (1);
  create table packed(id int primary key, a text, b text); insert into packed values (1, 'a', 'b'), (2, 'a', 'b')`;

describe("salvage of keys that changed hands", () => {
  let lab: Lab;
  let outcome: Awaited<ReturnType<typeof salvaged>>;
  let lines: string[];
  const listedIn = (table: string): string[] => lines.filter((line) => line.startsWith(`public.${table} `));

  beforeAll(async () => {
    lab = await labFor();
    outcome = await salvaged(lab, SCHEMA, [
      `!${forVariants((table) => `delete from ${table}`)};
      delete from post where id in (1, 2); delete from author where k = 'Cy'; insert into author values ('CY');
      delete from post where id = 4; insert into post values (6, 'DI');
      delete from product where id = 1; insert into product values (11, 'a');
      update product set code = 'x' where id = 2; update product set code = 'b' where id = 3;
      insert into team values (2); update player set team = 2; update seat set place = 3 where id = 2; update seat set place = 2 where id = 1;
      delete from nightly; delete from packed where id = 1; update packed set a = 'bad'`,
      `${forVariants((table, _, __, equal) => `insert into ${table} values ('${equal}'); delete from ${table}`)};
      delete from author where k = 'Ann'; insert into author values ('ANN'); update author set k = 'BOB' where k = 'Bob';
      update author set k = k where k = 'CY'; update post set author = author where id = 6;
      insert into offer values (4, 'a'), (5, 'b'); truncate nightly; alter table packed add c float8 default random()`,
      "insert into packed values (1); delete from packed where id = 1; update packed set b = 'later'",
      `truncate nightly; cluster packed using packed_pkey;
      create function singly() returns trigger language plpgsql as $$begin if (select count(*) from moved) > 1 then raise 'one at a time'; end if; return null; end$$;
      create trigger singly after update on seat referencing new table as moved execute function singly()`,
    ]);
    expect(outcome.exitCode, outcome.printed).toBe(0);
    await outcome.apply("salvage.sql");
    lines = await outcome.listed();
  });
  afterAll(() => lab.close());

  test.each(Object.entries(VARIANTS))("knows a reused key by its own equality: %s", async (table, [, , , other]) => {
    expect(await outcome.live.sql(`select k from ${table}`)).toBe(other);
    expect(listedIn(table)).toEqual([expect.stringContaining("later work used its key and freed it")]);
  });

  test("gives no row to a stranger with an equal key, but does to a parent that is only spelled anew", async () => {
    expect(await outcome.rowsOf("post")).toBe("(2,Bob) (4,DI) (5,Ed) (6,DI)");
    expect(listedIn("post").map((line) => line.split(":")[0])).toEqual([1, 3, 6].map((id) => `public.post id=${id}`));
  });

  test("finds the value that a trigger keeps through a foreign key that is spelled otherwise", () => {
    expect(listedIn("author")).toContainEqual(expect.stringContaining("k=Di: check posts"));
  });

  test("sets off no cascade where the damage gave a referenced value to another row", async () => {
    expect(await outcome.rowsOf("product")).toBe("(11,a) (2,x) (3,b)");
    expect(await outcome.rowsOf("offer")).toBe("(2,x) (3,b) (4,a) (5,b)");
    expect([listedIn("product").length, listedIn("offer").length]).toEqual([4, 3]);
  });

  test("loses no row to a cascade where the rows must be written one after another", async () => {
    expect(await outcome.rowsOf("seat")).toBe("(1,1) (2,2)");
    expect(await outcome.rowsOf("player")).toBe("(1,2)");
    expect(listedIn("player")).toEqual(["public.player id=1: undoing its parent would cascade to it"]);
  });

  test("follows a table through each truncation and rewrite", async () => {
    expect(listedIn("nightly")).toEqual(["public.nightly id=1: later work truncated its table"]);
    expect(await outcome.live.sql("select id, a, b from packed")).toBe("2|a|later");
    expect(outcome.limits).not.toHaveProperty("hidden-later-work");
  });
});
