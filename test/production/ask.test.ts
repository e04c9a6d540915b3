import { once } from "node:events";
import { chmod, chown, readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { execa } from "execa";
import pg from "pg";
import { afterAll, afterEach, beforeAll, expect, test, vi } from "vitest";
import { askProduction } from "../../src/production/ask.ts";
import { Cluster } from "../support/cluster.ts";
import { never } from "../support/desk.ts";
import { Lab } from "../support/lab-folder.ts";
import { isRoot, OWNER, waitFor } from "../support/programs.ts";
import { freePort } from "../support/s3.ts";

const PASSWORD = "p@ss/w:rd +#?&%";
const ENCODED = encodeURIComponent(PASSWORD);
const HBA = `
local all postgres trust
local replication postgres trust
local all all scram-sha-256
hostssl all only_tls 127.0.0.1/32 scram-sha-256
hostnossl all only_plain 127.0.0.1/32 scram-sha-256
hostssl all by_certificate 127.0.0.1/32 cert
host all watcher,unprivileged 127.0.0.1/32 scram-sha-256
`;

let lab: Lab;
let live: Cluster;
let admin: pg.Client;

async function listen(onConnection = () => {}) {
  const server = createServer((socket) => onConnection(socket.on("error", () => {}).resume()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return Object.assign(server, { port: server.address().port });
}

/** Self-signed, with the name only as its common name. */
async function certificate(name, commonName) {
  const kind = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1".split(" ");
  const files = ["-keyout", lab.path(`${name}.key`), "-out", lab.path(`${name}.crt`)];
  await lab.sh("openssl", "req", ...kind, "-subj", `/CN=${commonName}`, ...files);
}

beforeAll(async () => {
  lab = await Lab.create();
  await execa("install", ["-d", "-o", String(OWNER.uid), lab.path("home")]);
  await Promise.all([
    certificate("server", "127.0.0.1"),
    certificate("other", "x"),
    certificate("client", "by_certificate"),
  ]);
  const conf = `ssl = on
    ssl_cert_file = '${lab.path("server.crt")}'
    ssl_key_file = '${lab.path("server.key")}'
    ssl_ca_file = '${lab.path("client.crt")}'
    password_encryption = scram-sha-256
    log_line_prefix = '%a|%x|'`;
  const first = await lab.cluster({ conf });
  for (const role of ["watcher", "only_tls", "only_plain", "by_certificate"])
    await first.sql(`create role ${role} login password '${PASSWORD}' in role pg_monitor`);
  await first.sql(`create role unprivileged login password '${PASSWORD}'`);
  await first.stop("fast");
  await writeFile(`${first.dataDir}/pg_hba.conf`, HBA);
  live = new Cluster(lab, first.dataDir);
  live.port = await freePort();
  live.flags[3] = live.port;
  await live.start("-c listen_addresses=127.0.0.1");
  admin = new pg.Client({ host: lab.root, port: live.port, user: "postgres", database: "club" });
  await admin.connect();
});
afterEach(() => vi.unstubAllEnvs());
afterAll(async () => {
  await admin?.end();
  await lab.close();
});

const urlOf = (query = "", { user = "watcher", password = `:${ENCODED}`, hosts = `127.0.0.1:${live.port}` } = {}) =>
  `postgresql://${user}${password}@${hosts}/club${query && `?${query}`}`;

function ask(url) {
  vi.stubEnv("HOME", lab.path("home"));
  return askProduction({ url, folder: lab.root }, never);
}

const refusalOf = (url) =>
  ask(url).then(
    () => expect.unreachable("it answered"),
    (error) => error,
  );

/** What production logs while `work` runs. */
async function logOf(work) {
  const file = `${live.dataDir}.log`;
  const from = (await readFile(file, "utf8")).length;
  await work();
  return (await readFile(file, "utf8")).slice(from);
}

async function withSettings(settings, work) {
  for (const setting of settings) await admin.query(`alter system set ${setting}`);
  await admin.query("select pg_reload_conf(), pg_sleep(0.1)");
  try {
    return await work();
  } finally {
    await admin.query("alter system reset all");
    await admin.query("select pg_reload_conf(), pg_sleep(0.1)");
  }
}

test("by production's own log it is one named, read-only transaction that takes no id, writes nothing and waits for nothing", async () => {
  const state = `select pg_current_snapshot()::text, (select sum(seq_scan + idx_scan) from pg_stat_user_tables) as scans`;
  const logging = ["log_statement = 'all'", "log_connections = on", "log_lock_waits = on", "deadlock_timeout = 1"];
  await withSettings(logging, async () => {
    await admin.query("begin; lock table student, lesson, booking, step in access exclusive mode");
    const before = (await admin.query(state)).rows;
    const log = await logOf(async () => expect((await ask(urlOf())).unanswered).toEqual([]));
    expect((await admin.query(state)).rows).toEqual(before);
    await admin.query("rollback");
    const lines = log.split("\n").filter((line) => /^[^|\s]*\|\d+\|/.test(line));
    const statements = lines.filter((line) => line.includes("statement: "));
    expect(lines.filter((line) => line.includes("connection authorized"))).toHaveLength(1);
    expect(statements.filter((line) => !line.startsWith("pgrehearse|0|"))).toEqual([]);
    expect(statements[0]).toContain("begin isolation level read committed, read only");
    expect(statements.at(-1)).toMatch(/statement: rollback$/);
    expect(log).not.toMatch(/ERROR|waiting for|\b(commit|student|lesson|booking|step)\b|unexpected EOF/);
    expect(log).not.toContain(PASSWORD);
  });
});

test("archive_timeout counts only once it has been in force for that long", async () => {
  const switchesEvery = async () => (await ask(urlOf())).archiver.switchesEvery;
  expect(await switchesEvery()).toBeNull();
  await withSettings(["archive_timeout = '1h'"], async () => expect(await switchesEvery()).toBeNull());
  await withSettings(["archive_timeout = 1"], () =>
    expect.poll(switchesEvery, { interval: 700, timeout: 30_000 }).toBe(1e6),
  );
});

test("a locked catalog is not waited for: it costs its own answer, or the whole if nothing can be had without it", async () => {
  const whileLocked = async (catalog, work) => {
    await admin.query(`begin; lock table ${catalog} in access exclusive mode`);
    return work().finally(() => admin.query("rollback"));
  };
  const { unanswered, installed } = await whileLocked("pg_extension", () => ask(urlOf()));
  expect(unanswered).toEqual([expect.stringMatching(/^its extensions .*lock timeout/)]);
  expect(installed.packages.has("plpgsql")).toBe(true);
  expect(await whileLocked("pg_settings", () => refusalOf(urlOf()))).toMatchObject({
    code: "production-unavailable",
    hint: expect.stringContaining("waits for no lock"),
  });
});

test("it gets in, with TLS or without, exactly when psql does", async () => {
  const modes = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
  const root = (name) => `sslrootcert=${lab.path(name)}.crt`;
  const client = `sslcert=${lab.path("client.crt")}&sslkey=${lab.path("client.key")}`;
  const urls = [
    ...modes.flatMap((mode) => [
      ...["watcher", "only_tls", "only_plain"].map((user) => urlOf(`sslmode=${mode}`, { user })),
      ...["server", "other"].map((name) => urlOf(`sslmode=${mode}&${root(name)}`)),
      urlOf(`sslmode=${mode}&${root("server")}&hostaddr=127.0.0.1`, { hosts: `elsewhere:${live.port}` }),
    ]),
    urlOf(),
    urlOf("", { password: ":wrong" }),
    urlOf("", { password: "" }),
    urlOf(`password=${ENCODED}`, { password: "" }),
    urlOf(`sslmode=verify-full&host=${lab.root}&port=${live.port}`, { hosts: "" }),
    urlOf(client, { user: "by_certificate", password: "" }),
    urlOf("", { user: "by_certificate", password: "" }),
    urlOf("channel_binding=require"),
    urlOf("channel_binding=require&sslmode=disable"),
    urlOf(`channel_binding=require&${client}`, { user: "by_certificate" }),
  ];
  const entryIn = (log) => (/connection authorized: .*/.exec(log)?.[0].includes("SSL enabled") ? "TLS" : "plain");
  const outcomeOf = async (attempt) => {
    let isIn = false;
    const log = await logOf(async () => {
      isIn = await attempt().then(
        () => true,
        () => false,
      );
    });
    return isIn ? entryIn(log) : "refused";
  };
  const seen = new Set();
  await withSettings(["log_connections = on"], async () => {
    for (const url of urls) {
      const psql = await outcomeOf(() => lab.exec(["psql", "-Xwc", "", url], { env: { HOME: lab.path("home") } }));
      expect(await outcomeOf(() => ask(url)), url).toBe(psql);
      seen.add(psql);
    }
  });
  expect([...seen].sort()).toEqual(["TLS", "plain", "refused"]);
});

test("a password comes from .pgpass if that is private, and no other variable has any say", async () => {
  for (const name of ["PGHOST", "PGHOSTADDR", "PGDATABASE", "PGSERVICE", "PGOPTIONS", "PGREPLICATION", "PGAPPNAME"])
    vi.stubEnv(name, lab.path("nothing"));
  const file = lab.path("home/.pgpass");
  const lines = [
    "# a comment",
    "127.0.0.1:1:*:watcher:wrong",
    `*:${live.port}:club:watcher:${PASSWORD.replace(":", "\\:")}`,
  ];
  await writeFile(file, `${lines.join("\n")}\n`, { mode: 0o644 });
  expect((await refusalOf(urlOf("", { password: "" }))).message).toContain("mode 0600");
  await chmod(file, 0o600);
  expect((await ask(urlOf("", { password: "" }))).database).toBe("club");
  vi.stubEnv("PGPASSWORD", "not this one");
  expect((await refusalOf(urlOf("", { password: "" }))).message).toContain("password authentication failed");
});

test("a role without pg_monitor is told the GRANT", async () => {
  expect((await refusalOf(urlOf("", { user: "unprivileged" }))).hint).toContain('GRANT pg_monitor TO "unprivileged"');
});

test("hosts that are down, mute, not PostgreSQL or standbys are passed over, and a promotion shows at once", async () => {
  await live.backup("standby", ["-R"], { settle: false });
  const standby = await new Cluster(lab, `${lab.backups}/standby`).start();
  const kerberos = Buffer.from([82, 0, 0, 0, 8, 0, 0, 0, 7]);
  const [mute, web, gss] = await Promise.all([
    listen(),
    listen((socket) => socket.end("HTTP/1.1 400 Bad Request\r\n\r\n")),
    listen((socket) => socket.write(kerberos)),
  ]);
  const at = (...ports) => ports.map((port) => `127.0.0.1:${port}`).join();
  const ofStandby = `${encodeURIComponent(lab.root)}:${standby.port}`;
  try {
    const hosts = [at(await freePort(), mute.port), ofStandby, at(live.port)].join();
    expect((await ask(urlOf("connect_timeout=1", { hosts }))).address).toBe(at(live.port));
    expect((await refusalOf(urlOf("", { hosts: ofStandby }))).message).toContain("it is a standby");
    expect((await refusalOf(urlOf("connect_timeout=1", { hosts: at(mute.port) }))).message).toContain(
      "no answer within 1s",
    );
    expect((await refusalOf(urlOf("", { hosts: at(web.port) }))).code).toBe("production-unavailable");
    expect((await refusalOf(urlOf("sslmode=disable", { hosts: at(gss.port) }))).message).toContain("GSSAPI");
  } finally {
    for (const server of [mute, web, gss]) server.close();
  }

  const checkpointer = await standby.sql("select pid from pg_stat_activity where backend_type = 'checkpointer'");
  process.kill(Number(checkpointer), "SIGSTOP");
  try {
    await standby.sql("select pg_promote()");
    expect(await standby.sql("select timeline_id from pg_control_checkpoint()")).toBe("1");
    expect((await ask(urlOf("", { hosts: ofStandby }))).timeline).toBe(2);
  } finally {
    process.kill(Number(checkpointer), "SIGCONT");
    await standby.stop();
  }
});

test("it works through PgBouncer in transaction mode, and leaves nothing on the pooled connection", async () => {
  const port = await freePort();
  const settings = `[databases]\nclub = host=127.0.0.1 port=${live.port}\n[pgbouncer]
listen_addr = 127.0.0.1\nlisten_port = ${port}\nunix_socket_dir =\npool_mode = transaction\ndefault_pool_size = 1
auth_type = scram-sha-256\nauth_file = ${lab.path("users")}\n`;
  await writeFile(lab.path("pgbouncer.ini"), settings);
  await writeFile(lab.path("users"), `"watcher" "${PASSWORD}"\n`);
  await chown(lab.path("users"), OWNER.uid, OWNER.gid);
  const pooler = execa("/usr/sbin/pgbouncer", [lab.path("pgbouncer.ini")], { reject: false, ...(isRoot && OWNER) });
  const url = urlOf("", { hosts: `127.0.0.1:${port}` });
  const pooled = "select pg_backend_pid(), array_agg(name || setting order by name) from pg_settings";
  const look = () => lab.sh("psql", "-XAtc", pooled, url);
  try {
    await waitFor(() => look().catch(() => false), "PgBouncer");
    const before = await look();
    expect(await ask(url)).toMatchObject({ timeline: 1, unanswered: [] });
    expect(await look()).toBe(before);
  } finally {
    pooler.kill();
    await pooler;
  }
});
