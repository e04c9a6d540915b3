import { afterAll, beforeAll, describe, expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import { expectFailure, type Lab } from "../../support/lab.ts";
import { labFor } from "../../support/shared-lab.ts";

const test = onAnyVersion();

const noRows = (name, query) => ({ name, type: "sql", query });
const CHECKS = [
  { name: "one seat", type: "unique", table: "booking", columns: ["lesson_id", "student_id"] },
  { name: "has prices", type: "sql", query: "select count(*) from price", expect: { min: 1 } },
  { name: "has rooms", type: "sql", query: "select count(*) from room", expect: { min: 1 } },
  { name: "late table", type: "sql", query: "select max(n) from late", expect: { max: 1 } },
  noRows("no negative seats", "select id from lesson where capacity < 0"),
  noRows("no blank mail", "select id from student where email = ''"),
  noRows("flag is down", "select n from flag where up"),
  noRows("no 1400", "select n from noise where n = 1400"),
  noRows("always broken", "select id from lesson"),
];
const noise = (commits) =>
  `do $$ begin for n in 1..${commits} loop insert into noise values (n); commit; end loop; end $$`;

describe("bisect", () => {
  let lab: Lab;
  let drill: string;
  const xids = {};
  const bisect = (check, ...flags) => lab.call(["bisect", drill, "--check", check, ...flags]);
  const change = (table, counts, effects = []) => ({ table, inserted: 0, updated: 0, deleted: 0, ...counts, effects });

  beforeAll(async () => {
    lab = await labFor();
    const live = await lab.cluster({ conf: "max_prepared_transactions = 2" });
    await live.sql(`create table noise(n int); create table price as select 1 as n; create table room as select 1 as n;
      create table flag as select 1 as n, false as up`);
    await live.step();
    await live.backup("monday", [], { settle: false });
    await live.sql(noise(200));
    xids.old = await live.commit("update student set email = '' where id = 7");
    await live.sql(noise(200));
    await live.backup("tuesday");
    await live.sql(noise(1000));
    xids.raised = await live.commit("update flag set up = true");
    await live.sql(`create table late as select 1 as n; ${noise(1500)}`);
    xids.ordinary = await live.sql("checkpoint; select xmin from noise where n = 1400");
    await live.commit("update flag set up = false");
    await live.sql(noise(1500));
    xids.seat = await live.commit(`
      savepoint a; delete from booking where id > 100; rollback to a;
      savepoint b; insert into booking(lesson_id, student_id) values (1, 1); release b;
      update lesson set capacity = 13 where id < 3`);
    xids.truncate = await live.commit("truncate price");
    await live.sql(noise(1000));
    xids.raisedAgain = await live.commit("update flag set up = true");
    xids.drop = await live.commit("drop table room");
    xids.late = await live.commit("insert into late values (2)");
    xids.prepared = Number(
      await live.sql(
        "begin; lock lesson; update lesson set capacity = -1 where id = 9; select txid_current(); prepare transaction 'p'",
      ),
    );
    await live.sql(`${noise(5)}; commit prepared 'p'; ${noise(500)}`);
    await live.step();
    await live.stop();
    drill = await lab.drill({ checks: CHECKS });
  });
  afterAll(() => lab.close());

  test("names the commit and what it kept of its subtransactions, and a target at which the check passes", async () => {
    const { exitCode, report, printed } = await bisect("one seat");
    expect(exitCode, printed).toBe(0);
    expect(report.culprit).toMatchObject({
      xid: `${xids.seat}`,
      flips: 1,
      tables: [change("public.booking", { inserted: 1 }), change("public.lesson", { updated: 2 })],
    });
    const before = await lab.call([
      "run",
      await lab.drill({ checks: [CHECKS[0]], target: report.culprit.recoverTo }, "before.yaml"),
    ]);
    expect(before.exitCode, before.printed).toBe(0);
  });

  test.each([
    ["no 1400", "ordinary", change("public.noise", { inserted: 1 })],
    ["has prices", "truncate", change("public.price", {}, ["truncated"])],
    ["has rooms", "drop", change("public.room", {}, ["dropped"])],
    ["late table", "late", change("public.late", { inserted: 1 })],
    ["no negative seats", "prepared", change("public.lesson", { updated: 1 })],
  ])("finds what broke %s", async (check, culprit, table) => {
    const { report, printed } = await bisect(check);
    expect(report.culprit, printed).toMatchObject({ xid: `${xids[culprit]}`, tables: [table] });
  });

  test("goes back to an older backup when the newest is already bad", async () => {
    const { report, printed } = await bisect("no blank mail");
    expect(report.culprit?.xid, printed).toBe(`${xids.old}`);
    expect(report.recovery.backup).toBe("monday");
  });

  test("blames the last break of a check that flips, says so, and finds the first with --to", {
    tags: "long",
  }, async () => {
    const last = await bisect("flag is down");
    expect(last.report.culprit, last.printed).toMatchObject({ xid: `${xids.raisedAgain}`, flips: 3 });
    expect(last.printed).toContain("flip 3 times");
    const first = await bisect("flag is down", "--to", `before-xid:${xids.raisedAgain}`);
    expect(first.report.culprit?.xid, first.printed).toBe(`${xids.raised}`);
  });

  test("exits 1 and says whether the check never fails or never passed", { tags: "long" }, async () => {
    expectFailure(await bisect("one seat", "--to", `before-xid:${xids.seat}`), "check-never-fails", "never fails");
    expectFailure(await bisect("one seat", "--from", `xid:${xids.seat}`), "check-never-passed", "never passed");
    expectFailure(await bisect("always broken"), "check-never-passed", "never passed");
  });

  test("refuses an unknown check and a range that runs backwards", async () => {
    expect(await bisect("one seet")).toMatchObject({ exitCode: 2, stderr: expect.stringContaining('"one seat"') });
    const backwards = await bisect("one seat", "--from", `xid:${xids.drop}`, "--to", `xid:${xids.seat}`);
    expect(backwards).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("--from lies after --to") });
  });
});
