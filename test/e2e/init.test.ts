import { existsSync } from "node:fs";
import { readFile, rm, stat } from "node:fs/promises";
import { expect } from "vitest";
import { parse } from "yaml";
import { Barman } from "../support/barman.ts";
import { test } from "../support/lab.ts";
import { pgbackrestCluster } from "../support/pgbackrest.ts";

const APPLICATION = `
  create schema "Shop"; create table "Shop"."Categories"(id int primary key); insert into "Shop"."Categories" values (1);
  create table "Shop"."Item: \${x}\n#"(id int primary key, "categoryId" int, owner_student_id int, stripe_id text);
  insert into "Shop"."Item: \${x}\n#" values (1, 1, 9999, 'x');
  create table chunk(tutor_student_id int) inherits (student);
  create schema machinery; alter extension plpgsql add schema machinery; create table machinery.job(student_id int);
  create table material(id int primary key, object_key text, size_bytes bigint);
  create table outbox(id serial primary key, created_at timestamptz default now(), sent_at timestamptz);
  insert into outbox default values;
  create table delayed_jobs(id serial, handler text, failed_at timestamp, created_at timestamp);
  insert into delayed_jobs(failed_at) values (null), (now());
  create type job_state as enum ('available', 'completed', 'created');
  create table oban_jobs(id serial, state job_state, inserted_at timestamp);
  insert into oban_jobs(state) values ('available'), ('completed');
  create table solid_queue_jobs(id serial, finished_at timestamp, created_at timestamp);
  create table solid_queue_failed_executions(job_id int);
  insert into solid_queue_jobs(finished_at) values (null), (null), (now());
  insert into solid_queue_failed_executions values (1);
  create schema pgboss; create table pgboss.job(name text, state job_state, created_on timestamptz) partition by list (name);
  create table pgboss.common partition of pgboss.job default;
  insert into pgboss.job(state) values ('created'), ('completed');
  create schema graphile_worker;
  create table graphile_worker._private_jobs(task_id int, attempts int, max_attempts int, created_at timestamptz);
  insert into graphile_worker._private_jobs values (1, 0, 25), (1, 25, 25);`;

async function initAndRun(lab, location, options = {}) {
  const written = await lab.call(["init", location], { out: false, ...options });
  expect(written.exitCode, written.printed).toBe(0);
  expect(written.stdout).toBe("drill.yaml");
  const outcome = await lab.call(["run", "drill.yaml"], options);
  expect(outcome.report?.verdict, outcome.printed).toBe("passed");
  const text = await readFile(lab.path("drill.yaml"), "utf8");
  return { text, drill: parse(text), report: outcome.report };
}

test("init writes a drill that passes as it stands, with the guesses that failed as comments", async ({ lab }) => {
  await lab.club({ before: APPLICATION });
  const { text, drill, report } = await initAndRun(lab, "repo");
  expect((await stat(lab.path("drill.yaml"))).mode & 0o777).toBe(0o644);
  expect(drill).toMatchObject({ database: "club", source: { backups: "./repo/backups", wal: "./repo/wal" } });
  expect(drill.checks).toMatchObject([
    { type: "drift", severity: "warning" },
    { type: "sql" },
    { type: "reference", column: "categoryId", to: "Shop.Categories.id" },
  ]);
  expect(text).toMatch(/# - .*type: capacity, table: booking, by: lesson_id/);
  expect(text).not.toMatch(/chunk|machinery/);
  expect(drill.name).toMatch(/^club-\w+$/);
  expect(text).toMatch(/did not pass.*\n {2}# - .*owner_student_id/);
  expect(text).toMatch(/# - .*type: media, table: material, column: object_key.*size: size_bytes/);
  const jobTables = ["delayed_jobs", "oban_jobs", "solid_queue_jobs", "pgboss.job", "graphile_worker._private_jobs"];
  for (const name of ["outbox", ...jobTables])
    expect(report.outbound).toContainEqual(expect.objectContaining({ name, pending: 1 }));

  const again = await lab.call(["init", "repo"], { out: false });
  expect([again.exitCode, await readFile(lab.path("drill.yaml"), "utf8")]).toEqual([2, text]);

  await rm(`${lab.backups}/monday/global/pg_control`);
  const damaged = await lab.call(["init", "repo", "--out", "other.yaml"], { out: false });
  expect([damaged.exitCode, existsSync(lab.path("other.yaml"))]).toEqual([1, false]);
});

test("init takes an encrypted pgBackRest repository, and writes no secret", { tags: "long" }, async ({ lab }) => {
  const { live, backup } = await pgbackrestCluster(lab, "repo1-cipher-type=aes-256-cbc\nrepo1-cipher-pass=open-sesame");
  await backup("--type=full");
  await live.stop();
  expect((await lab.call(["init", "repo"], { out: false })).stderr).toContain("PGBACKREST_REPO1_CIPHER_PASS");
  const { drill } = await initAndRun(lab, "repo", { env: { PGBACKREST_REPO1_CIPHER_PASS: "open-sesame" } });
  expect(drill.source).toEqual({ type: "pgbackrest", config: "./drill.pgbackrest.conf", stanza: "club" });
  expect(await readFile(lab.path("drill.pgbackrest.conf"), "utf8")).not.toContain("sesame");
});

test("init finds the server in Barman's home", { tags: "long" }, async ({ lab }) => {
  const barman = await Barman.start(lab);
  await barman.live.step();
  await barman.run({}, "archive-wal", "club");
  await barman.backup();
  await barman.live.stop();
  expect((await initAndRun(lab, "repo/barman")).drill.source).toEqual({ type: "barman", path: "./repo/barman/club" });
});
