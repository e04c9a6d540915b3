import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import pg from "pg";
import { HOST_MAJOR, isRoot, OWNER, waitFor } from "../../support/programs.ts";

export const BIN = `/usr/lib/postgresql/${HOST_MAJOR}/bin`;
export const SEGMENT_BYTES = 2 ** 20;
export const segmentAt = (position) => Math.floor(position / SEGMENT_BYTES);

/** A server with one open connection, which is far cheaper than psql for each statement. */
export class Server {
  log = "";
  settings = {};

  constructor(
    readonly dataDir: string,
    readonly socketDir: string,
    readonly port: number,
    readonly env,
  ) {
    this.walDir = join(dataDir, "pg_wal");
    this.statusDir = join(this.walDir, "archive_status");
  }

  async configure(settings) {
    Object.assign(this.settings, settings);
    const lines = Object.entries(this.settings).map(([name, value]) => `${name} = '${value}'\n`);
    await writeFile(join(this.dataDir, "postgresql.auto.conf"), lines.join(""));
    if (this.client) await this.client.query("select pg_reload_conf()");
  }

  async start() {
    const flags = ["-D", this.dataDir, "-k", this.socketDir, "-p", String(this.port)];
    const env = { PATH: "/usr/bin:/bin", ...this.env };
    this.process = spawn(`${BIN}/postgres`, flags, { cwd: "/", env, stdio: "pipe", ...(isRoot && OWNER) });
    this.exited = once(this.process, "exit");
    const logStart = this.log.length;
    this.process.stderr.on("data", (text) => {
      this.log += text;
    });
    await this.waitUntil(() => this.log.includes("ready to accept", logStart), "the server to start");
    this.client = await this.connect();
  }

  async connect() {
    const client = new pg.Client({ host: this.socketDir, port: this.port, user: "postgres", database: "postgres" });
    // An idle connection's error would end the process. The next query reports it.
    client.on("error", (error) => {
      this.log += `${error}\n`;
    });
    await client.connect();
    return client;
  }

  /** SIGQUIT is a crash, and SIGINT a clean shutdown. */
  async stop(signal = "SIGQUIT") {
    this.process?.kill(signal);
    await this.exited;
    await this.client?.end();
    this.client = undefined;
  }

  /** The last statement's first row, as an array. */
  async row(text) {
    const results = await this.client.query({ text, rowMode: "array" });
    return [results].flat().at(-1).rows[0] ?? [];
  }

  async value(text) {
    return (await this.row(text))[0];
  }

  /** A position in the WAL, in bytes. */
  async position(expression = "pg_current_wal_insert_lsn()") {
    return Number(await this.value(`select ${expression} - '0/0'`));
  }

  async unarchived() {
    return (await readdir(this.statusDir)).filter((name) => name.endsWith(".ready"));
  }

  async waitForArchiver() {
    if (this.settings.archive_command)
      await this.waitUntil(async () => (await this.unarchived()).length === 0, "the archiver");
  }

  async waitUntil(condition, what) {
    try {
      await waitFor(
        () => (this.process.exitCode === null ? condition() : Promise.reject(new Error("it exited"))),
        what,
      );
    } catch (cause) {
      throw new Error(`Waiting for ${what} failed (${cause.message}):\n${this.log.slice(-2000)}`, { cause });
    }
  }
}
