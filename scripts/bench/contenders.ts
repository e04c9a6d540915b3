import { writeFile } from "node:fs/promises";
import { availableParallelism, totalmem } from "node:os";
import { stringify } from "yaml";
import { HOST_MAJOR, isRoot, OWNER } from "../../test/support/programs.ts";
import { CLI } from "../../test/support/warm-command.ts";

/** A contender is `{ argv, env }`: one whole process that restores, verifies, syncs and cleans up, and fails if the answer is wrong. */
export async function pgrehearse({ lab, query, answer, checks: others = [] }, source, keys = {}, env = {}) {
  const expected = keys.target || keys.targets ? { min: 0 } : { equals: Number(answer) };
  const checks = [{ name: "answer", type: "sql", query, expect: expected }, ...others];
  const file = lab.path(`drill-${++lab.calls}.yaml`);
  await writeFile(
    file,
    stringify({ name: "bench", source, database: "club", sandbox: { type: "namespace" }, checks, ...keys }),
  );
  return {
    argv: [process.execPath, CLI, "run", file],
    env: { TMPDIR: lab.scratch, XDG_STATE_HOME: lab.path("state"), ...env },
  };
}

export const TAR_SOURCE = { type: "basebackup", backups: "./repo/backups", wal: "./repo/wal" };
export const PGBACKREST_SOURCE = { type: "pgbackrest", config: "./pgbackrest.conf", stanza: "club" };

export function inTurn(contenders) {
  return { argv: ["sh", "-ec", contenders.map(({ argv }) => argv.join(" ")).join("\n")], env: contenders[0].env };
}

/** What an expert would set by hand for a fast replay. Prefetching slows every shape here, the cold one too. */
export function tunedByHand(memoryBytes = totalmem()) {
  const buffers = `shared_buffers=${Math.round(memoryBytes / 4 / 2 ** 20)}MB`;
  return [
    buffers,
    "max_wal_size=1TB",
    "checkpoint_timeout=1d",
    "fsync=off",
    "hot_standby=off",
    ...(HOST_MAJOR >= 15 ? ["recovery_prefetch=off"] : []),
  ];
}

const replay = ({ lab }, settings) => `
  touch $data/recovery.signal
  pg_ctl -D $data -l $data.log -W -o "${["archive_mode=off", "listen_addresses=", `unix_socket_directories=${lab.root}`, "port=5799", ...settings].map((each) => `-c ${each}`).join(" ")}" start
  until grep -qs 'ready to accept connections' $data.log; do if grep -qs 'is shut down' $data.log; then exit 1; fi; sleep 0.05; done`;

function procedure(repository, script, env = {}) {
  const { lab } = repository;
  const user = isRoot ? ["setpriv", `--reuid=${OWNER.uid}`, `--regid=${OWNER.gid}`, "--clear-groups"] : [];
  const PATH = `/usr/lib/postgresql/${HOST_MAJOR}/bin:/usr/bin:/bin`;
  const prelude = `cd /; data=${lab.path("restored")}; export PGHOST=${lab.root} PGPORT=5799 PGUSER=postgres`;
  return { argv: [...user, "sh", "-ec", `${prelude}\n${script}`], env: { PATH, HOME: "/nonexistent", ...env } };
}

/** Deletes as pgrehearse does. Where freeing a file waits for the disk, one at a time would flatter it. */
const CLEAN_UP =
  "pg_ctl -D $data -m immediate stop; find $data -type f -print0 | xargs -0 -n 128 -P 16 rm -f; rm -rf $data $data.log";

const checking = ({ query, answer }) => `
  pg_amcheck --all --install-missing --jobs=${availableParallelism()}
  test "$(psql -XAt -d club -c '${query}')" = ${answer}
  sync -f $data`;

function byHand(repository, restore, settings, env) {
  const verify = checking(repository);
  return procedure(
    repository,
    `mkdir -m 700 $data\n${restore}\n${replay(repository, settings)}\n${verify}\n${CLEAN_UP}`,
    env,
  );
}

const restoreCommand = (command) => `echo "restore_command = '${command}'" >>$data/postgresql.auto.conf`;
const untar = ({ lab }) => `tar -xzf ${lab.backups}/nightly/base.tar.gz -C $data`;

export function manual(repository) {
  const { lab } = repository;
  const verify = `pg_verifybackup --no-parse-wal -m ${lab.backups}/nightly/backup_manifest $data`;
  return byHand(
    repository,
    [untar(repository), verify, restoreCommand(`gunzip <${lab.wal}/%f.gz >%p || exit 1`)].join("\n"),
    [],
  );
}

/** What an expert would do with a zstd tar and zstd WAL. */
export function tarByHand(repository, settings) {
  const { lab } = repository;
  const restore = [
    `tar -I zstd -xf ${lab.backups}/nightly/base.tar.zst -C $data`,
    `pg_verifybackup --no-parse-wal -m ${lab.backups}/nightly/backup_manifest $data`,
    restoreCommand(`zstd -dqf ${lab.wal}/%f.zst -o %p`),
  ];
  return byHand(repository, restore.join("\n"), settings);
}

/** Into a new cluster. `isTuned` is with all cores, and the settings that the manual suggests for populating a database. */
export function pgRestore(repository, isTuned) {
  const tuning = [
    ...[`shared_buffers=${Math.round(totalmem() / 4 / 2 ** 20)}MB`, "maintenance_work_mem=1GB", "work_mem=256MB"],
    ...["max_wal_size=1TB", "checkpoint_timeout=1d", "wal_level=minimal", "max_wal_senders=0"],
    ...["fsync=off", "full_page_writes=off", "synchronous_commit=off", "autovacuum=off"],
  ];
  const settings = ["listen_addresses=", `unix_socket_directories=${repository.lab.root}`, ...(isTuned ? tuning : [])];
  const steps = [
    `initdb -U postgres -E UTF8 --locale=C.UTF-8 ${isTuned ? "--no-sync" : ""} $data`,
    `pg_ctl -D $data -l $data.log -o "${settings.map((each) => `-c ${each}`).join(" ")}" start`,
    `pg_restore -C -d postgres ${isTuned ? `-j ${availableParallelism()}` : ""} ${repository.lab.path("repo/club.dump")}`,
    "psql -Xqc checkpoint",
  ];
  return procedure(repository, [...steps, checking(repository), CLEAN_UP].join("\n"));
}

const pgbackrestRestore = ({ lab }) =>
  `pgbackrest --config=${lab.path("pgbackrest.conf")} --stanza=club --pg1-path=$data restore`;

export function pgbackrest(repository, settings = []) {
  return byHand(repository, pgbackrestRestore(repository), settings);
}

/** One table as SQL. Both sides fail unless it has all its rows; neither checks or syncs the copy. */
export async function extractTable(repository, table) {
  const { lab, answer } = repository;
  const requireRows = (file) => `test "$(grep -cP '^\\d+\\t' ${file})" = ${answer}`;
  const { argv, env } = await pgrehearse(repository, PGBACKREST_SOURCE);
  const out = lab.path("extracted");
  const dump = `pg_dump -d club -t ${table} -f $data.sql`;
  const byDump = [pgbackrestRestore(repository), replay(repository, tunedByHand()), dump, CLEAN_UP];
  return {
    ours: {
      argv: [...argv.with(2, "extract"), "--table", table, "--out", out],
      env,
      after: { argv: ["sh", "-ec", `${requireRows(`${out}/extract.sql`)}; rm -r ${out}`] },
    },
    tuned: {
      ...procedure(repository, `mkdir -m 700 $data\n${byDump.join("\n")}`),
      after: procedure(repository, `${requireRows("$data.sql")}; rm $data.sql`),
    },
  };
}

export function barmanCloud(repository, { bucket, backupId }, env) {
  const store = `--endpoint-url ${env.AWS_ENDPOINT_URL} ${bucket} club`;
  const restore = `barman-cloud-restore ${store} ${backupId} $data; mkdir -p $data/pg_wal; chmod 700 $data`;
  return byHand(repository, `${restore}\n${restoreCommand(`barman-cloud-wal-restore ${store} %f %p`)}`, [], env);
}

/** Tuned replay with the base unpacked and the WAL already on disk; only `argv` is timed. */
export function replayAlone(repository) {
  const unpacked = `for file in ${repository.lab.wal}/${"?".repeat(24)}.gz; do gunzip <$file | dd conv=sparse bs=64k iflag=fullblock status=none of=$data.wal/$(basename $file .gz); done`;
  return {
    before: procedure(
      repository,
      `mkdir -m 700 $data $data.wal\n${untar(repository)}\n${unpacked}\n${restoreCommand("ln $data.wal/%f %p")}; sync`,
    ),
    ...procedure(repository, replay(repository, tunedByHand())),
    after: procedure(repository, `${CLEAN_UP} $data.wal`),
  };
}
