import { closeSync, linkSync, mkdirSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { newRunId } from "../../src/result/start-run.ts";
import { Geometry } from "../../src/wal/names.ts";
import type { Cluster } from "../../test/support/cluster.ts";
import { Lab } from "../../test/support/lab-folder.ts";
import { CLI } from "../../test/support/warm-command.ts";
import { race } from "./measure.ts";
import { SHAPES } from "./shapes.ts";

const [SEGMENTS, RUNS, DRILLS, COMMITS, ROWS] = [500_000, 5000, 500, 100_000, 1_000_000];

function command(lab, ...args) {
  return {
    argv: [process.execPath, CLI, ...args.map(String)],
    env: { TMPDIR: lab.scratch, XDG_STATE_HOME: lab.path("state") },
  };
}

/** A real backup at the end of a long archive. The older segments are empty files, since only their names are read. */
async function longArchive(lab) {
  const geometry = new Geometry(2 ** 24);
  const live = await lab.cluster({ initdb: ["-k"] });
  await live.stop("fast");
  await lab.sh("pg_resetwal", "-l", geometry.name(1, SEGMENTS), live.dataDir);
  await live.start();
  await live.backup("nightly");
  await live.step();
  await live.stop();
  for (let n = 1; n < SEGMENTS; n++) closeSync(openSync(`${lab.wal}/${geometry.name(1, n)}`, "w"));
  const drill = await lab.drill();

  const out = lab.path("one");
  await lab.spawn(["run", drill, "--out", out]);
  const report = JSON.parse(readFileSync(`${out}/report.json`, "utf8"));
  for (let n = 0; n < RUNS; n++) {
    const startedAt = new Date(Date.now() - n * 3_600_000).toISOString();
    mkdirSync(lab.path("history/club", `run-${n}`), { recursive: true });
    writeFileSync(
      lab.path("history/club", `run-${n}/report.json`),
      JSON.stringify({ ...report, startedAt, runId: `run-${n}` }, null, 2),
    );
  }
  return {
    "`status`, 500 drills with a year of runs each": command(lab, "status", await fleet(lab, report)),
    "`backups`, 500,000 segments": command(lab, "backups", drill),
    "`history`, 5,000 runs": command(lab, "history", lab.path("history")),
    "`compare`": command(lab, "compare", out, out),
    "`verify`": command(lab, "verify", out),
    "`tabletop`": command(lab, "tabletop", drill),
    "`doctor`": command(lab, "doctor"),
  };
}

/** Every run's report is one file under many names, since `status` must not read the old ones. */
async function fleet(lab, report) {
  mkdirSync(lab.path("fleet"));
  for (let n = 0; n < DRILLS; n++) {
    await lab.drill({ name: `club${n}`, history: { dir: "../years" } }, `fleet/${n}.yaml`);
    writeFileSync(lab.path(`fleet/${n}.report`), JSON.stringify({ ...report, drill: `club${n}` }, null, 2));
    for (let day = 0; day < 365; day++) {
      const folder = lab.path(`years/club${n}`, newRunId(new Date(Date.now() - day * 86_400_000)));
      mkdirSync(folder, { recursive: true });
      linkSync(lab.path(`fleet/${n}.report`), `${folder}/report.json`);
    }
  }
  return lab.path("fleet");
}

/** One bad commit among many like it. */
async function manyCommits(lab) {
  const live = await lab.cluster({ initdb: ["-k"] });
  await live.sql("create table entry (amount int); insert into entry values (1)");
  await live.step();
  await live.backup("nightly");
  await live.sql(`do $$ begin for n in 1..${COMMITS} loop
    insert into entry values (case n when 61803 then -1 else 1 end); commit; end loop; end $$`);
  await live.archive();
  await live.stop();
  const drill = await lab.drill({
    checks: [{ name: "positive", type: "sql", query: "select from entry where amount < 0" }],
  });
  return {
    "a drill of 100,000 commits": { ...command(lab, "run", drill), mayFail: true },
    "`bisect` among them": command(lab, "bisect", drill, "--check", "positive"),
    "`transactions`, listing them all": command(lab, "transactions", drill, "--table", "entry"),
  };
}

/** One bad transaction on what `base` made, and then `later` work. */
function salvageOf(
  name: string,
  base: (live: Cluster) => Promise<unknown>,
  damage: string,
  later?: (live: Cluster) => Promise<unknown>,
) {
  return async (lab: Lab) => {
    // The bad transaction holds every tenant's tables and indexes.
    const live = await lab.cluster({ initdb: ["-k"], conf: "max_locks_per_transaction = 512" });
    await base(live);
    await live.backup("nightly");
    const xid = await live.commit(damage);
    await later?.(live);
    await live.step();
    await live.stop();
    return { [`\`salvage\`, ${name}`]: command(lab, "salvage", await lab.drill(), "--xid", xid) };
  };
}

const items = (live: Cluster) =>
  live.sql(
    `create table item (id int primary key, note text); insert into item select g, md5(g::text) from generate_series(1, ${ROWS}) g`,
  );
const massDeletion = salvageOf("1,000,000 deleted rows", items, "delete from item");
const massUpdate = salvageOf("1,000,000 updated rows", items, "update item set note = 'x'");

const wideRows = salvageOf(
  "20,000 updated rows of 42 columns and 10 kB",
  (live) =>
    live.sql(`create table item (id int primary key, ${Array.from({ length: 40 }, (_, n) => `c${n} int default ${n}`)}, body text);
      insert into item (id, body) select g, (select string_agg(md5(g || '-' || h), '') from generate_series(1, 300) h)
      from generate_series(1, 20000) g`),
  "update item set c3 = 0",
);

const everyTenant = salvageOf(
  "six tables in each of 1,500 schemas",
  (live) => SHAPES.tenants.base(live, 1),
  `do $$ begin for n in 1..1500 loop execute format('delete from tenant%1$s.line where sale <= 5;
    update tenant%1$s.sale set customer = 1 where id <= 5; delete from tenant%1$s.event where id in (1, 99);
    update tenant%1$s.product set price = 0; update tenant%1$s.customer set name = id; delete from tenant%1$s.setting', n);
  end loop; end $$`,
  (live) => SHAPES.tenants.activity(live, 1),
);

/** The other commands, each on a large input. Yields `[name, medians]`. */
export async function* timeCommands(conditions) {
  for (const prepare of [longArchive, manyCommits, massDeletion, massUpdate, wideRows, everyTenant]) {
    const lab = await Lab.create();
    try {
      yield* Object.entries(await race(await prepare(lab), conditions));
    } finally {
      await lab.close();
    }
  }
}
