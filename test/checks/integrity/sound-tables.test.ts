import { readdir, readFile, truncate, utimes, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";
import { SoundTables } from "../../../src/checks/integrity/sound-tables.ts";
import { flip, test as labTest } from "../../support/lab.ts";
import { useCluster } from "../support.ts";

const PAGE = 8192;
const filled = (name) => `create table ${name}(id int primary key, note text);
  insert into ${name} select g, md5(g::text) from generate_series(1, 5000) g`;
const copy = useCluster(
  `${["still", "flipped", "redefined", "spare", "ordered"].map(filled).join(";")};
  create table toasted(body text); alter table toasted alter body set storage external;
  insert into toasted select repeat(md5(g::text), 200) from generate_series(1, 50) g;
  create function compare(a int, b int) returns int language sql immutable as 'select btint4cmp(a, b)';
  create operator class own_order for type int using btree as operator 1 <, operator 3 =, function 1 compare(int, int);
  create index ordered_own on ordered (id own_order);
  create table waiting(body text); alter table waiting alter body set storage external;
  insert into waiting select md5(g::text) from generate_series(1, 5000) g;
  vacuum freeze`,
  { conf: "max_prepared_transactions = 1\nautovacuum = off" },
);

const fileOf = async (relation) =>
  join(copy.live.dataDir, await copy.live.sql(`select pg_relation_filepath(${relation})`));
const toastOf = (table) => `(select reltoastrelid from pg_class where relname = '${table}')`;
const damaged = ({ check }) =>
  [...check("integrity: pages").samples, ...check("integrity: indexes").samples]
    .map((sample) => /public\.(\w+)/.exec(sample)[1])
    .sort();

async function whileStopped(change) {
  await copy.live.stop("fast");
  await change();
  await copy.live.start();
}

test("what has not changed since an earlier target counts as examined, and all later damage is found", async () => {
  const { live } = copy;
  // Its row is not visible yet, so nothing is wrong with the loss of its value.
  await live.sql("begin; insert into waiting values (repeat('late', 3000)); prepare transaction 'p'; checkpoint");
  const [value, valueIndex] = [
    await fileOf(toastOf("waiting")),
    await fileOf(`(select indexrelid from pg_index where indrelid = ${toastOf("waiting")})`),
  ];
  const emptyTree = await readFile(
    await fileOf(`(select indexrelid from pg_index where indrelid = ${toastOf("still")})`),
  );
  await whileStopped(async () => {
    await truncate(value, 0);
    await writeFile(valueIndex, emptyTree);
    // Only files that have been still for a while are known by their times.
    const yesterday = new Date(Date.now() - 86_400_000);
    for (const name of await readdir(dirname(value))) await utimes(join(dirname(value), name), yesterday, yesterday);
  });

  const soundTables = new SoundTables();
  const verify = (how = {}) => copy.verify({ integrity: "standard" }, { soundTables, ...how });
  const first = await verify();
  expect(first.failure).toBeNull();
  expect(first.check("integrity: pages").counts).toEqual({});
  const isStamped = async (table) =>
    soundTables.earlierScans([{ path: relative(live.dataDir, await fileOf(`'${table}'`)) }])[0] !== undefined;
  expect([await isStamped("still"), await isStamped("flipped"), await isStamped("waiting")]).toEqual([
    true,
    true,
    false,
  ]);
  const pages = Number(await live.sql("select pg_relation_size('still')")) / PAGE;
  for (const isHidden of [false, true]) {
    const { failure, check } = await verify({ isHidden });
    expect(failure).toBeNull();
    expect(check("integrity: indexes").examined).toBe(first.check("integrity: indexes").examined);
    expect(check("integrity: pages").counts.unchanged).toBeGreaterThan(5 * pages);
    expect(check("integrity: indexes").counts.unchanged).toBeGreaterThan(5);
  }

  // Only `flipped` and the TOAST data of `toasted` get other bytes, and only amcheck can see any of this.
  const files = [await fileOf("'flipped'"), await fileOf(toastOf("toasted"))];
  await whileStopped(() => Promise.all(files.map((file) => flip(file, 2 * PAGE - 8, 4))));
  await live.sql(`commit prepared 'p';
    update pg_index set indoption = '1' where indexrelid = 'redefined_pkey'::regclass;
    create or replace function compare(a int, b int) returns int language sql immutable as 'select btint4cmp(b, a)'`);
  const expected = damaged(await copy.verify({ integrity: "standard" }));
  expect(new Set(expected)).toEqual(new Set(["flipped", "ordered_own", "redefined_pkey", "toasted", "waiting"]));
  const later = await verify();
  expect(damaged(later)).toEqual(expected);
  expect(later.check("integrity: pages").counts.unchanged).toBeGreaterThanOrEqual(pages);
  // What failed once is not taken for sound because it has stayed the same.
  expect(damaged(await verify())).toEqual(expected);
});

labTest("damage that replay brings between two targets fails only the later one", async ({ lab }) => {
  const live = await lab.cluster();
  await live.sql(`create extension pg_surgery; ${filled("still")};
    create table letter(body text); alter table letter alter body set storage external;
    insert into letter values (repeat('dear reader ', 900))`);
  await live.step();
  await live.backup("monday");
  const steps = [await live.step(), await live.step()];
  // The table's own file stays as it was.
  await live.sql(`select heap_force_kill(${toastOf("letter")}, '{"(0,1)"}')`);
  await live.step();
  await live.stop();

  const drill = await lab.drill({ targets: [...steps.map(({ xid }) => `xid:${xid}`), "latest"] });
  const { stdout, printed } = await lab.call(["run", drill, "--json"]);
  const reports = JSON.parse(stdout);
  expect(
    reports.map(({ failure }) => failure?.code),
    printed,
  ).toEqual([undefined, undefined, "integrity-failed"]);
  expect(reports[2].failure.message).toContain("public.letter");
  const pages = reports.map(({ checks }) => checks.find(({ name }) => name === "integrity: pages"));
  expect(pages.map(({ counts }) => counts.unchanged > 40)).toEqual([false, true, true]);
});
