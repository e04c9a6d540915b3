import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import type { Cluster } from "../../support/cluster.ts";
import type { Lab } from "../../support/lab.ts";
import { labFor } from "../../support/shared-lab.ts";

const test = onAnyVersion();

const TEXTS = { LATIN1: String.raw`E'caf\351 \\351 '''`, SQL_ASCII: String.raw`E'\377\376 \\377 '''` };

/** More tables than one block of the patch takes. */
const forTenants = (sql, between = ";") => Array.from({ length: 32 }, (_, n) => sql(`t${n}`)).join(between);

describe("salvage of what transactions lists", () => {
  let lab: Lab;
  let live: Cluster;
  let drill: string;
  const saved = {};
  const xids = {};
  const bytesIn = (database) => live.sql(`select convert_to(body, '${database}') from note`, database);
  async function salvage(list, database) {
    const { exitCode, printed, out, report } = await lab.call(["salvage", drill, "--xid", list.join(",")]);
    expect(exitCode, printed).toBe(0);
    await live.sql(await readFile(join(out, "salvage.sql"), "utf8"), database);
    return report.salvage;
  }

  beforeAll(async () => {
    lab = await labFor();
    live = await lab.cluster({ stock: true });
    for (const [name, text] of Object.entries(TEXTS)) {
      await live.sql(`create database "${name}" encoding '${name}' locale 'C' template template0`, "postgres");
      await live.sql(`create table note(id int primary key, body text); insert into note values (1, ${text})`, name);
      saved[name] = await bytesIn(name);
    }
    await live.sql(`create table code(id int primary key); insert into code values (1), (2);
      create table line(code int references code on update cascade, n int, primary key (code, n)); insert into line values (1, 1), (2, 1)`);
    await live.sql(
      forTenants(
        (t) => `create schema ${t}; create table ${t}.team(id int primary key); insert into ${t}.team values (1), (2);
        create table ${t}.player(id int primary key, team int references ${t}.team on delete cascade);
        insert into ${t}.player values (1, 1), (2, 2)`,
      ),
    );
    await live.step();
    await live.backup("monday", [], { settle: false });
    await live.sql(`do $$ begin for n in 1..20 loop
      delete from booking where id between 5 * n - 4 and 5 * n; commit;
      if n % 4 = 0 then delete from booking where id = 100 + n; commit; end if;
    end loop; end $$; vacuum booking`);
    for (const name of Object.keys(TEXTS))
      xids[name] = await live.sql("delete from note returning txid_current()", name);
    xids.tenants = await live.commit(forTenants((t) => `delete from ${t}.team`));
    xids.rekey = await live.commit("update code set id = id + 10");
    await live.sql("insert into line values (12, 2)");
    await live.step();
    drill = await lab.drill({ integrity: "off" });
  });
  afterAll(() => lab.close());

  test("undoes a script's batches, and not the cancellations between them", async () => {
    const { stdout } = await lab.call(["transactions", drill, "--table", "booking", "--json"], { out: false });
    const batches = JSON.parse(stdout).filter(({ deleted }) => deleted === 5);
    expect(await salvage(batches.map(({ xid }) => xid))).toMatchObject({ restorable: 100, conflicts: 0 });
    expect(await live.sql("select count(*), count(*) filter (where id <= 100) from booking")).toBe("195|100");
  });

  test.each(Object.keys(TEXTS))("restores the very bytes in a %s database that is not the drill's", async (name) => {
    expect(await salvage([xids[name]], name)).toMatchObject({ database: name, restorable: 1 });
    expect(await bytesIn(name)).toBe(saved[name]);
  });

  test("sets back a changed key with its cascade, unless later rows use the new one", async () => {
    expect(await salvage([xids.rekey])).toMatchObject({ restorable: 2, conflicts: 2 });
    expect(await live.sql("select array_agg(line::text order by code, n) from line")).toBe(
      '{"(1,1)","(12,1)","(12,2)"}',
    );
  });

  test("restores each tenant's own rows, and tests them again in every block of the patch", async () => {
    await live.sql("insert into t31.player values (1, null)");
    expect(await salvage([xids.tenants])).toMatchObject({ restorable: 128, conflicts: 0 });
    const players = forTenants((t) => `select * from ${t}.player`, " union all ");
    expect(await live.sql(`select id, team, count(*) from (${players}) p group by 1, 2 order by 1, 2`)).toBe(
      "1|1|31\n1||1\n2|2|32",
    );
  });

  test("refuses transactions of two databases, which one patch cannot hold", async () => {
    const outcome = await lab.call(["salvage", drill, "--xid", xids.LATIN1, xids.rekey]);
    expect(outcome).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("another database") });
  });
});
