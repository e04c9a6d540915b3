import { appendFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import { Cluster } from "../../support/cluster.ts";
import { PGBACKREST_SOURCE, pgbackrestCluster } from "../../support/pgbackrest.ts";
import { waitFor } from "../../support/programs.ts";
import { Random } from "../../support/random.ts";
import { TEST_MAJOR } from "../../support/shared-lab.ts";
import { DrawnTables, KINDS } from "./draw.ts";

const test = onAnyVersion();

const firstSeed = Number(process.env.EXTRACT_SEED ?? 1);
const seeds = Array.from({ length: Number(process.env.EXTRACT_CASES ?? 2) }, (_, at) => firstSeed + at);
const FORMATS = [["-Fp"], ["-Ft", "-z"], ["-Ft", "-Xnone"]];

/** Small records of a table that nobody asks for, so that their heads straddle many pages and segments. */
const NOISE = "insert into noise select generate_series(1, 9000)";

async function production(lab, seed, random) {
  const conf = `full_page_writes = ${random.chance(0.7)}\nwal_compression = ${random.chance(0.5)}\nwal_level = ${random.pick(["replica", "logical"])}`;
  if (seed % 4 === 0 && !TEST_MAJOR) {
    const { live, backup } = await pgbackrestCluster(lab, random.pick(["", "repo1-bundle=y"]), { stock: true });
    return { live, keys: { source: PGBACKREST_SOURCE }, backUp: () => backup() };
  }
  const live = await lab.cluster({ stock: true, conf });
  // Tablespaces go into the repository, where a plain backup's link to them may lead.
  const flags = [...FORMATS[seed % 3], "-T", `${lab.path("space")}=${lab.backups}/monday-space`];
  return { live, keys: {}, backUp: () => live.backup("monday", flags, { settle: false }) };
}

/** pg_dump's text, with each table's rows sorted. */
async function dumpOf(server, database, tables) {
  const selection = tables.flatMap(({ sql, parts }) => [sql, ...parts]).map((sql) => `--table=${sql}`);
  const text = await server.lab.sh("pg_dump", ...server.flags, "--no-tablespaces", ...selection, database);
  return text
    .replace(/^\\(un)?restrict .*$/gm, "")
    .replace(/(?<=FROM stdin;\n).*?(?=^\\\.$)/gms, (rows) => rows.split("\n").sort().join("\n"));
}

/** Stock PostgreSQL's recovery of everything to the same restore point, from a backup of its own and production's pg_wal. */
async function stockRecovery(lab, point) {
  const dataDir = lab.path("whole");
  await lab.sh("touch", join(dataDir, "recovery.signal"));
  const settings = [
    "archive_mode = off",
    `restore_command = 'cp ${lab.path("live/pg_wal")}/%f %p'`,
    `recovery_target_name = '${point}'`,
    "recovery_target_action = promote",
  ];
  await appendFile(join(dataDir, "postgresql.auto.conf"), `${settings.join("\n")}\n`);
  const whole = await new Cluster(lab, dataDir).start();
  await waitFor(async () => (await whole.sql("select pg_is_in_recovery()")) === "f", "stock recovery to end");
  return whole;
}

for (const seed of seeds) {
  test(`an extract loads to what pg_dump gives of a stock recovery: seed ${seed}`, async ({ lab }) => {
    const random = new Random(seed);
    const { live, keys, backUp } = await production(lab, seed, random);
    const drawn = new DrawnTables(random, "space");
    const life = (length) =>
      Array.from({ length }, () => `${drawn.change()};\n${random.chance(0.3) ? NOISE : ""}`).join(";\n");
    await lab.sh("mkdir", lab.path("space"));
    await live.sql(`comment on database club is 'ours'; alter database club set work_mem = '5MB';
      create tablespace space location '${lab.path("space")}'; create schema "Other"; create table noise(n int); ${KINDS};
      ${[1, 2, 3, 4].map(() => drawn.create()).join(";\n")}; ${life(4)}`);
    await live.step();
    await backUp();
    await live.sql("select pg_create_physical_replication_slot('keeps_wal', true)");
    const mapping = `${lab.path("space")}=${lab.path("whole-space")}`;
    await lab.sh("pg_basebackup", ...live.flags, "-D", lab.path("whole"), "-c", "fast", "-N", "-T", mapping);
    await live.sql(`${life(random.between(5, 25))}; select pg_create_restore_point('wanted')`);
    const all = structuredClone([...drawn.tables.values()]);
    const wanted = [...new Set([random.pick(all), random.pick(all)])];
    await live.sql(life(5));
    await live.step();
    await live.stop("fast");
    await live.start("-c archive_mode=off");

    const drill = await lab.drill({ ...keys, integrity: "off" });
    const format = random.pick(["plain", "custom"]);
    const names = wanted.map(({ written }) => written);
    const outcome = await lab.call([
      "extract",
      drill,
      "--target",
      "name:wanted",
      "--format",
      format,
      "--table",
      ...names,
    ]);
    expect(outcome.exitCode, outcome.printed).toBe(0);
    expect(
      outcome.report.assumptions.map(({ id }) => id),
      outcome.printed,
    ).toContain("partial-restore");

    await live.sql("create database loaded");
    const file = join(outcome.out, outcome.report.extract.files[0]);
    const load = format === "plain" ? ["psql", "-Xq"] : ["pg_restore", "--exit-on-error"];
    await lab.exec([...load, ...live.flags, "-d", "loaded"], { inputFile: file });
    const whole = await stockRecovery(lab, "wanted");
    // Loading any dump puts an heir's inherited columns first.
    await whole.sql("create database reloaded");
    await whole.sql(await lab.sh("pg_dump", ...whole.flags, "--exclude-table=noise", "club"), "reloaded");
    expect(await dumpOf(live, "loaded", wanted)).toBe(await dumpOf(whole, "reloaded", wanted));
  });
}
