import { mkdir, readdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import { Cluster } from "../../support/cluster.ts";
import { CLI, expectFailure, expectPassed, flip, test } from "../../support/lab.ts";
import { findStored, PGBACKREST_SOURCE, pgbackrestCluster } from "../../support/pgbackrest.ts";

const SETTLED =
  "create table settled as select g from generate_series(1, 50000) g; vacuum (freeze) settled; checkpoint";
const SLOW = { name: "slow", type: "sql", query: "select 1 where pg_sleep(100) is null" };
const fileOf = async (live, table) => (await live.sql(`select pg_relation_filepath('${table}')`)).split("/").at(-1);

/** Resolves with the command once it has replayed and is checking. */
async function startSlowRestore(lab, keys, args) {
  const child = lab.spawn(["restore", await lab.drill({ ...keys, checks: [SLOW] }, "slow.yaml"), ...args]);
  await new Promise((resolve) => child.stderr.on("data", (chunk) => /verify started/.test(chunk) && resolve()));
  return { child };
}

test("a killed restore goes on without the files that it had, and trusts none of them unchecked", async ({ lab }) => {
  await lab.sh("mkdir", lab.path("disk"));
  const live = await lab.cluster();
  await live.sql(`create tablespace fast location '${lab.path("disk")}'; set default_tablespace = fast; ${SETTLED};
    set default_tablespace = ''; ${SETTLED.replaceAll("settled", "spoilt")}`);
  const oid = await live.sql("select oid from pg_tablespace where spcname = 'fast'");
  const [settled, spoilt] = [await fileOf(live, "settled"), await fileOf(live, "spoilt")];
  await live.backup("monday", ["-T", `${lab.path("disk")}=${join(lab.repo, "fast")}`], { settle: false });
  await live.step();
  const [to, fast] = [lab.path("recovered"), lab.path("fast")];
  const args = ["--to", to, "--tablespace", `${oid}=${fast}`, "--resume"];

  const { child } = await startSlowRestore(lab, { integrity: "off" }, args);
  // With a network and processes of its own, like another container on the same volume.
  const rival = await execa("unshare", ["-rnpf", "node", CLI, "restore", await lab.drill(), ...args], {
    reject: false,
    env: { XDG_STATE_HOME: lab.path("state") },
  });
  expect(rival).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("still restoring") });
  child.kill("SIGKILL");
  await child;
  await live.backup("tuesday", ["-Ft"], { settle: false });
  await live.step();
  await live.stop();
  // The one can now come only from the first attempt, and the other only from the repository.
  await flip(await findStored(join(lab.repo, "fast"), `${settled}_vm`), 100);
  await flip(await findStored(to, `${spoilt}_vm`), 100);

  const checks = [{ name: "rows", type: "sql", query: "select count(*) from settled", expect: { equals: 50000 } }];
  const drill = await lab.drill({ checks, objectives: { rto: "1h" } });
  const forgetful = await lab.call(["restore", drill, ...args.slice(0, -1)]);
  expect(forgetful).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("--resume") });
  await mkdir(lab.path("theirs/PG_15"), { recursive: true });
  expect((await lab.call(["restore", drill, ...args.with(3, `${oid}=${lab.path("theirs")}`)])).exitCode).toBe(2);

  await rename(lab.backups, `${lab.backups}-away`);
  expect((await lab.call(["restore", drill, ...args])).exitCode).not.toBe(0);
  await rename(`${lab.backups}-away`, lab.backups);

  const outcome = await lab.call(["restore", drill, ...args]);
  expectPassed(outcome, 2);
  expect(outcome.report).toMatchObject({ recovery: { backup: "monday" }, rto: { totalMs: null, objective: null } });
  expect(outcome.report.assumptions.map(({ id }) => id)).toContain("restore-resumed");
  expect([...(await readdir(to)), ...(await readdir(fast))].filter((name) => /pgrehearse/.test(name))).toEqual([]);

  const control = await stat(join(to, "global/pg_control"));
  const again = await lab.call(["restore", drill, ...args], { out: false });
  expect(again).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("is finished") });
  expect((await lab.call(["restore", drill, ...args, "--target", live.steps[1].after])).exitCode).toBe(2);
  expect((await stat(join(to, "global/pg_control"))).mtimeMs).toBe(control.mtimeMs);
  await lab.sh("cp", "-a", to, lab.path("copy"));
  expect((await lab.call(["restore", drill, "--to", lab.path("copy"), "--resume"])).exitCode).toBe(2);
});

test("pgBackRest goes on after a hole in the WAL is mended, unless the copy has been started", {
  tags: "long",
}, async ({ lab }) => {
  const { live, backup } = await pgbackrestCluster(lab);
  await live.sql(SETTLED);
  const settled = await fileOf(live, "settled");
  await backup("--type=full");
  for (let n = 1; n <= 3; n++) await live.step();
  await live.stop();
  const to = lab.path("recovered");
  const restore = async (keys) =>
    lab.call(["restore", await lab.drill({ source: PGBACKREST_SOURCE, ...keys }), "--to", to, "--resume"]);

  const segment = await findStored(lab.repo, live.steps[2].segment);
  await flip(segment, 200);
  expectFailure(await restore(), "wal-corrupt");
  await flip(segment, 200);
  const kept = await stat(await findStored(join(to, "base"), `${settled}_vm`));
  await writeFile(await findStored(lab.repo, `${settled}_vm`), "no longer there");
  expectFailure(
    await restore({ checks: [{ name: "none", type: "sql", query: "select id from lesson" }] }),
    "check-failed",
  );
  expect((await stat(await findStored(join(to, "base"), `${settled}_vm`))).ino).toBe(kept.ino);

  const recovered = await new Cluster(lab, to).start();
  expect(await recovered.sql("select max(n) from step")).toBe("3");
  await recovered.stop("fast");
  expect(await restore()).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("has been started") });
});

test("a copy that failed a check stays whole until there is a backup to replace it", async ({ lab }) => {
  await lab.sh("mkdir", lab.path("disk"));
  const live = await lab.cluster();
  await live.sql(`create tablespace fast location '${lab.path("disk")}'; create table far(n int) tablespace fast`);
  await live.backup("monday", ["-Ft"], { settle: false });
  await live.step();
  const [to, fast] = [lab.path("recovered"), lab.path("fast")];
  const restore = async (keys, ...more) =>
    lab.call(["restore", await lab.drill(keys), "--to", to, "--tablespace", `fast=${fast}`, "--resume", ...more]);
  const listing = async () => [...(await readdir(to)), ...(await readdir(fast))];
  const checks = [{ name: "none", type: "sql", query: "select id from lesson" }];
  expectFailure(await restore({ checks, integrity: "off" }), "check-failed");

  const before = await listing();
  expectFailure(await restore({}, "--target", "9d ago"), "target-before-backup");
  expect(await listing()).toEqual(expect.arrayContaining(before));
  expectPassed(await restore({ integrity: "off" }), 1);
  expect((await listing()).filter((name) => /pgrehearse/.test(name))).toEqual([]);
});

test("a target counted back from now stays where it was, and a backup that expired is replaced", async ({ lab }) => {
  const live = await lab.cluster();
  await live.backup("sunday", ["-Ft"], { settle: false });
  const monday = await live.backup("monday", ["-Ft"]);
  await live.step();
  const args = ["--to", lab.path("recovered"), "--resume", "--target", "1ms ago"];
  // Until a later commit is archived, nothing shows that the target has been reached.
  expectFailure(await lab.call(["restore", await lab.drill(), ...args]), "target-not-reached");
  await live.step();
  await live.stop();
  await rm(monday, { recursive: true });
  const outcome = await lab.call(["restore", await lab.drill({ integrity: "off" }), ...args]);
  expectPassed(outcome, 1);
  expect(outcome.report.recovery.backup).toBe("sunday");
});
