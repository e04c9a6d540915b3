import { join } from "node:path";
import pg from "pg";
import { expect } from "vitest";
import { FIRST_ROWS, SCHEMA } from "../../damage/schema.ts";
import { Workload } from "../../damage/workload.ts";
import { onAnyVersion } from "../../support/any-version.ts";
import { Cluster } from "../../support/cluster.ts";
import { wholeNumberFrom } from "../../support/environment.ts";
import { Random } from "../../support/random.ts";

const test = onAnyVersion();
/** With more than two backups, it also tries each way of logging hint bits, and runs the built-in checks. */
const BACKUPS = wholeNumberFrom("BUSY_BACKUPS", 2);
const SEED = wholeNumberFrom("BUSY_SEED", 1);
const IS_LONG = BACKUPS > 2;

const CLUSTERS = [
  { name: "checksums", checksums: "--enable", conf: "" },
  { name: "wal_log_hints", checksums: "--disable", conf: "wal_log_hints = on" },
  { name: "neither", checksums: "--disable", conf: "" },
].slice(0, IS_LONG ? undefined : 1);

/** A small cache has pages written out, and so copied, in every state. */
const SETTINGS = `
shared_buffers = 2MB
max_prepared_transactions = 10
autovacuum = on
autovacuum_naptime = 1s
gin_pending_list_limit = 64kB
wal_keep_size = 1GB`;

const EXTRAS = `
create table visit(id bigserial primary key, tags int[], seen int default 0);
create index visit_gin on visit using gin(tags);
create table quiet(tags int[]);
create index quiet_gin on quiet using gin(tags) with (gin_pending_list_limit = 4096);
insert into quiet select array[n % 3] from generate_series(1, 3000) n;
create unlogged table cache as select 1 as n;
create materialized view totals as select kind, count(*) from reading group by 1;
create unique index on totals(kind);`;

/** What the damage generator's workload lacks. Each round ends as it began. */
const ROUND = [
  "insert into visit(tags) select array[n, n % 7, n % 91] from generate_series(1, 900) n",
  "insert into visit(id) select n from generate_series(-40, 0) n on conflict (id) do update set seen = visit.seen + 1",
  "select gin_clean_pending_list('visit_gin')",
  "create index concurrently visit_brin on visit using brin(id) with (pages_per_range = 1)",
  "create database passing",
  "alter table visit set tablespace far",
  "insert into cache select n from generate_series(1, 500) n",
  "refresh materialized view concurrently totals",
  "delete from visit where id % 3 <> 0",
  "vacuum visit",
  "select lo_from_bytea(0, repeat('x', 9000)::bytea)",
  "vacuum full pg_description",
  "alter table visit set tablespace pg_default",
  "drop index visit_brin",
  "drop database passing",
  "truncate cache",
];

async function connect(live, options = "") {
  const client = new pg.Client({ host: live.lab.root, port: live.port, user: "postgres", database: "club", options });
  // The server is stopped under it. A query that is under way still gets the error.
  client.on("error", () => {});
  await client.connect();
  return client;
}

/** Keeps the cluster busy from nine connections while `work` runs. */
async function underLoad(live, work) {
  let isBusy = true;
  const workloads = [3, 0].map(async (rebuilds, at) => {
    const workload = new Workload({ connect: (options) => connect(live, options) }, new Random(2 * SEED + at));
    workload.last += at * 1e6;
    await workload.connect();
    while (isBusy) await workload.play(5, { rebuilds });
    // A concurrent index build waits for them.
    for (const session of workload.sessions) if (session.isOpen) await workload.end(session, "commit");
  });
  const rounds = connect(live).then(async (client) => {
    for (let at = 0; isBusy; at++) await client.query(ROUND[at % ROUND.length]);
  });
  await Promise.all([...workloads, rounds, work().finally(() => (isBusy = false))]);
}

async function busyCluster(lab, { checksums, conf }) {
  const live = await lab.cluster({ stock: true, conf: `${SETTINGS}\n${conf}` });
  if (((await live.sql("show data_checksums")) === "on") !== (checksums === "--enable")) {
    await live.stop("fast");
    await lab.sh("pg_checksums", checksums, "-N", live.dataDir);
    await live.start();
  }
  await lab.sh("mkdir", lab.path("far"));
  await live.sql(`create tablespace far location '${lab.path("far")}'; ${SCHEMA} ${FIRST_ROWS}; ${EXTRAS}`);
  await live.step();
  return live;
}

async function standbyOf(lab, live) {
  const mapping = `${lab.path("far")}=${lab.path("far-standby")}`;
  await lab.sh("pg_basebackup", ...live.flags, "-D", lab.path("standby"), "-cfast", "-NR", "-T", mapping);
  return new Cluster(lab, lab.path("standby")).start();
}

test.for(CLUSTERS)(
  "backups of a busy cluster with $name agree",
  { tags: "long", timeout: 1_800_000 },
  async (cluster, { lab }) => {
    const live = await busyCluster(lab, cluster);
    const hasIncrementals = Number(await live.sql("show server_version_num")) >= 170_000;
    if (hasIncrementals) await live.sql("alter system set summarize_wal = on; select pg_reload_conf()");
    const standby = await standbyOf(lab, live);
    const labels = Array.from({ length: BACKUPS }, (_, at) => `backup-${at}`);
    await underLoad(live, async () => {
      for (const [at, label] of labels.entries()) {
        const manifest = join(lab.backups, `backup-${at - 1}/backup_manifest`);
        const incremental = hasIncrementals && at % 3 === 2 ? [`--incremental=${manifest}`] : [];
        const flags = ["-Ft", "-Xnone", "--max-rate=24M", ...incremental];
        await (at % 3 === 0 ? standby : live).backup(label, flags, { settle: false });
        // The pages that this discards are never used again.
        await live.sql("select gin_clean_pending_list('quiet_gin')");
      }
    });
    await live.step();
    await Promise.all([standby.stop(), live.stop()]);

    const { report, printed } = await lab.run({
      integrity: IS_LONG ? "standard" : "off",
      objectives: { window: "1d" },
    });
    expect(report.failure, printed).toBe(null);
    expect(report.window.restored.toSorted()).toEqual(labels.toSorted());
    expect(report.window.spans.slice(1).filter(({ state }) => state === "unproved")).toEqual([]);
  },
);
