import { hash } from "node:crypto";
import { linkSync, mkdirSync, writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { dirname } from "node:path";

const GB = 1e9;

/** Repeats `work` until the cluster has written that much WAL, and notes the time at each fifth of it. */
async function untilWal(live, bytes, work) {
  const from = await live.sql("select pg_current_wal_lsn()");
  const times = [];
  for (let written = 0; written < bytes; ) {
    await work();
    const [distance, now] = (await live.sql(`select pg_current_wal_lsn() - '${from}', clock_timestamp()`)).split("|");
    written = Number(distance);
    if (written >= (bytes * (times.length + 1)) / 5) times.push(now);
  }
  return times.slice(0, 4);
}

const accounts = (live, scale) =>
  live.lab.sh("pgbench", ...live.flags, "-i", "-I", "dtGvp", "-s", Math.ceil(100 * scale), "club");
const ACCOUNTS_QUERY = "select count(*) from pgbench_accounts where abalance >= 0";

/** Ten random accounts a transaction, among the first `rows`. `also` is more SQL for each. */
async function randomUpdates(live, { rows, walBytes, transactions, also = "" }) {
  const script = live.lab.path("updates.sql");
  const ids = `array(select 1 + (random() * ${rows})::int from generate_series(1, 10))`;
  await writeFile(script, `update pgbench_accounts set abalance = abalance + 1 where aid = any(${ids});${also}`, {
    mode: 0o644,
  });
  const flags = ["-n", "-M", "prepared", "-f", script, "-t", Math.ceil(transactions)];
  return untilWal(live, walBytes, () => live.lab.sh("pgbench", ...live.flags, ...flags, "club"));
}

/** One schema of six small tables, for `format` to number. */
const TENANT = `create schema tenant%1$s; set search_path = tenant%1$s;
  create table customer (id serial primary key, name varchar(40) not null);
  create table product (id serial primary key, price int not null check (price >= 0));
  create table sale (id serial primary key, customer int not null references customer, changed timestamptz);
  create table line (id serial primary key, sale int not null references sale, product int not null references product);
  create table setting (id serial primary key, value varchar(40));
  create table event (id serial, customer int references customer, day int, primary key (id, day)) partition by range (day);
  create table event_old partition of event for values from (0) to (50);
  create table event_new partition of event for values from (50) to (maxvalue);
  create trigger touch before update on sale for each row execute function public.touch();
  insert into customer (name) select md5(g::text) from generate_series(1, 20) g;
  insert into product (price) select generate_series(1, 20);
  insert into sale (customer) select 1 + g %% 20 from generate_series(1, 50) g;
  insert into line (sale, product) select 1 + g %% 50, 1 + g %% 20 from generate_series(1, 100) g;
  insert into setting (value) select md5(g::text) from generate_series(1, 10) g;
  insert into event (customer, day) select 1 + g %% 20, g from generate_series(1, 100) g`;

const forEachTenant = (live, scale, statements) =>
  live.sql(`select format($$${statements}$$, n) from generate_series(1, ${1500 * scale}) n \\gexec`);

/** `base` fills the cluster before the backup, `activity` runs after it, and both sides of a race ask `query`. */
export const SHAPES = {
  updates: {
    title: "random updates",
    query: ACCOUNTS_QUERY,
    base: accounts,
    activity: (live, scale) =>
      randomUpdates(live, { rows: 1e7 * scale, walBytes: 4 * GB * scale, transactions: 1000 * scale }),
  },
  nights: {
    title: "random updates, night after night",
    query: "select count(*) from pgbench_accounts where abalance > 0",
    base: accounts,
    activity: (live, scale, share) =>
      randomUpdates(live, { rows: 1e7 * scale, walBytes: 4 * GB * scale * share, transactions: 1000 * scale }),
  },
  ledger: {
    title: "twenty tables of which one changes",
    query: "select count(*) from month20 where amount >= 0",
    async base(live, scale) {
      const month = `create table month%s (id int primary key, account int not null, amount int not null, memo text);
        insert into month%1$s select g, g %% 9973, 0, repeat(md5(g::text), 2) from generate_series(1, ${5e5 * scale}) g;
        create index on month%1$s (account)`;
      await live.sql(`select format($$${month}$$, n) from generate_series(1, 20) n \\gexec`);
      // Otherwise autovacuum would go on changing the closed months' pages.
      await live.sql("vacuum (freeze, analyze)");
    },
    activity: (live, scale) =>
      untilWal(live, 0.4 * GB * scale, () => live.sql(`update month20 set amount = amount + 1 where random() < 0.02`)),
  },
  large: {
    title: "a large cluster with a small table",
    query: "select count(*) from coupon",
    usesZstd: true,
    async base(live, scale) {
      await accounts(live, 7.5 * scale);
      await live.sql(`create table coupon (id int primary key, code text unique, terms text, uses int not null default 0);
        insert into coupon select g, md5(g::text), repeat(md5((-g)::text), 3) from generate_series(1, ${4e5 * scale}) g`);
    },
    activity: (live, scale) =>
      randomUpdates(live, {
        rows: 7.5e7 * scale,
        walBytes: 2.7 * GB * scale,
        transactions: 1000 * scale,
        also: `\nupdate coupon set uses = uses + 1 where id = (select 1 + (random() * ${4e5 * scale})::int);`,
      }),
  },
  shop: {
    title: "a shop's tables, with indexes and foreign keys",
    query: "select count(*) from line",
    isDumped: true,
    usesZstd: true,
    base: (live, scale) =>
      live.sql(`create table customer (id int primary key, email text unique, name text, joined timestamptz);
        create table product (id int primary key, sku text unique, title text, facts jsonb);
        create table sale (id int primary key, customer int references customer, at timestamptz, status text, note text);
        create table line (sale int references sale, n int, product int references product, price numeric, primary key (sale, n));
        create table event (id int8 primary key, customer int, at timestamptz, body jsonb);
        insert into customer select g, md5(g::text) || '@example.org', md5((-g)::text), now() - g * interval '1 s' from generate_series(1, ${2e5 * scale}) g;
        insert into product select g, md5(g::text), repeat(md5(g::text), 3), jsonb_build_object('n', g) from generate_series(1, 50000) g;
        insert into sale select g, 1 + g::int8 * 7919 % ${2e5 * scale}, now() - g * interval '1 s', 'paid', md5(g::text) from generate_series(1, ${1e6 * scale}) g;
        insert into line select g, n, 1 + (g::int8 * 104729 + n) % 50000, g % 997 / 10.0 from generate_series(1, ${1e6 * scale}) g, generate_series(1, 3) n;
        insert into event select g, g % 9973, now() - g * interval '1 s', jsonb_build_object('page', md5(g::text), 'n', g) from generate_series(1, ${1.5e6 * scale}) g;
        create index on sale (customer); create index on sale (at); create index on line (product); create index on event (customer, at)`),
    activity: async () => [],
  },
  bulk: {
    title: "bulk loads",
    query: ACCOUNTS_QUERY,
    base: accounts,
    async activity(live, scale) {
      await live.sql("create table import (like pgbench_accounts including indexes)");
      const file = live.lab.path("import.tsv");
      await live.sql(
        `copy (select aid, bid, aid % 9973, md5(aid::text) from pgbench_accounts limit ${1e6 * scale}) to '${file}'`,
      );
      return untilWal(live, 4 * GB * scale, () => live.sql(`truncate import; copy import from '${file}'`));
    },
  },
  tables: {
    title: "20,000 small tables",
    query: "select count(*) from t1",
    base: (live, scale) =>
      live.sql(`select format('create table t%s (id int primary key, note text); insert into t%1$s select g, md5(g::text) from generate_series(1, 100) g', n)
        from generate_series(1, ${20_000 * scale}) n \\gexec`),
    async activity(live, scale) {
      await live.sql(
        `select format('update t%s set note = md5(note) where id %% 10 = 0', n) from generate_series(1, ${20_000 * scale}) n \\gexec`,
      );
      return [];
    },
  },
  tenants: {
    title: "1,500 schemas of six small tables",
    query: "select count(*) from tenant1.sale",
    async base(live, scale) {
      await live.sql(
        "create function touch() returns trigger language plpgsql as $$ begin new.changed = now(); return new; end $$",
      );
      await forEachTenant(live, scale, TENANT);
    },
    async activity(live, scale) {
      const sell =
        "insert into tenant%1$s.sale (customer) values (1); update tenant%1$s.sale set customer = 2 where id = 1";
      await forEachTenant(live, scale, sell);
      return [];
    },
  },
  idle: {
    title: "2,000 nearly idle segments",
    query: "select count(*) from lesson",
    base: async () => {},
    async activity(live, scale) {
      // Waiting for the archiver keeps 32 GB of segments from piling up.
      for (let made = 0; made < 2000 * scale; made += 20) {
        await live.sql("insert into step(n) select count(*) from step; select pg_switch_wal();\n".repeat(19));
        await live.sql("insert into step(n) select count(*) from step");
        await live.archive();
      }
      return [];
    },
  },
  media: {
    title: "a million media objects",
    query: "select count(*) from lesson",
    checks: [{ name: "media", type: "media", table: "picture", column: "key", store: "./media" }],
    async base(live, scale) {
      const [folders, each] = [1000 * scale, 1000];
      await live.sql(`create table picture as select g as id, g / ${each} || '/' || md5(g::text) as key
        from generate_series(0, ${folders * each - 1}) g; alter table picture add primary key (id)`);
      // A folder's objects are one file under many names, or ten million would use up the disk's inodes.
      for (let folder = 0; folder < folders; folder++) {
        const path = (n) => live.lab.path("media", `${folder}`, hash("md5", `${folder * each + n}`));
        mkdirSync(dirname(path(0)), { recursive: true });
        writeFileSync(path(0), "picture");
        for (let n = 1; n < each; n++) linkSync(path(0), path(n));
      }
    },
    activity: async () => [],
  },
  tiny: {
    title: "tiny cluster",
    query: "select count(*) from lesson",
    base: async () => {},
    activity: (live) => live.step().then(() => []),
  },
};
