import { existsSync } from "node:fs";
import { appendFile, readFile, rename, rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { Cluster, SCHEMA } from "../../support/cluster.ts";
import { commandsOf, paste } from "../../support/cutover.ts";
import { expectNeverShown, expectPassed, test } from "../../support/lab.ts";
import { PGBACKREST_SOURCE } from "../../support/pgbackrest.ts";
import { HOST_MAJOR, waitFor } from "../../support/programs.ts";

const LIFT = /^Lift the hold/;
const SECRET = "tiger-lily-42";
const absence = ({ report }) => report.assumptions.find(({ id }) => id.startsWith("configuration-"))?.text;

/** Follows the whole list, with `whileHeld` between the first start and lifting the hold. */
async function cutOver(lab, report, env, whileHeld, beforeStart = async () => {}) {
  const commands = commandsOf(report);
  const lift = commands.indexOf(commandsOf(report, LIFT)[0]);
  const start = commands.indexOf(commandsOf(report, /^Start the server/).at(-1));
  await paste(lab, commands.slice(0, start), env);
  await beforeStart();
  await paste(lab, commands.slice(start, lift), env);
  await whileHeld();
  return paste(lab, commands.slice(lift), env);
}

test("a Debian cluster with pgBackRest is cut over by the printed commands, on its own host and then on a new one", {
  tags: "long",
}, async ({ lab }) => {
  const name = basename(lab.root).replace("-", "_");
  const env = { PG_CLUSTER_CONF_ROOT: lab.path("etc") };
  const folder = lab.path("etc", String(HOST_MAJOR), name);
  onTestFinished(() => rm(`/var/run/postgresql/${HOST_MAJOR}-${name}.pid`, { force: true }));
  const live = new Cluster(lab, lab.path("live"));
  const serverIn = (dataDir) => Object.assign(new Cluster(lab, dataDir), { flags: live.flags });
  const where = ["-d", live.dataDir, "-s", lab.root, "-p", live.port, "-l", lab.path("live.log")];
  await lab.exec(["pg_createcluster", ...where, HOST_MAJOR, name, "--", "-N", "-A", "trust", "--wal-segsize=1"], {
    env,
  });
  const pgbackrest = ["pgbackrest", `--config=${lab.path("pgbackrest.conf")}`, "--stanza=club"];
  await writeFile(
    join(folder, "conf.d/club.conf"),
    `listen_addresses = ''\nssl = off\nfsync = off\nautovacuum = off\narchive_mode = on
archive_command = 'KEY=${SECRET} ${pgbackrest.join(" ")} archive-push %p'\n`,
  );
  await writeFile(
    lab.path("pgbackrest.conf"),
    `[global]\nrepo1-path=${lab.repo}/pgbackrest\nlock-path=${lab.path("lock")}\nlog-level-file=off\nstart-fast=y\ncompress-type=none
repo1-bundle=y\n[club]\npg1-path = ${live.dataDir}\npg1-socket-path=${lab.root}\npg1-port=${live.port}\n[other]\npg1-path=/srv/other\n`,
  );
  await lab.sh("pg_ctl", "-D", folder, "-l", lab.path("live.log"), "start");
  await live.sql("create database club; alter system set wal_keep_size = '1.5GB'", "postgres");
  await live.sql(SCHEMA);
  await lab.sh(...pgbackrest, "stanza-create");
  await lab.sh(...pgbackrest, "backup");
  await live.step();
  const autoConf = await readFile(join(live.dataDir, "postgresql.auto.conf"), "utf8");
  Object.assign(lab.defaults, { source: PGBACKREST_SOURCE, integrity: "off" });

  // The old primary still runs here, and nothing but its system identifier says which cluster it is.
  const first = serverIn(lab.path("it's a & b"));
  const restored = await lab.call(["restore", await lab.drill(), "--to", first.dataDir], { env });
  expectPassed(restored, 1);
  await expectNeverShown(restored, SECRET);
  const printed = await cutOver(lab, restored.report, env, async () => {
    expect(await first.sql("select current_setting('data_directory'), current_setting('archive_mode')")).toBe(
      `${first.dataDir}|off`,
    );
    // With 1.5GB kept, no checkpoint would queue these segments.
    for (let filled = 0; filled < 3; filled++) await first.step();
  });
  expect(existsSync(join(live.dataDir, "postmaster.pid"))).toBe(false);
  expect(await readFile(join(first.dataDir, "postgresql.auto.conf"), "utf8")).toBe(autoConf);
  expect(await readFile(lab.path("pgbackrest.conf"), "utf8")).toContain("[other]\npg1-path=/srv/other\n");
  expect(printed.at(-2)).toMatch(/WAL segment 00000002\w{16} successfully archived/);
  expect(printed.at(-1)).toContain(/WAL segment (\w{24})/.exec(printed.at(-2))[1]);
  expect(printed.at(-1)).not.toContain("Hole");

  // That host is lost too. The next has only a copy of the configuration.
  await first.stop();
  await rename(folder, lab.path("saved"));
  await rm(first.dataDir, { recursive: true });
  const second = serverIn(lab.path("second"));
  const again = await lab.call(["restore", await lab.drill({ config: "./saved" }), "--to", second.dataDir], { env });
  expectPassed(again, 4);
  const logInLab = () => lab.sh("ln", "-s", lab.path("live.log"), join(folder, "log"));
  await cutOver(lab, again.report, env, () => second.sql("alter system set work_mem = '7MB'"), logInLab);
  const kept = "select current_setting('wal_keep_size'), current_setting('work_mem'), current_setting('hba_file')";
  expect(await second.sql(kept)).toBe(`1536MB|7MB|${folder}/pg_hba.conf`);
  expect(await lab.exec(["pg_lsclusters", "-h"], { env })).toMatch(new RegExp(`${name} .*online .*${second.dataDir}`));
  expect(await lab.exec(["pg_conftool", "-s", HOST_MAJOR, name, "show", "data_directory"], { env })).toBe(
    second.dataDir,
  );
  await second.step();
  await second.stop();
  const drilled = await lab.run();
  expectPassed(drilled, 5);
  expect(drilled.report.recovery.timeline).toBe(3);
});

test("a cluster that keeps its configuration in the data directory is cut over, whatever the new one is called", async ({
  lab,
}) => {
  const old = lab.path("live");
  const live = await lab.cluster({
    stock: true,
    conf: `data_directory = '${old}'\nhba_file = '${old}/pg_hba.conf'\ninclude_key.token = '${SECRET}'`,
    archive: `KEY=${SECRET} cp ${old}/%p ${lab.wal}/%f`,
  });
  await appendFile(
    join(old, "postgresql.conf"),
    `listen_addresses = ''\nunix_socket_directories = '${lab.root}'\nport = ${live.port}\n`,
  );
  await live.backup("monday", [], { settle: false });
  await live.step();
  await live.stop();
  await rename(join(old, "postgresql.conf"), lab.path("saved.conf"));
  await rm(old, { recursive: true });

  const recovered = Object.assign(new Cluster(lab, lab.path(`new "$(exit 9)" it's`)), { flags: live.flags });
  const drill = await lab.drill({ config: "./saved.conf", integrity: "off" });
  const restored = await lab.call(["restore", drill, "--to", recovered.dataDir]);
  expectPassed(restored, 1);
  await expectNeverShown(restored, SECRET);
  expect(absence(restored)).toBeUndefined();
  expect(restored.report.cutover.join("\n")).not.toMatch(/lacks|differ/);
  expect(restored.stdout).toMatch(/name the old primary's folders.*: archive_command in postgresql.conf\.$/m);
  await lab.sh("sed", "-i", `s|${old}/%p|%p|`, join(recovered.dataDir, "postgresql.conf"));

  const printed = await cutOver(lab, restored.report, {}, async () => {
    await recovered.step();
    await expect(paste(lab, [commandsOf(restored.report, LIFT)[1]])).rejects.toThrow("Nothing was changed");
  });
  const closed = printed.at(-2).split("\n").at(-1);
  expect(closed).toMatch(/^00000002/);
  await waitFor(() => existsSync(join(recovered.dataDir, `pg_wal/archive_status/${closed}.done`)), "the archiver");
  await recovered.stop();
  expectPassed(await lab.run({ integrity: "off" }), 2);
});
