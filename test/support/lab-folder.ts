import { deepEqual } from "node:assert/strict";
import { existsSync, lstatSync, readdirSync } from "node:fs";
import { appendFile, chmod, chown, mkdtemp, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { stringify } from "yaml";
import { Cluster, SCHEMA } from "./cluster.ts";
import { OWNER, runAsOwner } from "./programs.ts";
import { templateFor } from "./template.ts";
import { runCommand, spawnCommand } from "./warm-command.ts";

/** One test's folder. `repo` is what production owns and must never change; `scratch` is pgrehearse's TMPDIR. */
export class Lab {
  clusters = [];
  calls = 0;
  /** Set it before making clusters to use another Debian suite's programs; see `suiteFor`. */
  suite = undefined;
  /** Keys that every drill of this lab gets, such as a sandbox. */
  defaults = { sandbox: { type: "namespace" } };

  /** A run's labs are in memory where that is possible, unless they ask to be `onDisk`. */
  static async create({ onDisk = false } = {}) {
    const parent = (!onDisk && process.env.TEST_LABS) || "/tmp";
    const lab = new Lab(await mkdtemp(`${parent}/lab-`));
    await chmod(lab.root, 0o755);
    await chown(lab.root, OWNER.uid, OWNER.gid);
    await lab.sh("mkdir", "-p", lab.backups, lab.wal);
    await lab.sh("mkdir", "-m", "1777", lab.scratch);
    return lab;
  }

  constructor(readonly root: string) {
    this.repo = join(root, "repo");
    this.backups = join(root, "repo/backups");
    this.wal = join(root, "repo/wal");
    this.scratch = join(root, "scratch");
  }

  path(...parts) {
    return join(this.root, ...parts);
  }

  exec(argv, options = {}) {
    return runAsOwner(argv, { suite: this.suite, ...options });
  }

  sh(...argv) {
    return this.exec(argv);
  }

  /**
   * A running, archiving cluster with the databases `club` and `postgres`. With `stock` it also has template0 and
   * template1, which CREATE DATABASE needs and which double the work of each backup and restore.
   * It is a copy of a template, with the system identifier of every other lab's cluster of that name, unless `initdb` is given.
   */
  async cluster({ name = "live", stock = false, initdb = undefined, conf = "", user = "postgres", archive = "" } = {}) {
    const dataDir = this.path(name);
    if (initdb) await this.sh("initdb", "-N", "-A", "trust", "-U", user, "-D", dataDir, ...initdb);
    else await this.sh("cp", "-a", await templateFor(this, { name, stock, user }), dataDir);
    const command = archive || `cp %p ${this.wal}/%f`;
    const settings = `archive_mode = on\narchive_command = '${command}'\nautovacuum = off\n${conf}\n`;
    await appendFile(join(dataDir, "postgresql.conf"), settings);
    const live = await new Cluster(this, dataDir, user).start();
    if (initdb) await live.sql("create database club", "postgres");
    await live.sql(SCHEMA);
    return live;
  }

  /** Step 1, the backup `monday`, then steps 2 to 5, each in a segment of its own; then the server is stopped. */
  async club({ flags = [], before = "", after = "", ...options } = {}) {
    const live = await this.cluster(options);
    await live.sql(before);
    await live.step();
    await live.backup("monday", flags);
    await live.sql(after);
    for (let n = 2; n <= 5; n++) await live.step();
    await live.stop();
    return live;
  }

  /** Writes a drill file whose first check, `step`, tells how far the restore got. */
  async drill({ checks = [], ...keys } = {}, file = "drill.yaml") {
    const step = { name: "step", type: "sql", query: "select max(n) from step", expect: { min: 1 } };
    const source = { type: "basebackup", backups: "./repo/backups", wal: "./repo/wal" };
    const drill = { name: "club", source, database: "club", checks: [step, ...checks], ...this.defaults, ...keys };
    await writeFile(this.path(file), stringify(drill));
    return this.path(file);
  }

  /** Starts the built command in a process of its own, without waiting for it. */
  spawn(args, options = {}) {
    return spawnCommand(args, this.atHome(options));
  }

  /** Runs the built command to its end. */
  cli(args, options = {}) {
    return runCommand(args, this.atHome(options));
  }

  atHome({ env = {}, ...options }) {
    return { cwd: this.root, env: { TMPDIR: this.scratch, XDG_STATE_HOME: this.path("state"), ...env }, ...options };
  }

  /** Runs the built command, and holds it to leaving the repository as it was and no scratch data behind. */
  async call(args, { out = true, ...options } = {}) {
    const outDir = this.path(`out${++this.calls}`);
    const before = await this.fingerprint();
    const { exitCode, stdout, stderr, all } = await this.cli([...args, ...(out ? ["--out", outDir] : [])], options);
    deepEqual(await this.fingerprint(), before);
    deepEqual(
      (await readdir(this.scratch)).filter((name) => name.startsWith("pgrehearse-run-")),
      [],
    );
    const file = join(outDir, "report.json");
    const report = existsSync(file) ? JSON.parse(await readFile(file, "utf8")) : undefined;
    const check = (name) => report?.checks.find((result) => result.name === name);
    return { exitCode, stdout, stderr, printed: all, out: outDir, report, check };
  }

  /** Has `init` write a drill for the repository, in the lab's image if it has one. */
  init(file) {
    const image = this.defaults.sandbox?.image;
    return this.call(["init", "repo", "--out", file, ...(image ? ["--image", image] : [])], { out: false });
  }

  async run(keys = {}, options = {}) {
    return this.call(["run", await this.drill(keys)], options);
  }

  async fingerprint() {
    const names = existsSync(this.repo) ? readdirSync(this.repo, { recursive: true }).sort() : [];
    const stats = names.map((name) => lstatSync(join(this.repo, name)));
    return stats.map(({ size, mtimeMs, mode, uid }, index) => `${names[index]} ${size} ${mtimeMs} ${mode} ${uid}`);
  }

  async close() {
    await Promise.allSettled(this.clusters.map((cluster) => cluster.stop()));
    if (!process.env.KEEP_LABS) await execa("rm", ["-rf", this.root]);
  }
}
