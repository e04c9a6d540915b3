import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { execa } from "execa";
import { test as base, onTestFinished, vi } from "vitest";
import { stringify } from "yaml";
import { loadDrill } from "../../src/drill/file/load.ts";
import { RunLifecycle } from "../../src/drill/lifecycle.ts";
import { newRunId } from "../../src/result/start-run.ts";
import { sampleReport } from "../report/sample.ts";
import { runCommand } from "./warm-command.ts";

export const never = new AbortController().signal;
export const FAILED = {
  verdict: "failed",
  failure: { code: "wal-gap", message: "A segment is absent.", hint: "Look." },
};

/** Publishes the reports that `job` makes up, through the real lifecycle. */
export function recordRun(drill, { warn = () => {}, ...options }, job) {
  const observer = { started() {}, published() {}, tell() {}, warn };
  return RunLifecycle.around(drill, { ...options, observer }, async (lifecycle) =>
    lifecycle.publish(await job(lifecycle.run)),
  );
}

export const lacks = async (program) => (await execa("sh", ["-c", `command -v ${program}`], { reject: false })).failed;

/** A folder with a history of its own, for tests that need reports but no database. */
export class Desk {
  warnings = [];

  constructor(readonly root: string) {}

  path(...parts) {
    return join(this.root, ...parts);
  }

  async drillFile(keys = {}, file = "drill.yaml") {
    await writeFile(
      this.path(file),
      stringify({ name: "club", source: { type: "basebackup", backups: "b" }, ...keys }),
    );
    return this.path(file);
  }

  /** Records a job that leaves `files` and reports `outcomes`. */
  async record({ keys = {}, outcomes = [{}], files = {}, out = undefined, signal = never } = {}) {
    const drill = await loadDrill(await this.drillFile(keys));
    const options = { out: out && this.path(out), signal, warn: (line) => this.warnings.push(line) };
    return recordRun(drill, options, async (run) => {
      for (const [name, content] of Object.entries({ "postgres.log": "ready\n", ...files })) {
        await mkdir(join(run.outDir, name, ".."), { recursive: true });
        await writeFile(join(run.outDir, name), content);
      }
      const own = { runId: run.id, drill: drill.name, startedAt: run.startedAt.toISOString() };
      return outcomes.map((outcome) => sampleReport({ ...own, ...outcome }));
    });
  }

  /** The same, dated some days back. */
  recordAgo(days, { outcomes = [{}], ...rest } = {}) {
    const then = new Date(Date.now() - days * 86_400_000);
    const dated = { runId: newRunId(then), startedAt: then.toISOString() };
    return this.record({ ...rest, outcomes: outcomes.map((outcome) => ({ ...dated, ...outcome })) });
  }

  async keyPair(name) {
    const { privateKey, publicKey } = generateKeyPairSync("ed25519");
    await writeFile(this.path(`${name}.pem`), privateKey.export({ type: "pkcs8", format: "pem" }));
    await writeFile(this.path(`${name}.pub`), publicKey.export({ type: "spki", format: "pem" }));
    return { privateKey, publicKey, pem: this.path(`${name}.pem`), pub: this.path(`${name}.pub`) };
  }

  cli(args, env = {}) {
    return runCommand(args, { cwd: this.root, env });
  }
}

export const test = base.extend({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads this pattern to learn which fixtures are needed
  desk: async ({}, use) => {
    const desk = new Desk(await mkdtemp(join(tmpdir(), "desk-")));
    desk.history = desk.path("state/pgrehearse/history");
    vi.stubEnv("XDG_STATE_HOME", desk.path("state"));
    await use(desk);
    vi.unstubAllEnvs();
    await rm(desk.root, { recursive: true });
  },
});

/** A loopback server that answers with `statuses` in turn, then 200. `drop` cuts the connection; `hang` never answers. */
export async function receiver(...statuses) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    requests.push({ method, url, headers, body: await text(request) });
    const status = statuses.shift() ?? 200;
    if (status === "drop") request.socket.destroy();
    else if (status !== "hang") response.writeHead(status, { location: "/elsewhere" }).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { requests, url: `http://127.0.0.1:${server.address().port}` };
}
