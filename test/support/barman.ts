import { readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { nextSecond } from "./programs.ts";

/** The real Barman, with one server, `club`. Its cluster also archives into `lab.wal`, for `archiveToCloud`. */
export class Barman {
  static async start(lab, cluster = {}) {
    const barman = new Barman(lab);
    await lab.sh("mkdir", "-p", barman.path("incoming"), barman.path("streaming"));
    const archive = `cp %p ${lab.wal}/%f && cp %p ${barman.path("incoming")}/%f`;
    barman.live = await lab.cluster({ ...cluster, archive });
    barman.user = await lab.sh("id", "-un");
    return barman;
  }

  constructor(readonly lab) {
    this.home = join(lab.repo, "barman");
    this.source = { type: "barman", path: this.path() };
  }

  path(...parts) {
    return join(this.home, "club", ...parts);
  }

  walPath(name) {
    return this.path("wals", name.slice(0, 16), name);
  }

  async run(settings, ...args) {
    const { lab, live } = this;
    const all = {
      conninfo: `host=${lab.root} port=${live.port} user=postgres dbname=postgres`,
      backup_method: "postgres",
      archiver: "on",
      immediate_checkpoint: "true",
      ...settings,
    };
    const lines = Object.entries(all).map(([name, value]) => `${name} = ${value}\n`);
    const general = `barman_user = ${this.user}\nbarman_home = ${this.home}\nlog_file = ${lab.path("barman.log")}`;
    await writeFile(lab.path("barman.conf"), `[barman]\n${general}\n[club]\n${lines.join("")}`);
    return this.python(["barman", "-c", lab.path("barman.conf"), ...args]);
  }

  /** Returns the backup's id. Ids count whole seconds, so it waits one out. */
  async backup(settings = {}, ...flags) {
    await this.run(settings, "backup", "--wait", ...flags, "club");
    await nextSecond();
    return (await readdir(this.path("base"))).sort().at(-1);
  }

  async backupToCloud(store, url, ...flags) {
    const connection = ["-h", this.lab.root, "-p", this.live.port, "-U", "postgres", "--immediate-checkpoint"];
    await this.cloud(store, "barman-cloud-backup", ...connection, ...flags, ...destination(store, url), "club");
    await nextSecond();
    return (await store.urls(`${url}/club/base/`)).sort().at(-1).split("/").at(-2);
  }

  /** Uploads the segments from `first` on, taking the flags in turn. */
  async archiveToCloud(store, url, first, flags) {
    const names = (await readdir(this.lab.wal)).filter((name) => name.length === 24 && name >= first).sort();
    for (const [index, name] of names.entries())
      await this.cloud(
        store,
        "barman-cloud-wal-archive",
        flags[index % flags.length],
        ...destination(store, url),
        "club",
        join(this.lab.wal, name),
      );
  }

  cloud(store, program, ...args) {
    return this.python([program, ...args], store.env);
  }

  /** An unpacked suite has no compiled modules, and compiling them takes most of each call. */
  python(argv, env = {}) {
    const cache = this.lab.suite && {
      PYTHONPYCACHEPREFIX: join(process.env.TEST_TEMPLATES ?? this.lab.root, "compiled"),
    };
    return this.lab.exec(argv, { env: { ...env, ...cache } });
  }
}

/** How barman-cloud is told of a URL in that store. */
const destination = (store, url) => store.forBarman?.(url) ?? ["--endpoint-url", store.endpoint, url];

/** A tablespace that holds the table `far`, of 1000 rows. Returns its OID. */
export async function addTablespace(lab, live) {
  const location = lab.path("far (away)");
  await lab.sh("mkdir", location);
  await live.sql(`create tablespace far location $$${location}$$`);
  await live.sql("create table far tablespace far as select generate_series(1, 1000) n");
  return live.sql("select oid from pg_tablespace where spcname = 'far'");
}

export const FAR_CHECK = { name: "far", type: "sql", query: "select count(*) from far", expect: { equals: 1000 } };
