import { readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import type { Cluster } from "../../support/cluster.ts";
import type { Lab } from "../../support/lab.ts";
import { labFor } from "../../support/shared-lab.ts";

const test = onAnyVersion();

const SCHEMA = `
${["person", "member", "audit", "counted", "retyped"].map((name) => `create table ${name}(id int primary key, a text, b text default 'usual'); insert into ${name} select g, 'a' || g, 'b' || g from generate_series(1, 4) g;`).join("\n")}
create table bulk as select g, repeat('x', 900) from generate_series(1, 60000) g;
create table total(n int); create table parent(id int primary key); insert into parent values (1);
create table child(id int primary key, parent int references parent); insert into child values (1, 1);
create function shout() returns trigger language plpgsql as 'begin raise exception ''it fired''; end';
create trigger old after insert on counted for each row execute function shout()`;

const LATER = `
alter table counted add upper_a text; update counted set upper_a = upper(a);
create function derive() returns trigger language plpgsql as 'begin new.upper_a = upper(new.a); return new; end';
create trigger derive before insert on counted for each row execute function derive();
alter trigger old on counted rename to renamed;
alter table retyped alter a type varchar(9); alter table member rename to members; update members set a = 'gone' where id = 4;
alter table parent alter id type int8; delete from parent; insert into parent values (1)`;

describe("salvage of a migration that drops things", () => {
  let lab: Lab;
  let live: Cluster;
  let xids: number[];
  let outcome: Awaited<ReturnType<Lab["call"]>>;
  let conflicts: Record<string, string>[];
  const rowsOf = (table) => live.sql(`select string_agg(t::text, ' ' order by id) from ${table} t`);
  const read = (name) => readFile(join(outcome.out, name), "utf8");
  const salvage = (...args) => lab.call(["salvage", lab.path("drill.yaml"), "--xid", ...xids, ...args]);

  beforeAll(async () => {
    lab = await labFor();
    live = await lab.cluster();
    await live.sql(SCHEMA);
    await live.backup("monday", [], { settle: false });
    xids = [
      await live.commit(`update member set a = 'bad', b = 'bad' where id = 1; delete from member where id = 2;
        delete from counted where id = 1; delete from retyped where id = 1; delete from child; insert into audit values (9)`),
    ];
    await live.sql("update member set b = 'later' where id = 3");
    xids.push(
      await live.commit("update member set a = 'worse' where id = 1; alter table member drop b; drop table person"),
    );
    await live.sql(LATER);
    await live.step();
    await writeFile(lab.path("erased.csv"), "id\n4\n");
    const erased = { type: "erased", column: "id", ledger: "./erased.csv", severity: "warning" };
    await lab.drill({
      checks: [
        { ...erased, name: "people", table: "person" },
        { ...erased, name: "members", table: "members", where: "a <> 'gone'" },
      ],
    });
    outcome = await salvage("--exclude-table", "audit");
    expect(outcome.exitCode, outcome.printed).toBe(0);
    conflicts = parse(await read("conflicts.csv"), { columns: true, bom: true });
    await live.stop("fast");
    await live.start("-c archive_mode=off");
    await live.sql(await read("salvage.sql"));
  });
  afterAll(() => lab.close());

  test("restores only the tables that it needs", () => {
    expect(outcome.report.assumptions.map(({ id }) => id)).toContain("partial-restore");
    expect(outcome.report.recovery.restoredBytes).toBeLessThan(45e6);
  });

  test("the patch changes no schema, and dropped.sql brings the rest back, except what was erased", async () => {
    expect(await rowsOf("members")).toBe("(1,a1) (2,a2) (3,a3) (4,gone)");
    expect(outcome.report.salvage.inDroppedFile).toEqual(["public.person", "public.members.b"]);
    expect(outcome.report.assumptions.map(({ id }) => id)).not.toContain("dropped-file");
    expect((await stat(join(outcome.out, "dropped.sql"))).mode & 0o777).toBe(0o600);
    await live.sql(`${await read("dropped.sql")}; insert into public.members values (5)`);
    expect(await rowsOf("members")).toBe("(1,a1,b1) (2,a2,b2) (3,a3,later) (4,gone,) (5,,usual)");
    expect(await rowsOf("person")).toBe("(1,a1,b1) (2,a2,b2) (3,a3,b3)");
  });

  test("a trigger that is newer than the damage fires, and one that was only renamed does not", async () => {
    expect(await live.sql("select upper_a from counted where id = 1")).toBe("A1");
    expect(outcome.report.salvage.triggers).toEqual([{ table: "public.counted", name: "derive" }]);
    expect(outcome.report.salvage.heldBack).toEqual([{ table: "public.counted", name: "renamed" }]);
  });

  test("a refused table's rows have their keys and column names", () => {
    const [row] = conflicts.filter(({ table }) => table === "public.retyped");
    expect([row.key, JSON.parse(row.before)]).toEqual(["id=1", { id: "1", a: "a1", b: "b1" }]);
  });

  test("says that it cannot follow a parent whose key changed type", () => {
    expect(outcome.report.assumptions.find(({ id }) => id === "hidden-later-work").text).toContain("public.child");
  });

  test("an excluded table is named in the report and left alone", async () => {
    expect(await live.sql("select count(*) from audit")).toBe("5");
    expect(conflicts.filter(({ table }) => table === "public.audit")).toEqual([]);
    expect(outcome.report.salvage.tables.find(({ table }) => table === "public.audit")).toMatchObject({
      inserted: 1,
      isExcluded: true,
    });
  });

  test("--table takes a table's old name too", async () => {
    const { salvage: summary } = (await salvage("--table", "member")).report;
    expect(summary.tables.filter(({ restorable }) => restorable > 0).map(({ table }) => table)).toEqual([
      "public.members",
    ]);
    expect(summary.inDroppedFile).toEqual(["public.members.b"]);
  });

  test.for([
    ["--table", "lesson"],
    ["--exclude-table", "audi"],
  ])("refuses %s %s", async (args) => {
    const { exitCode, printed } = await salvage(...args);
    expect([exitCode, printed]).toEqual([2, expect.stringContaining("They changed")]);
  });
});

test("a check that reads a table through a view is answered on a whole restore", async ({ lab }) => {
  const live = await lab.cluster();
  await live.sql("create table hidden as select 1 as n; create view shown as select n from hidden");
  await live.step();
  await live.backup("monday", [], { settle: false });
  await live.commit("insert into lesson values (99, 1)");
  const culprit = await live.commit("update hidden set n = -1");
  const deletion = await live.commit("delete from booking");
  await live.step();
  const drill = await lab.drill({
    checks: [{ name: "positive", type: "sql", query: "select from shown where n < 0", severity: "warning" }],
  });
  const bisected = await lab.call(["bisect", drill, "--check", "positive"]);
  const salvaged = await lab.call(["salvage", drill, "--xid", deletion]);
  expect(bisected.report.culprit.xid).toBe(String(culprit));
  expect(salvaged.check("positive").status).toBe("failed");
  for (const { report } of [bisected, salvaged])
    expect(report.assumptions.map(({ id }) => id)).toContain("whole-restore");
});

test("a dropped table comes back without erased people although its database was renamed since", async ({ lab }) => {
  const live = await lab.cluster();
  await live.sql(
    "create table person(id int primary key, name text); insert into person values (1, 'ann'), (2, 'bobby')",
  );
  await live.backup("monday", [], { settle: false });
  const xid = await live.commit("drop table person");
  await live.sql("\\connect postgres\nalter database club rename to store; select pg_switch_wal()");
  await live.stop();
  await writeFile(lab.path("erased.csv"), "id\n2\n");
  const checks = [
    { name: "gone", type: "erased", table: "person", column: "id", ledger: "./erased.csv", severity: "warning" },
  ];
  const { out, printed } = await lab.call(["salvage", await lab.drill({ checks, database: "store" }), "--xid", xid]);
  const script = await readFile(join(out, "dropped.sql"), "utf8");
  expect([script.includes("1\tann"), script.includes("bobby")], printed).toEqual([true, false]);
});
