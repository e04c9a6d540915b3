import { once } from "node:events";
import { readdir, readFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, onTestFinished, test } from "vitest";
import { noDocker, postgresImage, useDocker } from "../support/docker.ts";
import { expectFailure, expectNeverShown, expectPassed } from "../support/lab.ts";
import { waitFor } from "../support/programs.ts";
import { http, labWithRoles, PASSWORD, program, web } from "./support.ts";

useDocker();
const shared = labWithRoles();

async function commandLines() {
  const pids = (await readdir("/proc")).filter((name) => /^\d+$/.test(name));
  return (await Promise.all(pids.map((pid) => readFile(`/proc/${pid}/cmdline`, "utf8").catch(() => "")))).join("\n");
}

/** Ready once it has been refused everything that is not its own, and has found everything that is. */
const confined = (port) => `set -x
refused() { if "$@"; then exit 9; fi; }
test "$(psql -h db.internal -p 6432 -XAtc 'select user')" = mailer || exit 8
test "$(psql 'host=db.internal sslmode=verify-full' -XAtc 'select 1')" = 1 || exit 8
(exec 3<>/dev/tcp/web/80) || exit 8
refused psql -U postgres -c select
refused psql -U app -w -c select
refused psql -c 'set role postgres'
refused grep -qs PGUSER=app /proc/[0-9]*/environ
refused ls /pgrehearse/sockets
refused ls /pgrehearse/box
refused ls /proc/*/root/pgrehearse/box
refused bash -c 'exec 3<>/dev/tcp/127.0.0.1/${port}'
touch /tmp/ready; exec sleep 600`;

describe.for(["namespace", "container"])("in the %s sandbox", (type) => {
  const skip = type === "container" && noDocker;
  const it = (name, body) => test(name, (context) => (skip ? context.skip(skip) : body(shared.lab)));
  const sandbox = async () => ({ type, image: type === "container" ? await postgresImage() : undefined });

  it("users are served, workers are caught, and each service has only what is its own", async (lab) => {
    const host = createServer((socket) => expect.unreachable(`reached from ${socket.remoteAddress}`));
    await once(host.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => host.close());
    const mounts = ["./uploads"];
    const env = { UPLOADS: lab.path("uploads"), PORT: 80, API_KEY: "sk-written-out" };
    const at = (name, path, keys) => http(name, path, { url: `http://web${path}`, ...keys });
    const outcome = await lab.run({
      sandbox: await sandbox(),
      services: [
        web({ password: PASSWORD, mounts, env, ready: "http://localhost/health", keepOutput: true }),
        {
          name: "confined",
          run: ["bash", "-c", confined(host.address().port)],
          role: "mailer",
          hosts: ["db.internal:6432"],
          ready: "test -e /tmp/ready",
        },
        { name: "worker", ...program("worker"), role: "mailer", hosts: ["smtp.internal"], ready: "true" },
        { name: "cache", run: ["node", "-e", "net.createServer().listen(6379)"], ready: 6379 },
      ],
      outbound: { queues: [{ name: "mail", table: "outbox", pending: "not sent", maxPending: 12 }] },
      checks: [
        at("form", "/login", { capture: { token: 'name="token" value="([^"]+)"' } }),
        at("log in", "/login", {
          form: { token: "{{token}}", password: "open sesame" },
          expect: { contains: "I am app" },
        }),
        at("enrol", "/enrol", { body: { note: "a secret note" }, expect: { status: 201 } }),
        at("student", "/student", { headers: { Authorization: "Bearer written-out" } }),
        at("download", "/upload", { expect: { contains: "as deployed" } }),
        at("replace", "/upload", { method: "put", body: "changed" }),
        at("download again", "/upload", { expect: { contains: "changed" } }),
        at("large", "/large", { expect: { contains: "the end" } }),
        {
          name: "script",
          type: "command",
          run: ["bash", "-c", "exec 3<>/dev/tcp/web/80 && test $(psql -XAtc 'select count(*) from booking') = 201"],
        },
        { name: "as restored", type: "sql", query: "select count(*) from booking", expect: { equals: 200 } },
      ],
    });
    expectPassed(outcome, 5);
    const { services, outbound, phases, rto, assumptions } = outcome.report;
    expect(services.map(({ status, login }) => [status, login])).toEqual([
      ["ready", "tested"],
      ["ready", "untested"],
      ["ready", "untested"],
      ["ready", null],
    ]);
    for (const { isolation } of services) expect(isolation.hostConnection).toMatch(/refused/);
    expect(assumptions.find(({ id }) => id === "login-untested").text).toContain('"confined", "worker"');
    expect(outbound.filter(({ kind }) => ["queue", "mail", "requests"].includes(kind))).toMatchObject([
      { name: "mail", pending: 12, drain: { drained: 12, left: 0, perSecond: expect.any(Number) } },
      { name: "worker", caught: 12 },
      { name: "worker", refused: 2, hosts: ["pay.example.test", "hooks.example.test"] },
    ]);
    const startup = phases.find(({ name }) => name === "startup");
    expect(startup).toMatchObject({ basis: "measured", complete: true });
    expect(rto.measuredMs).toBeGreaterThan(rto.writableMs + startup.durationMs);
    expect(outcome.check("large").counts).toEqual({
      bytes: 20_000_007,
      coldMs: expect.any(Number),
      warmMs: expect.any(Number),
    });
    expect(outcome.check("enrol").counts.warmMs).toBeUndefined();
    expect(await readFile(lab.path("uploads/notes.txt"), "utf8")).toBe("as deployed");
    expect(await readFile(join(outcome.out, "service-web.log"), "utf8")).toContain("PGPASSWORD: '***'");
    for (const secret of ["student7", "knows", "written-out", "open sesame", "secret note"])
      await expectNeverShown(outcome, secret);
  });

  it("a service that exits fails the drill at once, and one that is killed says nothing about the backup", async (lab) => {
    const keys = { sandbox: await sandbox(), checks: [http("die", "/die")] };
    const daemon = web({ run: "setsid sleep 86401 & echo EADDRINUSE student$((6 + 1))", timeout: "1h" });
    const exited = await lab.run({ ...keys, services: [daemon] });
    expectFailure(exited, "service-failed", '"web" exited with status 0');
    expect(exited.report.failure.message).toContain("a port that is taken");
    expect(exited.report.rto.measuredMs).toBeNull();
    expect(exited.check("die").status).toBe("skipped");
    await expectNeverShown(exited, "student7");
    expect(await commandLines()).not.toContain("sleep\u000086401");
    expectFailure(await lab.run({ ...keys, services: [web()] }), "sandbox-unavailable", "killed by SIGKILL", 4);
  });

  it("a kept application opens on this machine's loopback, and dies with a runner that is killed", async (lab) => {
    const stubborn = { name: "stubborn", run: "trap '' TERM; setsid sleep 86402 & wait", ready: "true" };
    const drill = await lab.drill({ sandbox: await sandbox(), services: [stubborn, web({ password: PASSWORD })] });
    const runner = lab.spawn(["run", drill, "--keep"]);
    onTestFinished(() => runner.kill("SIGKILL"));
    let printed = "";
    runner.stdout.on("data", (text) => {
      printed += text;
    });
    await Promise.race([waitFor(() => printed.includes("web (port 8080)"), "the browser's port"), runner]);
    const [url] = /http:\/\/127\.0\.0\.1:\d+/.exec(printed);
    expect(await (await fetch(`${url}/student`)).text()).toBe("student7@example.test\n");
    expect(await commandLines()).toContain("sleep\u000086402");
    runner.kill("SIGKILL");
    await waitFor(async () => !(await commandLines()).includes("sleep\u000086402"), "the services to end");
    await lab.call(["clean"], { out: false });
  });
});

test("an image keeps its own entrypoint and user, beside this machine's programs", async ({ skip }) => {
  if (noDocker) skip(noDocker);
  const { lab } = shared;
  const docker = async (...args) => (await execa("docker", args)).stdout;
  const container = await docker("create", "--network=none", await postgresImage(), "true");
  const script = `(exec 3<>/dev/tcp/web/8080) && psql -Xc select && echo "$(id -u) $0" >$UPLOADS/notes.txt && exec sleep 600`;
  const changes = [`ENTRYPOINT ${JSON.stringify(["bash", "-c", script])}`, 'CMD ["its command"]', "USER 1234"];
  const image = await docker("commit", ...changes.map((change) => `--change=${change}`), container);
  onTestFinished(() => docker("rm", container).then(() => docker("rmi", image)));
  const common = { mounts: ["./uploads"], env: { UPLOADS: lab.path("uploads") } };
  const outcome = await lab.run({
    services: [
      web(common),
      { name: "own", image, role: "mailer", ready: "grep -q 1234 $UPLOADS/notes.txt", ...common },
    ],
    checks: [
      ...(process.getuid() === 0 ? [http("shared", "/upload", { expect: { contains: "1234 its command" } })] : []),
      { name: "script", type: "command", run: ["bash", "-c", "exec 3<>/dev/tcp/web/8080 && psql -Xc select"] },
    ],
  });
  expectPassed(outcome, 5);
  expect(outcome.report.services[1]).toMatchObject({ imageId: image, isolation: { uid: 1234 } });
  expect(await readFile(lab.path("uploads/notes.txt"), "utf8")).toBe("as deployed");
});
