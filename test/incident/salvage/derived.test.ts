import { expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import { salvaged, trigger } from "./salvaged.ts";

const test = onAnyVersion();

const STEP = "case tg_op when 'INSERT' then 1 else -1 end";
const COUNTERS = `
  alter table lesson add taken int default 10; create table school(id int primary key, seats int); insert into school values (1, 200);
  create table trail(id serial primary key, what text);
  create function count_seat(l int, step int) returns void language sql as 'update lesson set taken = taken + step where id = l';
  ${trigger("seats", "after insert or delete", "booking", `perform count_seat(coalesce(new.lesson_id, old.lesson_id), ${STEP}); return null`)};
  ${trigger("total", "after update", "lesson", "update school set seats = seats + new.taken - old.taken; return null")};
  ${trigger("trail", "after delete", "booking", "insert into trail(what) values (tg_op); return null")}`;
const checked = (lines) =>
  lines.filter((line) => line.includes(": check ")).map((line) => line.split(":", 2).join(":"));

test("a value that a trigger keeps is listed where only some of its rows are undone", async ({ lab }) => {
  const { listed, read, live } = await salvaged(lab, COUNTERS, [
    "!delete from booking where id in (1, 2, 11, 21, 31); insert into booking(lesson_id, student_id) values (3, 100)",
    "delete from student where id in (1, 21); insert into booking(lesson_id, student_id) values (4, 100)",
  ]);
  // Lesson 2 is undone whole. The damage left the count of 3 as it was, and later work put that of 4 back.
  expect(checked(await listed())).toEqual([
    "public.lesson id=1: check taken",
    "public.lesson id=4: check taken",
    "public.lesson id=3: check taken",
  ]);
  expect((await listed()).filter((line) => line.startsWith("public.school"))).toHaveLength(1);

  await live.sql("delete from student where id = 11");
  const psql = ["psql", ...live.flags, "-Xq", "-d", "club"];
  const printed = await lab.exec(["sh", "-c", '"$@" 2>&1', "sh", ...psql], { input: await read("salvage.sql") });
  expect(printed).toContain("check the values of public.lesson that the trigger seats on public.booking keeps");
});

test("so is one that --table leaves stale or that the WAL does not show damaged, but not an audit trail", async ({
  lab,
}) => {
  const highest = (table, where) => `update ${table} set top = (select max(points) from score where ${where})
    where ${where} and top is distinct from (select max(points) from score where ${where})`;
  const keep = [highest("board", "game = old.game"), highest("record", "true"), "update cache set n = n - 1"];
  const { listed, report, limits } = await salvaged(
    lab,
    `${COUNTERS}; create unlogged table cache(n int); create table record(top int); insert into record values (9);
    create table board(game int primary key, top int); insert into board values (1, 9), (2, 5), (3, 1);
    create table score(game int references board, points int, primary key (game, points));
    insert into score values (1, 1), (1, 8), (1, 9), (2, 4), (2, 5), (3, 0), (3, 1);
    ${trigger("best", "after delete", "score", `${keep.join(";")}; return null`)}`,
    [
      "!delete from booking where id = 1; delete from score where points in (0, 5, 8)",
      "delete from score where points = 9",
    ],
    {},
    { flags: ["--table", "booking", "score", "board"] },
  );
  // Game 2 is undone whole, and nobody has derived the value of 3 since.
  expect(checked(await listed()).sort()).toEqual([
    "public.board game=1: check top",
    "public.cache : check this table",
    "public.lesson id=1: check taken",
    "public.record : check this table",
  ]);
  expect(report.salvage).toMatchObject({ restorable: 5, conflicts: 4 });
  expect(limits["derived-values"]).toContain("public.cache");
});

test("a trigger that was replaced fires, and does not count a row twice", async ({ lab }) => {
  const { report, apply, live } = await salvaged(
    lab,
    `${COUNTERS}; drop trigger total on lesson;
    ${trigger("label", "before insert", "booking", "return new")}`,
    [
      "!delete from booking where id = 1",
      `alter table booking add shown text; drop trigger label on booking;
      ${trigger("label_2", "before insert", "booking", "new.shown = 'yes'; return new").replace("trigger label_2", "trigger label")};
      create or replace function seats() returns trigger language plpgsql as
        $$begin update lesson set taken = taken + ${STEP} where id in (new.lesson_id, old.lesson_id); return null; end$$`,
    ],
  );
  expect(report.salvage.triggers.map(({ name }) => name)).toEqual(["label", "seats"]);
  await live.sql(trigger("late", "after insert", "booking", "return null"));
  await expect(apply("salvage.sql")).rejects.toThrow("The trigger late on public.booking was made or changed after");
  await live.sql("drop trigger late on booking");
  await apply("salvage.sql");
  expect(await live.sql("select shown, taken from booking b, lesson l where b.id = 1 and l.id = 1")).toBe("yes|10");
});

test("compiled code and a parent's trigger may keep values, but one tenant's does not keep another's", async ({
  lab,
}) => {
  const tenant = (
    name,
  ) => `create schema ${name}; create table ${name}.total(id int primary key, n int); insert into ${name}.total values (1, 1);
    create table ${name}.sale(id int primary key); create table ${name}.old_sale(primary key (id)) inherits (${name}.sale);
    insert into ${name}.old_sale values (1);
    create function ${name}.keep() returns trigger language plpgsql set search_path = ${name} as 'begin update total set n = 0; return null; end';
    create trigger keep after delete on ${name}.sale execute function ${name}.keep();`;
  const { listed, read } = await salvaged(
    lab,
    `${tenant("a")} ${tenant("b")} create extension refint;
    create table owner(id int primary key); create table pet(id int primary key, owner int); insert into owner values (1); insert into pet values (1, 1);
    create trigger orphan after delete on owner for each row execute function check_foreign_key(1, 'setnull', 'id', 'pet', 'owner')`,
    ["!delete from a.sale; delete from b.sale; delete from owner"],
    {},
    { flags: ["--exclude-table", "a.total", "pet"] },
  );
  const lines = await listed();
  expect(lines).toContainEqual(expect.stringMatching(/^a.total id=1: check .*the trigger (keep on a|orphan)/));
  expect(lines).toContainEqual(expect.stringMatching(/^public.pet id=1: check owner: the trigger orphan/));
  const patch = await read("salvage.sql");
  expect(patch).toContain("values of a.total that the trigger keep on a.old_sale keeps");
  expect(patch).not.toContain("values of a.total that the trigger keep on b.old_sale keeps");
});

test("later work may have derived a value from other rows of its own table", async ({ lab }) => {
  const table = (name) =>
    `create table ${name}(id int primary key, amount int, total int); insert into ${name} values (1, 1, 1), (2, 1, 2), (3, 1, 3)`;
  const sum = (name) => `(select sum(amount) from ${name} e where e.id <= new.id)`;
  const tables = ["summed", "filled", "stamped"];
  const { listed } = await salvaged(
    lab,
    `${tables.map(table).join(";")};
    ${trigger("sum_up", "after insert", "summed", `update summed set total = ${sum("summed")} where id = new.id; return null`)};
    ${trigger("fill", "before insert", "filled", `new.total := ${sum("filled")}; return new`)};
    ${trigger("stamp", "after insert", "stamped", "update stamped set total = new.amount where id = new.id; return null")};
    create table board(game int primary key, name text, top int); insert into board values (1, 'a', 9);
    create table score(points int primary key, game int references board); insert into score values (1, 1), (8, 1), (9, 1);
    create view scores as select * from score;
    ${trigger("best", "after delete", "score", "update board set top = (select max(points) from scores) where game = old.game; return null")}`,
    [
      `!${tables.map((name) => `delete from ${name} where id = 3`).join(";")}; delete from score where points = 8; update board set name = 'bad'`,
      `${tables.map((name) => `insert into ${name} values (4, 1)`).join(";")}; delete from score where points = 9`,
    ],
  );
  expect((await listed()).map((line) => line.split(": check ")[0]).sort()).toEqual([
    "public.board game=1",
    "public.filled id=3",
    "public.filled id=4",
    "public.summed id=3",
    "public.summed id=4",
  ]);
});

test("the patch fails if a definition that it relies on has changed since the archive's end", async ({ lab }) => {
  const { read, live, rowsOf } = await salvaged(
    lab,
    `create table tag(id int primary key, name text) partition by range (id);
    create table tag_low partition of tag for values from (0) to (10); create table tag_rest partition of tag default;
    insert into tag values (1, 'a'); create table note(tag int); create table trail(tag int);
    ${trigger("old", "after delete", "tag", "return null")}`,
    ["!delete from tag; insert into tag values (2, 'bad')", trigger("newer", "after insert", "tag", "return null")],
  );
  const patch = await read("salvage.sql");
  const changes = {
    "create rule copied as on insert to tag do also insert into trail values (new.id)": "rule copied on",
    "alter table note add foreign key (tag) references tag on delete cascade": "foreign key note_tag_fkey on",
    "alter table note add foreign key (tag) references tag_low on delete set null": "foreign key note_tag_fkey on",
    "create or replace function newer() returns trigger language plpgsql as 'begin return new; end'":
      "trigger newer on",
    "alter table tag add shown bool": "column shown on",
    "alter table tag alter name type char(3)": "column name on",
    "alter table tag drop constraint tag_pkey": "unique key (id) of",
    "alter table tag detach partition tag_low": "partition public.tag_low of",
  };
  for (const [change, named] of Object.entries(changes))
    await expect(live.sql(`begin; ${change}; ${patch.replace(/^begin.*/m, "")}`), change).rejects.toThrow(
      `The ${named} public.tag was`,
    );
  await live.sql(`create table tag_high partition of tag for values from (10) to (20); create index on tag (name);
    alter table tag add check (id > 0); drop trigger old on tag; set quote_all_identifiers = on; ${patch}`);
  expect(await rowsOf("tag")).toBe("(1,a)");
});
