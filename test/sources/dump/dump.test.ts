import { existsSync } from "node:fs";
import { appendFile, open, readdir, readFile, rm, truncate, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished } from "vitest";
import { parse } from "yaml";
import { onAnyVersion } from "../../support/any-version.ts";
import type { Cluster } from "../../support/cluster.ts";
import { receiver } from "../../support/desk.ts";
import { FaultProxy, inColdStorage } from "../../support/fault-proxy.ts";
import { expectFailure, expectNeverShown, expectPassed, type Lab } from "../../support/lab.ts";
import { useS3 } from "../../support/s3.ts";
import { labFor } from "../../support/shared-lab.ts";

const test = onAnyVersion();
const s3 = useS3();
const source = { type: "dump", path: "./repo/backups" };

const SCHEMA = (space) => `
create role app; create role "Read, only"; create role auditor; grant app to auditor;
create tablespace fast location '${space}';
create table note(id int primary key, body text) tablespace fast; alter table note owner to app;
insert into note values (1, E'hunter2\\n\\\\.\\nGRANT ALL ON x TO ghost;'), (2, 'é');
grant select on note to "Read, only"; create policy seen on note to auditor using (true);
create materialized view total as select count(*) from student; alter materialized view total owner to app; grant select on student to app;
create function noisy() returns text language sql as $$select '
ALTER TABLE x OWNER TO ghost;'$$;
create view noted as select id, body from note group by id; select lo_from_bytea(0, 'a'), lo_from_bytea(0, 'b');
create extension pg_stat_statements;
create subscription feed connection 'host=127.0.0.1 port=1' publication everything with (connect = false)`;

const CHECKS = [
  {
    name: "notes",
    type: "sql",
    query:
      "select string_agg(md5(body), '' order by id) = (select string_agg(md5(v), '') from (values (E'hunter2\\n\\\\.\\nGRANT ALL ON x TO ghost;'), ('é')) t(v)) from note",
    expect: { equals: true },
  },
  { name: "preloaded", type: "sql", query: "select count(*) from pg_stat_statements", expect: { min: 0 } },
];

describe("dumps", () => {
  let lab: Lab;
  let live: Cluster;
  let step = 1;
  /** A whole dump in the custom format, taken before any test's own. */
  let older: Buffer;
  const assumed = ({ report }, id) => report.assumptions.find((each) => each.id === id)?.text;
  /** Runs a shell command in the folder of dumps, as a nightly job would. */
  const job = async (command) => {
    const env = `export PGHOST=${lab.root} PGPORT=${live.flags[3]} PGUSER=postgres PGDATABASE=club`;
    await lab.sh("sh", "-ec", `${env}; cd ${lab.backups}; ${command}`);
    // A drill waits to see whether a file that was written just now still grows.
    await execa("find", [lab.backups, "-type", "f", "-exec", "touch", "-r", "{}", "-d", "-11 seconds", "{}", ";"]);
  };
  const path = (name) => join(lab.backups, name);
  const run = (keys = {}) => lab.run({ source, integrity: "off", ...keys });
  const init = (file) => lab.init(file);

  beforeAll(async () => {
    lab = await labFor();
    live = await lab.cluster({ archive: "true", initdb: ["-E", "UTF8", "--no-locale"] });
    await lab.sh("mkdir", lab.path("space"));
    await live.sql(SCHEMA(lab.path("space")));
    await live.step({ archive: false });
    await job("pg_dump -Fc >older");
    older = await readFile(path("older"));
    await sleep(1000);
  });
  beforeEach(async () => {
    for (const name of await readdir(lab.backups)) await rm(path(name), { recursive: true });
  });
  afterAll(() => lab.close());

  test.for([
    "pg_dump -Fc -n public -Z0 | zstd >club.dump.zst",
    "pg_dump -Fd -j2 -f night",
    "pg_dump -Ft | gzip >club.tgz",
    "pg_dump -Fd -Z0 -f d; tar cf club.tar d; rm -r d",
    "pg_dump --clean --inserts | xz >club.sql.xz",
    "pg_dump --create --clean --quote-all-identifiers >club.sql",
  ])("restores, with the roles that it lacks: %s", async (command) => {
    await job(command);
    const checks = command.includes("-n public") ? CHECKS.slice(0, 1) : CHECKS;
    const outcome = await run({ checks });
    expectPassed(outcome, step);
    expect(
      assumed(outcome, "roles-created")
        ?.match(/empty: (.*?)\. Keep/)[1]
        .split(/, (?!only)/)
        .sort(),
    ).toEqual(["Read, only", "app", "auditor"]);
    expect(outcome.report.rpo.ms).toBeLessThan(120_000);
  });

  test("pg_dumpall brings its own roles, and init writes a drill that passes", { tags: "long" }, async () => {
    await job("pg_dumpall --clean | gzip >all.sql.gz");
    const outcome = await run({ checks: CHECKS, integrity: "deep" });
    expectPassed(outcome, step);
    expect(assumed(outcome, "roles-created")).toBeUndefined();
    expect(outcome.report.outbound).toContainEqual(expect.objectContaining({ kind: "subscription", name: "feed" }));
    expect((await init("first.yaml")).exitCode).toBe(0);
    expect(parse(await readFile(lab.path("first.yaml"), "utf8"))).toMatchObject({
      source: { type: "dump" },
      database: "club",
    });
    expect((await lab.call(["run", "first.yaml"])).exitCode).toBe(0);
  });

  test("a cold dump stops a drill only if it is the newest", async () => {
    const bucket = await s3.bucket();
    await s3.put(`${bucket}/club-2020-01-01.dump`, older);
    await job("pg_dump -Fc -f club.dump");
    await s3.upload(lab.backups, bucket);
    const proxy = await FaultProxy.start(s3.endpoint);
    onTestFinished(() => proxy.stop());
    const without = (name) => {
      proxy.choose = inColdStorage((key) => key.endsWith(name));
      return lab.run({ source: { ...source, path: bucket } }, { env: proxy.env });
    };
    const outcome = await without("2020-01-01.dump");
    expectPassed(outcome, step);
    expect(assumed(outcome, "backup-cold")).toContain("club-2020-01-01.dump");
    expectFailure(await without("club.dump"), "source-unavailable", "club.dump must be thawed", 4);
  });

  test("the newest of the drill's database is chosen by its own time, also in a bucket", { tags: "long" }, async () => {
    await job("pg_dump -Fc -f z-older.dump");
    await sleep(1100);
    const between = new Date(Date.now() - 1000).toISOString();
    await live.step({ archive: false });
    await job(`pg_dump -Fc -f a-newer.dump; sleep 1; createdb other; psql -c 'create table t()' other; pg_dump -Fc -f other.dump other; dropdb other; pg_dumpall -g >globals.sql;
      pg_dump -s >schema.sql; echo 'select 1' >migration.sql; touch -d '2 days ago' a-newer.dump`);
    const bucket = await s3.bucket();
    await s3.upload(lab.backups, bucket);
    step++;
    for (const where of [bucket, `${bucket}/a-newer.dump`])
      expectPassed(await run({ source: { ...source, path: where } }), step);
    expectPassed(await run({ target: between }), step - 1);
    const { stdout } = await lab.call(["backups", "drill.yaml", "--json"], { out: false });
    expect(JSON.parse(stdout).backups.map(({ label }) => label)).toEqual([
      "z-older.dump",
      "a-newer.dump",
      "other.dump",
    ]);
    expect((await lab.call(["run", "drill.yaml", "--dry-run"])).stdout).toContain("z-older.dump, custom");
  });

  test("scripts of several databases are told apart by their names", async () => {
    const day = new Date().toISOString().slice(0, 10);
    await job(`pg_dump >club-${day}.sql; sleep 0.1; pg_dump | sed s/step/other/g >crm-${day}.sql`);
    const outcome = await run();
    expectPassed(outcome, step);
    expect(assumed(outcome, "other-databases")).toContain("crm-");
  });

  test("init names the database of one script among several, and a dump of another is no backup", async () => {
    await job("pg_dump | sed s/step/other/g >crm.sql; pg_dump postgres >postgres.sql; pg_dump >club.sql");
    expect((await init("several.yaml")).exitCode).toBe(0);
    expect(parse(await readFile(lab.path("several.yaml"), "utf8")).database).toBe("club");
    await job("rm *; pg_dump -Fc >club.dump");
    expectFailure(await run({ database: "shop" }), "no-backup", "not the database shop");
  });

  test.for([
    ["pg_dump -Fc -s >schema.dump; pg_dump -Fd -a -f data; pg_dump -Ft postgres >none.tar; echo x >club-1.asc", "", 0],
    ["pg_dump postgres >club-2", "no-backup", 1],
    ["echo 'pg_dump: error: connection failed' >club-2", "backup-damaged", 1],
    ["pg_dump >club.sql; tar cf club.tar club.sql; rm club.sql club-1", "source-unavailable", 4],
  ])("only what takes the place of a whole dump fails the drill: %s", async ([command, code, status]) => {
    await job(`pg_dump >club-1; touch -d '1 hour ago' club-1; ${command}`);
    const { exitCode, report } = await run();
    expect([exitCode, report.failure?.code ?? ""]).toEqual([status, code]);
  });

  test("a role's name may be in the database's encoding", async () => {
    await job(`pg_dump -E LATIN1 | LC_ALL=C sed 's/OWNER TO app/OWNER TO "ren\\xe9"/' >club.sql`);
    expectPassed(await run(), step);
  });

  test("a definition that a later PostgreSQL refuses does not blame the dump", async () => {
    await job(`pg_dump | sed -E 's/^(-- Dumped .* version) .*/\\1 9.6.1/; s/^SET row_security/SET bygone/' >club.sql`);
    expectFailure(await run(), "version-unsupported", "bygone", 4);
  });

  test("the RPO is the dump's age, and a fresh copy of an old one is still old", async () => {
    await job("pg_dump >club-2020-03-01.sql");
    expect((await run()).exitCode).toBe(3);
  });

  const inAMinute = () => new Date(Date.now() + 50_000);
  const cutText = (before) => async (file) => truncate(file, (await readFile(file)).lastIndexOf(before));
  const blobList = async (folder) =>
    join(
      folder,
      (await readdir(folder)).find((name) => name.startsWith("blobs")),
    );
  const largest = async (folder) => {
    const files = (await readdir(folder)).filter((name) => /^\d/.test(name)).map((name) => join(folder, name));
    const sizes = await Promise.all(files.map(async (file) => (await readFile(file)).length));
    return files[sizes.indexOf(Math.max(...sizes))];
  };
  test.for([
    ["between statements", "pg_dump >new", cutText("ALTER TABLE ONLY")],
    ["before its last database", "pg_dumpall >new", cutText("\\connect postgres")],
    // To standard output, pg_dump 18 appends a spare table of contents, which can be cut without harm.
    ["in its rows", "pg_dump -Fc -f new", async (file) => truncate(file, (await readFile(file)).length - 200)],
    ["after a table's row", "pg_dump -Fd -Z0 -f new", async (folder) => cutText("\\.")(await largest(folder))],
    ["to an empty table file", "pg_dump -Fd -f new", async (folder) => truncate(await largest(folder))],
    ["in a compressed table file", "pg_dump -Fd -f new", async (folder) => truncate(await largest(folder), 2000)],
    ["in its list of large objects", "pg_dump -Fd -f new", async (folder) => cutText("\n1")(await blobList(folder))],
    ["to nothing", "gzip </dev/null >new", async () => {}],
  ])("a newest dump cut %s is damaged, and the older one does not stand in", async ([, command, damage]) => {
    await writeFile(path("club-old"), older);
    await job(command.replace("new", "club-new"));
    await damage(path("club-new"));
    await utimes(path("club-new"), inAMinute(), inAMinute());
    expectFailure(await run(), "backup-damaged", "club-new");
  });

  test.for([
    ["CREATE EXTENSION not_here;", "sandbox-unavailable", "not_here", 4],
    [
      "DO $$BEGIN RAISE LOG 'hunter2'; END$$; SELECT ('preload ' || body)::int FROM public.note ORDER BY id;",
      "backup-damaged",
      "22P02",
      1,
    ],
    ["\\set ON_ERROR_STOP off\nSELECT 1 / 0;", "backup-damaged", "22012", 1],
    ["INSERT INTO public.note VALUES (3 hunter2);", "backup-damaged", "42601", 1],
    ["\\q", "backup-damaged", "", 1],
  ])("%s ends the drill, and shows no row", async ([line, code, naming, status]) => {
    await job("pg_dump >club.sql");
    await appendFile(path("club.sql"), `${line}\n`);
    const outcome = await run();
    expectFailure(outcome, code, naming, status);
    await expectNeverShown(outcome, "hunter2");
  });

  test("its shell commands reach nothing", async () => {
    const { url, requests } = await receiver();
    const reach = `touch ${lab.scratch}/reached; bash -c "echo >/dev/tcp/127.0.0.1/${new URL(url).port}"; true`;
    await job("pg_dump >club.sql");
    await appendFile(path("club.sql"), `\\! ${reach}\nCOPY (SELECT 1) TO PROGRAM 'cat >/dev/null; ${reach}';\n`);
    expectPassed(await run(), step);
    expect([requests, existsSync(join(lab.scratch, "reached"))]).toEqual([[], false]);
  });

  test("one that is being written is left out", async () => {
    await job("pg_dump --verbose >club-old.sql");
    await writeFile(path("club-new.sql"), "--\n-- PostgreSQL database dump\n--\n");
    const writer = setInterval(() => appendFile(path("club-new.sql"), "\n"), 50);
    onTestFinished(() => clearInterval(writer));
    const { exitCode, all } = await lab.spawn(["run", await lab.drill({ source, integrity: "off" }), "--json"]);
    expect([exitCode, all]).toEqual([0, expect.stringContaining("still being written: club-new.sql")]);
  });

  test("the only one, while a pg_dump that waits has it open, is not damaged", async () => {
    const file = await open(path("club.sql"), "w");
    onTestFinished(() => file.close());
    expectFailure(await run(), "source-unavailable", "club.sql was still being written", 4);
  });

  test.for([
    ["restore", "--to", "restored"],
    ["extract", "--table", "note"],
    ["transactions"],
    ["run", "--target", "xid:5"],
  ])("%s says that it needs WAL or a physical backup", async ([command, ...flags]) => {
    await job("pg_dump >club.sql");
    const { exitCode, stderr } = await lab.call([command, await lab.drill({ source }), ...flags], { out: false });
    expect([exitCode, stderr]).toEqual([2, expect.stringMatching(/physical backup|no WAL/)]);
  });
});
