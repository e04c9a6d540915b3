import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { NEWEST_MAJOR } from "../../src/sandbox/binaries.ts";
import { Cluster } from "../support/cluster.ts";
import { noDocker, useDocker } from "../support/docker.ts";
import { expectFailure, expectPassed, type Lab } from "../support/lab.ts";
import { labFor } from "../support/shared-lab.ts";

useDocker();

/** With what PostgreSQL 18 added to a table's definition: a virtual column and a named NOT NULL constraint. */
const COUPONS = `
create table coupon(id int primary key, cents int constraint priced not null, twice int generated always as (cents * 2) virtual);
insert into coupon values (1, 10), (2, 20), (3, 30);
select lo_from_bytea(0, 'a'), lo_from_bytea(0, 'b')`;
const COUPON_ROWS = "select string_agg(c::text || twice, ' ' order by id) from coupon c";

describe.skipIf(noDocker)(`PostgreSQL ${NEWEST_MAJOR}${noDocker ? ` (skipped: ${noDocker})` : ""}`, () => {
  let lab: Lab;
  let live: Cluster;
  const before = {};
  const xids = {};
  const expectNewest = ({ exitCode, printed, report }) => {
    expect(exitCode, printed).toBe(0);
    expect(Number.parseInt(report.sandbox.postgresVersion, 10)).toBe(NEWEST_MAJOR);
  };
  const apply = async ({ out }, script) => live.sql(await readFile(join(out, script), "utf8"));
  const bookings = "select string_agg(b::text, ' ' order by id) from booking b";

  beforeAll(async () => {
    lab = await labFor(NEWEST_MAJOR);
    live = await lab.cluster();
    await live.sql(COUPONS);
    await live.step();
    await lab.sh("pg_dump", ...live.flags, "-Ft", "-f", join(lab.repo, "club.tar"), "club");
    await lab.sh("touch", "-d", "-1 minute", join(lab.repo, "club.tar"));
    await live.sql(`create role app login;
      create function shut() returns event_trigger language plpgsql as $$
        begin if session_user = 'app' then raise 'closed'; end if; end $$;
      create event trigger shut on login execute function shut()`);
    await live.backup("monday", ["-Ft", "--compress=zstd"], { settle: true });
    await live.step();
    before.coupons = await live.sql(COUPON_ROWS);
    before.bookings = await live.sql(bookings);
    xids.damage = await live.commit("delete from booking where id < 9; update booking set status = '' where id < 20");
    xids.drop = await live.commit("drop table coupon");
    await live.step();
    // The scripts are applied to production, which must not add to the repository while a command reads it.
    await live.stop("fast");
    await live.start("-c archive_mode=off");
  });
  afterAll(() => lab.close());

  test("a drill stops at a time, and checks the copy's integrity", async () => {
    const outcome = await lab.run({ target: live.steps[2].after, integrity: "deep" });
    expectNewest(outcome);
    expectPassed(outcome, 2);
    expect(outcome.check("integrity: indexes").status).toBe("passed");
  });

  test("a login trigger that refuses a service fails the drill", async () => {
    const services = [{ name: "web", run: "sleep 60", role: "app" }];
    expectFailure(await lab.run({ services, integrity: "off" }), "service-failed", 'cannot log in as "app"');
  });

  test("a restore gives a data directory that starts", async () => {
    const to = lab.path("restored");
    expectNewest(await lab.call(["restore", await lab.drill(), "--target", `before-xid:${xids.damage}`, "--to", to]));
    const restored = await new Cluster(lab, to).start();
    expect(await restored.sql(`${COUPON_ROWS}; ${bookings}`)).toBe(`${before.coupons}\n${before.bookings}`);
  });

  test("a dump loads, with its large objects", async () => {
    const query = "select count(*) from pg_largeobject";
    const checks = [{ name: "objects", type: "sql", query, expect: { equals: 2 } }];
    const outcome = await lab.run({ source: { type: "dump", path: "./repo/club.tar" }, checks });
    expectNewest(outcome);
    expectPassed(outcome, 1);
  });

  test("extract brings a dropped table back", async () => {
    const flags = ["--target", `before-xid:${xids.drop}`, "--table", "coupon"];
    const outcome = await lab.call(["extract", await lab.drill(), ...flags]);
    expectNewest(outcome);
    await apply(outcome, "extract.sql");
    expect(await live.sql(COUPON_ROWS)).toBe(before.coupons);
    expect(await live.sql("select contype from pg_constraint where conname = 'priced'")).toBe("n");
  });

  test("salvage undoes a transaction", async () => {
    const outcome = await lab.call(["salvage", await lab.drill(), "--xid", xids.damage]);
    expectNewest(outcome);
    expect(await live.sql(bookings)).not.toBe(before.bookings);
    await apply(outcome, "salvage.sql");
    expect(await live.sql(bookings)).toBe(before.bookings);
  });
});
