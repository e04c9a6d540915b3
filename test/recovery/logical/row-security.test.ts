import { readFile, writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { inDatabase } from "../../../src/postgres/sql-session.ts";
import { findDoubtfulTables } from "../../../src/recovery/logical/row-security/proof.ts";
import { onAnyVersion } from "../../support/any-version.ts";
import type { Cluster } from "../../support/cluster.ts";
import { expectFailure, expectPassed, type Lab } from "../../support/lab.ts";
import { Random } from "../../support/random.ts";
import { labFor, TEST_MAJOR } from "../../support/shared-lab.ts";
import { PLAIN_ROLES, ROLES, schemaOf, settingsOf } from "./row-security-cases.ts";

const test = onAnyVersion();
const CASES = Number(process.env.ROW_SECURITY_CASES ?? 4);
const SEED = Number(process.env.ROW_SECURITY_SEED ?? 1);
const ARCHIVE = ["-Fc", "pg_restore -1 -d copy"];
const SCRIPT = ["-Fp", "psql -X1 -v ON_ERROR_STOP=1 -d copy -f"];
const FILTERING = "-U reader --enable-row-security";

let lab: Lab;
let live: Cluster;

const shell = (command: string) =>
  lab.sh("sh", "-ec", `export PGHOST=${lab.root} PGPORT=${live.port} PGUSER=postgres; cd ${lab.backups}; ${command}`);

/** Asks the cluster itself, in place of a sandbox. */
async function doubtfulIn(database: string): Promise<string[]> {
  const sandbox = { connect: async (port: number) => connect(`${lab.root}/.s.PGSQL.${port}`) };
  const server = { sandbox, port: live.port, user: "postgres", major: TEST_MAJOR ?? 15 };
  const found = await inDatabase(server, database, new AbortController().signal, findDoubtfulTables);
  return found.map(({ name }) => name).sort();
}

beforeAll(async () => {
  lab = await labFor();
  live = await lab.cluster({ archive: "true", initdb: ["-E", "UTF8", "--no-locale"] });
  await live.sql(
    `${ROLES} create database origin; create database copy; grant select on all sequences in schema public to public`,
  );
});
afterAll(() => lab.close());

test("each table that lacks rows is doubted, whatever the policies and the job", {
  timeout: 60_000 + CASES * 10_000,
}, async () => {
  const tally = { lacking: 0, sound: 0, soundRefused: 0 };
  for (let seed = SEED; seed < SEED + CASES; seed++) {
    const random = new Random(seed);
    const { tables, sql } = schemaOf(random);
    const counts = `select ${tables.map((name) => `(select count(*) from ${name})`)}`;
    const truth = (await live.sql(`drop schema if exists s cascade; ${sql} ${counts}`, "origin")).split("|");
    const filtering = () =>
      `PGOPTIONS='${settingsOf(random)}' pg_dump -U ${random.pick(PLAIN_ROLES)} --enable-row-security`;
    for (const [at, job] of [`pg_dump -U ${random.pick(["postgres", "robot"])}`, filtering(), filtering()].entries()) {
      const file = lab.path("case.dump");
      const [format, load] = random.pick([ARCHIVE, ARCHIVE, SCRIPT]);
      // A policy's cast may fail for this job, and then there is no dump to judge.
      const loaded = await shell(`
          if ! ${job} ${format} ${random.pick(["", "--no-owner", "--inserts"])} -f ${file} origin 2>${file}.log; then grep -q 'invalid input syntax' ${file}.log; exit; fi
          psql -Xqc 'drop schema if exists s cascade' copy; ${load} ${file} >/dev/null; psql -XAtc '${counts}' copy`);
      if (!loaded) continue;
      const lacking = tables.filter((_, n) => loaded.split("|")[n] !== truth[n]);
      const doubtful = await doubtfulIn("copy");
      expect(doubtful, `seed ${seed}: ${job}\n${sql}`).toEqual(expect.arrayContaining(lacking));
      if (lacking.length > 0) tally.lacking++;
      if (at === 0) tally.sound++;
      if (at === 0 && doubtful.length > 0) tally.soundRefused++;
    }
  }
  if (process.env.ROW_SECURITY_CASES) console.log(tally);
  expect(tally.lacking).toBeGreaterThan(0);
  expect(tally.soundRefused).toBeLessThan(tally.sound);
});

describe("what the rows prove", () => {
  const TENANT = "using (a = current_setting('app.tenant')::int)";
  const table = (name: string, rows: string, policies: string[], also = "owner to alice") => `
    create table s.${name} (a int, b int); ${rows && `insert into s.${name} values ${rows};`}
    alter table s.${name} enable row level security, ${also};
    ${policies.map((policy, n) => `create policy p${n} on s.${name} ${policy};`).join("")}`;
  const NEIGHBOURS = [
    table("same", "", [TENANT]),
    table("forced", "", [TENANT], "owner to alice, force row level security"),
    table("others", "", [TENANT], "owner to bob"),
  ].join("");
  const [BYPASSED, WHOLE] = ["forced others", "forced others same"];
  const EITHER = "using (a = (select pg_backend_pid()) or b = (select pg_backend_pid()))";

  test.for([
    ["rows without a policy", table("t", "(1, 1)", []), BYPASSED],
    ["two tenants", table("t", "(1, 1), (2, 1)", [TENANT]), BYPASSED],
    ["two tenants in a forced table", table("t", "(1, 1), (2, 1)", [TENANT], "force row level security"), ""],
    ["one tenant", table("t", "(1, 1), (1, 2)", [TENANT]), `${WHOLE} t`],
    ["a row that a condition hides", table("t", "(1, 1)", ["using (true)", "as restrictive using (b > 1)"]), BYPASSED],
    [
      "a condition for other roles",
      table("t", "(1, 1)", ["using (true)", "as restrictive to bob using (b > 1)"]),
      `${WHOLE} t`,
    ],
    ["a sender's and a recipient's rows", table("t", "(1, 2), (1, 3), (4, 1)", [EITHER]), `${WHOLE} t`],
    ["more than those", table("t", "(1, 2), (3, 4), (5, 6)", [EITHER]), BYPASSED],
    ["two tenants, which one role may see", table("t", "(1, 1), (2, 1)", [TENANT, "to bob using (true)"]), WHOLE],
    [
      "a table whose owner the dump left out",
      table("t", "(1, 1)", [], "owner to postgres") + table("u", "", [], "owner to postgres"),
      `${WHOLE} u`,
    ],
    [
      "a partition that may have been dealt other rows",
      `${table("t", "(1, 1)", [])} create table s.p (like s.t) partition by hash (a);
        alter table s.p attach partition s.t for values with (modulus 1, remainder 0)`,
      `${WHOLE} t`,
    ],
    ["no rows, which all may see", table("t", "", ["using (true)"]), WHOLE],
    ["no rows, which one role may see", table("t", "", ["to bob using (true)"]), `${WHOLE} t`],
  ])("%s", async ([, sql, doubtful]) => {
    await live.sql(`drop schema if exists s cascade; create schema s; ${NEIGHBOURS} ${sql}`, "copy");
    expect((await doubtfulIn("copy")).join(" ").replaceAll("s.", "")).toBe(doubtful);
  });

  test("nothing, of an extension's table, which matters only if pg_dump reads it", async () => {
    await live.sql("create database extended");
    const sql = `create table job as select 1; create table cache (); alter table job enable row level security;
      alter table cache enable row level security; alter extension plpgsql add table job; alter extension plpgsql add table cache;
      update pg_extension set extconfig = array['job'::regclass]`;
    await live.sql(sql, "extended");
    expect(await doubtfulIn("extended")).toEqual(["public.job"]);
  });

  test("nothing, where a policy's text is not UTF-8", async () => {
    await live.sql("create database bytes template template0 encoding 'SQL_ASCII'");
    const sql = String.raw`create table t as select E'\351'::text as a; alter table t enable row level security;
      create policy p on t using (a = E'\351')`;
    await live.sql(sql, "bytes");
    expect(await doubtfulIn("bytes")).toEqual(["public.t"]);
  });
});

describe("a drill", () => {
  const dump = (flags: string) =>
    shell(`PGOPTIONS='-c app.tenant=1' pg_dump ${flags} club >club.out; touch -d '-11 seconds' club.out`);
  const run = (source = {}) =>
    lab.run({ source: { type: "dump", path: "./repo/backups", ...source }, integrity: "off" });
  const assumed = ({ report }, id: string) => report.assumptions.find((each) => each.id === id)?.text;
  const declared = { bypassesRowSecurity: { tables: ["file"], emptyTables: ["public.inv*"] } };

  beforeAll(() =>
    live.sql(`insert into step values (1);
      create table sale as select generate_series(1, 2) as tenant; create table file as table sale;
      create table invitation (like sale); create table refund (like sale);
      select format('alter table %s enable row level security, owner to %s; create policy own on %1$s using (tenant %3$s current_setting(''app.tenant'')::int)', t, o, c)
        from (values ('sale', 'alice', '='), ('refund', 'alice', '='), ('file', 'bob', '<='), ('invitation', 'bob', '=')) v(t, o, c) \\gexec
      grant select on all tables in schema public to public`),
  );

  test("needs a declaration only for what the rows do not prove, which init writes as a comment", async () => {
    await dump("-Fc");
    const init = await lab.init("first.yaml");
    expect(init.exitCode).toBe(4);
    expect(init.stderr).toContain("some rows of public.file, and every row of public.invitation.");
    const written = await readFile(lab.path("first.yaml"), "utf8");
    expect(written).not.toContain("allowRowSecurity");
    await writeFile(lab.path("first.yaml"), written.replace(/# (?=bypasses| {2}tables| {2}emptyTables)/g, ""));
    const outcome = await lab.call(["run", "first.yaml"]);
    expect(outcome.exitCode).toBe(0);
    expect(assumed(outcome, "row-security-declared")).toContain("in public.file, public.invitation.");
  });

  test("with that declaration refuses a job that begins to filter, unless that is meant", async () => {
    await dump(`-Fc ${FILTERING}`);
    expectFailure(await run(declared), "cause-unknown", "some rows of public.sale, and every row of public.refund.", 4);
    const allowed = await run({ allowRowSecurity: true });
    expectPassed(allowed, 1);
    expect(assumed(allowed, "row-security")).toContain("public.sale");
  });

  test("refuses a declared table that comes back empty", { tags: "long" }, async () => {
    await dump("-Fc");
    const outcome = await run({ bypassesRowSecurity: { tables: ["*"] } });
    expectFailure(outcome, "cause-unknown", "every row of public.invitation.", 4);
  });

  test.for([
    ["a script", "true"],
    ["a tar in a tar", "tar czf club.tgz club.out; mv club.tgz club.out; touch -d '-11 seconds' club.out"],
  ])("believes no declaration against %s that records the option", async ([kind, repack]) => {
    await dump(`-F${kind === "a script" ? "p" : "t"} ${FILTERING}`);
    await shell(repack);
    const outcome = await run({ bypassesRowSecurity: { emptyTables: ["*"] } });
    expectFailure(outcome, "cause-unknown", "was made with --enable-row-security", 4);
  });
});
