import { appendFile, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import { expectFailure, expectPassed } from "../../support/lab.ts";

const test = onAnyVersion();
const assumed = ({ report }, id) => report.assumptions.find((assumption) => assumption.id === id)?.text;

test("Debian's layout, a renamed superuser and hostile role settings do not get in the way", async ({ lab }) => {
  const after = `create role postgres login connection limit 0; create role "Spare Key" superuser login; alter role owner nologin;
    alter role all set statement_timeout = 1; alter role all set session_preload_libraries = 'absent'`;
  const live = await lab.cluster({ user: "owner", initdb: ["-k", "--wal-segsize=64"] });
  await live.backup("monday", [], { settle: false });
  await live.step({ archive: false });
  await live.sql(`${after}; select pg_switch_wal()`);
  await live.stop("fast");
  for (const name of ["postgresql.conf", "pg_hba.conf", "pg_ident.conf", "backup_manifest"])
    await rm(join(lab.backups, "monday", name));
  const outcome = await lab.run();
  expectPassed(outcome, 1);
  expect(assumed(outcome, "configuration-absent")).toContain("postgresql.conf");
  expect(assumed(outcome, "unverified")).toContain("no manifest");
});

test("settings that this machine cannot honour are overridden and listed; those that shape queries are kept", async ({
  lab,
}) => {
  const live = await lab.cluster({ conf: "timezone = 'Asia/Tokyo'\napp.tenant = 'it''s \\\\ us'" });
  await appendFile(
    join(live.dataDir, "postgresql.conf"),
    "shared_preload_libraries = 'not_here, $libdir/pg_stat_statements'\nshared_buffers = 900GB\nssl = on\n" +
      "ssl_cert_file = '/etc/club/server.crt'\ninclude_dir '/etc/club/conf.d'\nrecovery_min_apply_delay = 1h\nrecovery_target_xid = 3\nzero_damaged_pages = on\n",
  );
  await live.backup("monday", ["-R"], { settle: false });
  await live.step();
  await live.stop();
  const query =
    "select concat_ws('|', current_setting('timezone'), current_setting('app.tenant'), current_setting('shared_preload_libraries'), current_setting('zero_damaged_pages'))";
  const outcome = await lab.run({
    checks: [
      { name: "settings", type: "sql", query, expect: { equals: "Asia/Tokyo|it's \\ us|pg_stat_statements|off" } },
    ],
  });
  expectPassed(outcome, 1);
  expect(assumed(outcome, "libraries-absent")).toContain("not_here");
  expect(assumed(outcome, "certificates")).toContain("/etc/club/server.crt");
  expect(assumed(outcome, "configuration-absent")).toContain("/etc/club/conf.d");
  expect(assumed(outcome, "settings-hazardous")).toMatch(/: recovery_min_apply_delay.*recovery_target_xid/);
  expect(assumed(outcome, "settings")).toMatch(/900GB.*recovery_min_apply_delay.*recovery_target_xid/);
});

test("limits raised after the backup, a crash and a long-open prepared transaction are all replayed", {
  tags: "long",
}, async ({ lab }) => {
  lab.defaults.integrity = "off";
  const live = await lab.cluster();
  await live.backup("monday");
  await live.step();
  await live.step();
  await live.stop();
  await live.start(
    "-c max_connections=300 -c max_prepared_transactions=5 -c max_locks_per_transaction=200 -c max_worker_processes=20",
  );
  await live.sql("begin; insert into lesson values (99, 1); prepare transaction 'open'");
  for (let n = 3; n <= 12; n++) await live.step();
  await live.stop();
  // With little memory the spool is small, so the server is already running when the new limits come into view.
  for (const memory of ["8 GB", "1 MB"]) {
    const outcome = await lab.run({ sandbox: { ...lab.defaults.sandbox, memory } });
    expectPassed(outcome, 12);
    expect(assumed(outcome, "limits-raised")).toContain("max_connections");
    expect(assumed(outcome, "prepared-transactions")).toContain("1 prepared transaction");
  }
  const targets = [live.steps[1].after, live.steps[4].after, "latest"];
  const stepped = await lab.call([
    "run",
    await lab.drill({ targets, sandbox: { ...lab.defaults.sandbox, memory: "1 MB" } }),
    "--json",
  ]);
  expect(
    JSON.parse(stepped.stdout).map(({ checks }) => checks[0].value),
    stepped.printed,
  ).toEqual([1, 4, 12]);
});

test("WAL written with wal_level = minimal is a hole, though every segment is there", async ({ lab }) => {
  const live = await lab.cluster({ conf: "wal_keep_size = 1GB" });
  await live.backup("monday", [], { settle: false });
  await live.step();
  await live.stop("fast");
  await live.start("-c wal_level=minimal -c archive_mode=off -c max_wal_senders=0");
  await live.sql("create table unlogged_load as select generate_series(1, 9)");
  await live.stop("fast");
  await live.start();
  await live.step();
  await live.stop();
  expectFailure(await lab.run(), "wal-gap", "wal_level = minimal");
});

test("tablespaces stay inside the copy, also one created after the backup", async ({ lab }) => {
  const [early, late] = [join(lab.repo, "disk-a"), join(lab.repo, "disk-b")];
  await lab.sh("mkdir", early, late);
  await lab.club({
    flags: ["-Ft"],
    before: `create tablespace early location '${early}'; alter table student set tablespace early`,
    after: `create tablespace late location '${late}'; alter table step set tablespace late`,
  });
  const outcome = await lab.run();
  expectPassed(outcome, 5);
  expect(assumed(outcome, "tablespaces")).toContain(`${early}, ${late}`);
});

test("a checkpoint far beyond the spool, and records longer than it, do not stall the feed or pile up", {
  tags: "long",
}, async ({ lab }) => {
  const live = await lab.cluster({ conf: "checkpoint_timeout = 30s\ncheckpoint_completion_target = 0.1" });
  await live.sql("create table ballast as select g, repeat('x', 500) from generate_series(1, 3000) g");
  const backup = lab.sh(
    "pg_basebackup",
    ...live.flags,
    "-D",
    join(lab.backups, "monday"),
    "-c",
    "spread",
    "-N",
    "-X",
    "none",
  );
  for (let n = 0; n < 12; n++) await live.step();
  await backup;
  await live.sql("select pg_logical_emit_message(false, 'big', repeat('x', 5000000))");
  for (let n = 0; n < 12; n++) await live.step();
  await live.stop();
  const kept = {
    name: "kept",
    type: "sql",
    query: "select count(*) from pg_ls_waldir() where name like '00000001%'",
    expect: { max: 10 },
  };
  const outcome = await lab.run({
    integrity: "off",
    checks: [kept],
    sandbox: { ...lab.defaults.sandbox, memory: "1 MB" },
  });
  expectPassed(outcome, 24);
  expect(await readFile(join(outcome.out, "postgres.log"), "utf8")).not.toContain("PANIC");
});

test("a cluster whose transaction numbers have wrapped around passes, and autovacuum leaves its old rows alone", {
  tags: "long",
}, async ({ lab }) => {
  const conf = "autovacuum_freeze_max_age = 2000000000\nautovacuum_multixact_freeze_max_age = 2000000000";
  const live = await lab.cluster({ conf });
  // Each number begins a page of its log, which the server then creates.
  for (const [xid, multixact] of [
    [3 * 2 ** 29, 1],
    [6 * 2 ** 29, 1],
    [2 ** 32 - 2 ** 15, 2 ** 29],
  ]) {
    await lab.sh("vacuumdb", ...live.flags, "--all", "--freeze");
    await live.stop("fast");
    await lab.sh("pg_resetwal", "-x", xid, "-m", `${multixact},1`, live.dataDir);
    await live.start();
  }
  await live.sql(`do $$ begin for n in 1..33000 loop
    perform from student where id = n % 200 for key share;
    begin update student set email = n where id = n % 200; if n % 3 = 0 then raise 'undone'; end if;
    exception when raise_exception then end; if n % 100 = 0 then commit; end if; end loop; end $$`);
  await live.backup("monday", [], { settle: false });
  expect((await live.step()).xid).toBeGreaterThan(2 ** 32);
  await live.stop();
  const query = "select min(age(datfrozenxid)) > 1e9 and min(mxid_age(datminmxid)) > 5e8 from pg_database";
  const vacuums = "select count(*) from pg_stat_activity where backend_type like 'autovacuum%'";
  const checks = [
    { name: "aged", type: "sql", query: `select (${query}) and (${vacuums}) = 0`, expect: { equals: true } },
  ];
  expectPassed(await lab.run({ integrity: "standard", checks }), 1);
});
