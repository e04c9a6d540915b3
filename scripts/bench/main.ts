import { mkdir, writeFile } from "node:fs/promises";
import { availableParallelism, cpus, totalmem } from "node:os";
import { parseArgs } from "node:util";
import { execa } from "execa";
import { FaultProxy } from "../../test/support/fault-proxy.ts";
import { isRoot } from "../../test/support/programs.ts";
import { S3Server } from "../../test/support/s3.ts";
import { CLI } from "../../test/support/warm-command.ts";
import { timeCommands } from "./commands.ts";
import * as contend from "./contenders.ts";
import { race } from "./measure.ts";
import { restoredForWindow, steadyNight } from "./nights.ts";
import { checkProjections } from "./projections.ts";
import { repositoriesOf, uploadToCloud } from "./repositories.ts";
import { SHAPES } from "./shapes.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    dir: { type: "string", default: "/var/tmp/pgrehearse-bench" },
    scale: { type: "string", default: "1" },
    shapes: { type: "string", default: "updates,bulk,tables,tenants,idle,media" },
    rounds: { type: "string", default: "3" },
  },
});
const conditions = { rounds: Number(values.rounds), disk: values.dir };
const open = (shape) => repositoriesOf(values.dir, shape, Number(values.scale));
const lean = (shape, times) => repositoriesOf(values.dir, shape, times * Number(values.scale), { isLean: true });
const [seconds, megabytes] = [
  (value) => `${value.toFixed(value < 2 ? 2 : 1)} s`,
  (bytes) => `${Math.round(bytes / 1e6).toLocaleString("en-US")} MB`,
];

function row(work, ours, against, theirs, target) {
  const ratio = theirs ? `${(theirs.seconds / ours.seconds).toFixed(2)}x` : "";
  const cost = ours.residentBytes
    ? `${seconds(ours.cpuSeconds)}, ${megabytes(ours.residentBytes)}, ${megabytes(ours.scratchBytes)}`
    : "";
  console.log(
    `| ${[work, seconds(ours.seconds), against, theirs ? seconds(theirs.seconds) : "", ratio, target, cost].join(" | ")} |`,
  );
}

const warmCache = (lab) => execa("sh", ["-c", 'find "$0" -type f -exec cat {} + >/dev/null', lab.repo]);

async function warm(shape) {
  const repository = await open(shape);
  const { title, baseBytes, segments, lab } = repository;
  await warmCache(lab);
  const result = await race(
    {
      gzip: await contend.pgrehearse(repository, contend.TAR_SOURCE),
      manual: contend.manual(repository),
      zstd: await contend.pgrehearse(repository, contend.PGBACKREST_SOURCE),
      stock: contend.pgbackrest(repository),
      tuned: contend.pgbackrest(repository, contend.tunedByHand()),
    },
    conditions,
  );
  const { replay } = await race({ replay: contend.replayAlone(repository) }, { ...conditions, rounds: 1 });
  const floor = ({ cpuSeconds }) => ({ seconds: Math.max(replay.seconds, cpuSeconds / availableParallelism()) });
  console.log(
    `| **${title}**: ${megabytes(baseBytes)} of base, ${segments} segments; replay alone ${seconds(replay.seconds)} | | | | | | |`,
  );
  row("gzip tar and WAL", result.gzip, "the manual", result.manual, "3x");
  row("", { seconds: result.gzip.seconds }, "the floor", floor(result.gzip), "0.8x");
  row("pgBackRest", result.zstd, "stock pgBackRest", result.stock, "2x");
  row("", { seconds: result.zstd.seconds }, "tuned by hand", result.tuned, "1x");
  row("", { seconds: result.zstd.seconds }, "the floor", floor(result.zstd), "0.8x");
}

async function fiveTargets(repository, integrity) {
  await warmCache(repository.lab);
  const targets = [...repository.times, "latest"];
  const drill = (keys) => contend.pgrehearse(repository, contend.TAR_SOURCE, { integrity, ...keys });
  const contenders = {
    stepped: await drill({ targets }),
    apart: contend.inTurn(await Promise.all(targets.map((target) => drill({ target })))),
  };
  const { stepped, apart } = await race(contenders, conditions);
  row(`five targets, ${repository.title}, integrity ${integrity}`, stepped, "five drills", apart, "3x");
}

const RACES = {
  updates: () => warm("updates"),
  bulk: () => warm("bulk"),
  tables: () => warm("tables"),
  idle: () => warm("idle"),

  async tenants() {
    const repository = await lean("tenants", 1);
    await warmCache(repository.lab);
    const contenders = {
      ours: await contend.pgrehearse(repository, contend.TAR_SOURCE),
      tuned: contend.tarByHand(repository, contend.tunedByHand()),
    };
    const { ours, tuned } = await race(contenders, conditions);
    row(repository.title, ours, "tar, pg_verifybackup and pg_amcheck", tuned, "1.5x");
  },

  async cold() {
    if (!isRoot) return console.error("Skipping the cold race: emptying the cache and capping memory need root.");
    const repository = await open("large");
    const memoryBytes = 2e9;
    const contenders = {
      pgbackrest: await contend.pgrehearse(repository, contend.PGBACKREST_SOURCE),
      tuned: contend.pgbackrest(repository, contend.tunedByHand(memoryBytes)),
      tar: await contend.pgrehearse(repository, contend.TAR_SOURCE),
      untarred: contend.tarByHand(repository, contend.tunedByHand(memoryBytes)),
    };
    const { pgbackrest, tuned, tar, untarred } = await race(contenders, { ...conditions, memoryBytes });
    const size = `${megabytes(repository.baseBytes)} in ${megabytes(memoryBytes)} of memory, cold`;
    row(`pgBackRest, ${size}`, pgbackrest, "tuned by hand", tuned, "1.5x");
    row(`zstd tar, ${size}`, tar, "tuned by hand", untarred, "2x");
  },

  async dump() {
    const built = await open("shop");
    const repository = { ...built, answer: built.dumpAnswer };
    await warmCache(repository.lab);
    const contenders = {
      ours: await contend.pgrehearse(repository, { type: "dump", path: "./repo/club.dump" }),
      typed: contend.pgRestore(repository, false),
      tuned: contend.pgRestore(repository, true),
    };
    const { ours, typed, tuned } = await race(contenders, conditions);
    row(`a custom dump of ${megabytes(repository.baseBytes)}`, ours, "pg_restore", typed, "2x");
    row("", { seconds: ours.seconds }, "pg_restore -j, tuned by hand", tuned, "1x");
  },

  async drift() {
    const repository = await open("tables");
    await warmCache(repository.lab);
    const checks = [{ name: "drift", type: "drift" }];
    const plain = await contend.pgrehearse(repository, contend.TAR_SOURCE);
    const drift = await contend.pgrehearse({ ...repository, checks }, contend.TAR_SOURCE, { name: "drift" });
    // The first run only leaves a baseline.
    await race({ drift }, { ...conditions, rounds: 1 });
    const result = await race({ plain, drift }, conditions);
    row(`\`drift\` on ${repository.title}`, result.drift, "without it", result.plain, "0.95x");
  },

  async s3() {
    const repository = await open("updates");
    const s3 = await new S3Server().start();
    const proxy = await FaultProxy.start(s3.endpoint);
    try {
      const uploaded = await uploadToCloud(repository, s3);
      const env = { ...s3.env, ...proxy.env };
      proxy.delayMs = 30;
      const source = { type: "barman", path: `${uploaded.bucket}/club` };
      const contenders = {
        ours: await contend.pgrehearse(repository, source, {}, env),
        barman: contend.barmanCloud(repository, uploaded, env),
      };
      const { ours, barman } = await race(contenders, conditions);
      row("S3, 30 ms a request", ours, "barman-cloud", barman, "5x");
    } finally {
      await proxy.stop();
      await s3.stop();
    }
  },

  async targets() {
    await fiveTargets(await lean("ledger", 1), "standard");
    const updates = await open("updates");
    for (const integrity of ["standard", "off"]) await fiveTargets(updates, integrity);
  },

  async window() {
    const restores = [];
    for (const [days, target] of [
      [7, "0.4x"],
      [30, ""],
    ]) {
      const nights = await steadyNight(values.dir, days, Number(values.scale));
      await warmCache(nights.lab);
      const { plain, night } = await race({ plain: nights.plain, night: nights.night }, conditions);
      restores.push((await restoredForWindow(nights)).length);
      row(`a steady night with a window of ${days} days`, night, "a plain drill", plain, target);
      row("that plain drill", plain, "", null, "");
    }
    console.log(`| backups restored for 30 days | ${restores[1]} | for 7 days | ${restores[0]} | | no more | |`);
  },

  async extract() {
    const repository = await open("large");
    await warmCache(repository.lab);
    const { ours, tuned } = await race(await contend.extractTable(repository, "coupon"), conditions);
    const work = `\`extract\` from ${megabytes(repository.baseBytes)} and ${repository.segments} segments`;
    row(work, ours, "a tuned restore and pg_dump", tuned, "5x");
  },

  async growth() {
    for (const shape of values.shapes.split(",")) {
      const results = [];
      for (const repository of [await lean(shape, 1), await lean(shape, 10)]) {
        await warmCache(repository.lab);
        results.push((await race({ ours: await contend.pgrehearse(repository, contend.TAR_SOURCE) }, conditions)).ours);
      }
      row(SHAPES[shape].title, results[0], "", null, "");
      row("ten times that", results[1], "ten times the time", { seconds: 10 * results[0].seconds }, "1x");
    }
  },

  async projections() {
    for (const shape of ["updates", "bulk"]) {
      for await (const [name, { lowMs, ms, highMs }, realMs] of checkProjections(
        await lean(shape, 2),
        await lean(shape, 10),
      )) {
        const range = `projected ${seconds(lowMs / 1000)} to ${seconds(highMs / 1000)}`;
        row(name, { seconds: realMs / 1000 }, range, { seconds: ms / 1000 }, "0.75x to 1.25x");
      }
    }
  },

  async commands() {
    for await (const [name, ours] of timeCommands(conditions)) row(name, ours, "", null, "");
  },

  async small() {
    const repository = await open("tiny");
    await writeFile(repository.lab.path("bad.yaml"), "name: club\nsourse: {}\n");
    const contenders = {
      tiny: await contend.pgrehearse(repository, contend.TAR_SOURCE),
      help: { argv: [process.execPath, CLI, "--help"] },
      rejected: { argv: [process.execPath, CLI, "run", repository.lab.path("bad.yaml")], mayFail: true },
    };
    const { tiny, help, rejected } = await race(contenders, { ...conditions, rounds: conditions.rounds * 3 });
    row("tiny cluster, whole command", tiny, "", null, "1.5 s");
    row("`--help`", { seconds: help.seconds }, "", null, "0.2 s");
    row("a rejected drill file", { seconds: rejected.seconds }, "", null, "0.2 s");
  },
};

const unknown = positionals.find((name) => !(name in RACES));
if (unknown) throw new Error(`There is no race "${unknown}"; choose from ${Object.keys(RACES).join(", ")}.`);
await mkdir(values.dir, { recursive: true });
console.log(
  `${availableParallelism()} cores (${cpus()[0]?.model}, ${process.arch}), ${megabytes(totalmem())}, Node ${process.version}, median of ${conditions.rounds}\n`,
);
console.log(
  "| Work | pgrehearse | Against | Theirs | Ratio | Target | Our CPU, runner memory, scratch |\n|---|---|---|---|---|---|---|",
);
for (const name of positionals.length > 0 ? positionals : Object.keys(RACES)) await RACES[name]();
