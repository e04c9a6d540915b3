import { closeSync, linkSync, mkdirSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { newRunId } from "../../src/result/start-run.ts";
import { Geometry } from "../../src/wal/names.ts";
import { Lab } from "../../test/support/lab-folder.ts";
import { CLI } from "../../test/support/warm-command.ts";
import { race } from "./measure.ts";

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

async function massDeletion(lab) {
  const live = await lab.cluster({ initdb: ["-k"] });
  await live.sql(
    `create table item (id int primary key, note text); insert into item select g, md5(g::text) from generate_series(1, ${ROWS}) g`,
  );
  await live.backup("nightly");
  const xid = await live.commit("delete from item");
  await live.step();
  await live.stop();
  return { "`salvage`, 1,000,000 deleted rows": command(lab, "salvage", await lab.drill(), "--xid", xid) };
}

/** The other commands, each on a large input. Yields `[name, medians]`. */
export async function* timeCommands(conditions) {
  for (const prepare of [longArchive, manyCommits, massDeletion]) {
    const lab = await Lab.create();
    try {
      yield* Object.entries(await race(await prepare(lab), conditions));
    } finally {
      await lab.close();
    }
  }
}
