import { describe, expect, test } from "vitest";
import { useCluster } from "../support.ts";

const copy = useCluster(`
  create table seat(id int primary key, hall int, n int, price numeric, email text);
  insert into seat values (1, 1, null, 5, 'a@example.test'), (2, 1, null, 6, 'a@example.test'), (3, 1, 7, 1, 'b'),
    (4, 1, 7, 1, 'c'), (5, 1, 7, 1, 'd'), (6, null, 7, 90, 'e'), (7, 2, 1, 90, 'f'), (8, 3, 1, 1, 'g');
  create table hall(id int primary key, seats int); insert into hall values (1, 4), (2, 1), (3, null);
  create table plan(hall int, n int); insert into plan values (1, 7), (1, 7), (2, 2);
  create schema a; create schema b; create table a.twin(n int); create table b.twin(n int); create table a.only(n int);
  insert into a.only values (1), (1);
  create view overview as select * from seat;
  create unlogged table vacant(n int); create view through as select * from vacant;
  create table log(at timestamp); insert into log values ('2027-01-02 12:00'), ('2099-01-01'), ('infinity');`);

describe("unique", () => {
  test("counts duplicated keys, and none with a NULL in it", async () => {
    const result = await copy.check({ type: "unique", table: "seat", columns: ["hall", "n"] });
    expect(result).toMatchObject({ examined: 5, violations: 1 });
    expect(result.samples.sort()).toEqual(["id=3", "id=4", "id=5"]);
  });

  test("takes an expression, and still knows a misspelt column", async () => {
    await copy.live.sql(
      "create table member(id int primary key, login text); insert into member values (1, 'Ann'), (2, 'ann')",
    );
    const check = (columns) => copy.check({ type: "unique", table: "member", columns });
    expect(await check("login")).toMatchObject({ status: "passed" });
    expect(await check("lower(login)")).toMatchObject({ violations: 1, samples: ["id=1", "id=2"] });
    expect((await check("logn")).message).toContain('"login"');
  });

  test("does not believe a unique index", async () => {
    await copy.live.sql(`
      create table lied(n int, pad text); insert into lied select g, repeat('x', 500) from generate_series(1, 2000) g;
      create unique index lied_n on lied (n);
      update pg_index set indisready = false where indexrelid = 'lied_n'::regclass;
      insert into lied values (1);
      update pg_index set indisready = true where indexrelid = 'lied_n'::regclass;
      vacuum analyze lied`);
    expect(await copy.live.sql("select n from lied group by n having count(*) > 1")).toBe("");
    const result = await copy.check({ type: "unique", table: "lied", columns: "n" });
    expect(result).toMatchObject({ violations: 1, samples: [expect.stringMatching(/^ctid=/), expect.anything()] });
  });

  test("works on a view, and with a condition that names its table and ends in a comment", async () => {
    const where = "overview.id < 3 -- early";
    expect(await copy.check({ type: "unique", table: "overview", columns: "email", where })).toMatchObject({
      examined: 2,
      violations: 1,
      samples: [],
    });
  });

  test("finds a table off the search path only if its name is unambiguous", async () => {
    expect((await copy.check({ type: "unique", table: "only", columns: "n" })).violations).toBe(1);
    expect((await copy.check({ type: "unique", table: "twin", columns: "n" })).message).toContain("Several schemas");
  });

  test("gives the nearest name for a misspelt column", async () => {
    expect((await copy.check({ type: "unique", table: "seat", columns: "Hall" })).message).toContain(
      'nearest is "hall"',
    );
  });
});

test.each([
  ["a parent's column, where NULL is no limit", { within: "hall.id", limit: "seats" }, 6, 1, ["id=1"]],
  ["a fixed limit", { within: "hall", limit: 5 }, 7, 0, []],
  ["a sum", { limit: 14, sum: "price" }, 7, 1, ["id=7"]],
])("capacity takes %s", async (_, keys, examined, violations, samples) => {
  const result = await copy.check({ type: "capacity", table: "seat", by: "hall", ...keys });
  expect(result).toMatchObject({ examined, violations, samples });
});

test.each([
  { type: "unique", columns: ["hall", "n"], where: "id < 3" },
  { type: "reference", column: "n", to: "hall", where: "id < 3" },
  { type: "capacity", by: "n", limit: 1, where: "id < 3" },
  { type: "capacity", by: "hall", sum: "n", limit: 1, where: "id < 3" },
  { type: "capacity", by: "hall", within: "hall", limit: "seats", where: "hall = 3" },
  { type: "media", column: "n", store: ".", where: "id < 3" },
])("%j does not pass on NULLs alone", async (keys) => {
  expect(await copy.check({ table: "seat", ...keys })).toMatchObject({ status: "empty", examined: 0 });
});

describe("reference", () => {
  const check = (keys) => copy.check({ type: "reference", table: "seat", columns: ["hall", "n"], ...keys });

  test("matches a composite key whose parent repeats it", async () => {
    const result = await check({ to: ["plan.hall", "public.plan.n"] });
    expect(result).toMatchObject({ examined: 5, violations: 2 });
    expect(result.samples.sort()).toEqual(["id=7", "id=8"]);
  });

  test.each([
    ["hall.id", "where 2 must match"],
    [["hall.id", "plan.n"], "not columns of one table"],
    [["pln.hall", "pln.n"], 'nearest is "plan"'],
  ])("explains why it cannot refer to %j", async (to, message) => {
    expect(await check({ to })).toMatchObject({ status: "error", message: expect.stringContaining(message) });
  });
});

describe("sql", () => {
  test.each([
    ["select count(*) from seat; -- all\n", { min: 8, max: 8 }, "passed", 8],
    ["select count(*) from seat", { min: 8.5 }, "failed", 8],
    ["select 9007199254740993", { equals: "9007199254740992" }, "failed", "9007199254740993"],
    ["select 1.50", { equals: 1.5 }, "passed", 1.5],
    ["select 'a; -- b'", { equals: "a; -- b" }, "passed", "a; -- b"],
    ["select 1 = 1", { equals: true }, "passed", true],
    ["select interval '3 min'", { max: "5 min" }, "passed", "00:03:00"],
    ["select 'NaN'::float8", { min: 0 }, "failed", "NaN"],
    ["select null::int", { max: 0 }, "failed", null],
    ["select 1 where false", { equals: 1 }, "failed", null],
    ["select id from seat", { min: 1 }, "error", null],
    ["select 1, 2", { min: 1 }, "error", null],
    ["select count(*) from vacant", { equals: 0 }, "empty", 0],
    ["select 1 from through", undefined, "empty", null],
    ["select 1 from vacant, seat", undefined, "passed", null],
    ["select 1 where false", undefined, "passed", null],
  ])("%s with %j is %s", async (query, bounds, status, value) => {
    expect(await copy.check({ type: "sql", query, expect: bounds })).toMatchObject({ status, value });
  });

  test("counts any number of rows, and shows ten keys", async () => {
    const result = await copy.check({ type: "sql", query: "select email, id from seat, generate_series(1, 20000)" });
    expect(result.violations).toBe(160_000);
    expect(result.samples).toEqual(Array(10).fill(expect.stringMatching(/^id=\d$/)));
  });
});

test("freshness measures the newest row against the recovery point, and ignores rows dated after it", async () => {
  const spec = { type: "freshness", table: "log", column: "at", maxAge: "1h" };
  const at = { recoveredTo: Date.parse("2027-01-02T12:30Z") * 1000 };
  expect(await copy.check({ ...spec, timezone: "UTC" }, at)).toMatchObject({ status: "passed", value: 1_800_000 });
  expect(await copy.check({ ...spec, timezone: "Asia/Tokyo" }, at)).toMatchObject({ status: "failed" });
  expect((await copy.check({ ...spec, table: "seat", column: "n" })).message).toContain("not a date or a time");
});

test("a queue fails only beyond its maxPending", async () => {
  const verifyWith = (maxPending) =>
    copy.verify({ outbound: { queues: [{ name: "mail", table: "hall", pending: "true", maxPending }] } });
  expect((await verifyWith(3)).failure).toBeNull();
  expect((await verifyWith(2)).failure).toMatchObject({
    code: "check-failed",
    message: expect.stringMatching(/at most 2 pending in .*, but 3 messages would be sent again/),
  });
});
