import { chmod, mkdir, readdir, readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { compareReports } from "../../src/report/compare/comparison.ts";
import { renderMetrics } from "../../src/report/metrics.ts";
import { expectFailure, expectNeverShown, expectPassed } from "../support/lab.ts";
import { isRoot } from "../support/programs.ts";
import { http, labWithRoles, PASSWORD, web } from "./support.ts";

const shared = labWithRoles();
const idle = (keys) => ({ name: "idle", run: "sleep 600", ready: "true", ...keys });

test.for([
  ["app", "not the password", "password authentication failed"],
  ["expired", PASSWORD, "expired at 2020-01-01"],
  ["barred", PASSWORD, "is not permitted to log in"],
  ["limited", PASSWORD, "too many connections"],
])("the copy refuses %s, even to a service that never connects", async ([role, password, reason]) => {
  const outcome = await shared.lab.run({ services: [idle({ role, password })] });
  expectFailure(outcome, "service-failed", reason);
  expect(outcome.report.services[0].login).toBe("refused");
  await expectNeverShown(outcome, password);
});

test("a probe that fails says why, and quotes no body", async () => {
  const outcome = await shared.lab.run({
    // With no `ready`, the first probe waits for its port.
    services: [web({ ready: undefined })],
    checks: [
      { name: "no rows", type: "sql", query: "select 1" },
      http("forbidden", "/forbidden"),
      http("other student", "/student", { expect: { contains: "nobody" }, capture: { id: "\\d+" } }),
      http("uses id", "/student?id={{id}}"),
      http("not logged in", "/me"),
      http("sent to log in", "/me", { expect: { status: 302 }, capture: { next: "^location: (.*)" } }),
      http("follows", "{{next}}", { expect: { contains: "token" }, keepOutput: true }),
      http("packed", "/packed", { expect: { contains: "unpacked" } }),
      http("moved", "/moved"),
      http("moved, and 200", "/moved", { expect: { status: 200 } }),
      http("200 from the login form", "/me", { expect: { status: 200 } }),
      http("form sent to log in", "/book", { form: { lesson: 1 } }),
      http("short", "/short"),
      http("away", "/away"),
      http("loop", "/loop"),
      http("hang", "/hang", { timeout: "200ms" }),
      http("not http", "", { url: "http://localhost:2525" }),
    ],
  });
  expectFailure(outcome, "check-failed", "forbidden");
  expect(outcome.report.failure.message).toMatch(/"no rows".*once the services were started.*"forbidden"/);
  const probes = outcome.report.checks.filter(({ type }) => type === "http");
  expect(Object.fromEntries(probes.map(({ name, message }) => [name, message]))).toEqual({
    forbidden: expect.stringMatching(/500 Internal Server Error.*permission denied for table pg_authid/),
    "other student": expect.stringContaining('do not contain "nobody"'),
    "uses id": expect.stringContaining("needs {{id}}"),
    "not logged in": expect.stringContaining("looks like a login form"),
    moved: expect.stringContaining("redirected to another page"),
    "moved, and 200": null,
    "200 from the login form": expect.stringContaining("looks like a login form"),
    "form sent to log in": expect.stringContaining("looks like a login form"),
    "sent to log in": null,
    follows: null,
    packed: null,
    short: expect.stringContaining("before the answer was whole"),
    away: expect.stringContaining("sso.example.test, which is not on the private network"),
    loop: expect.stringContaining("more than 10 times"),
    hang: expect.stringContaining("within its timeout"),
    "not http": expect.stringContaining("does not answer in HTTP"),
  });
  expect(outcome.report.rto.measuredMs).toBeNull();
  expect(await readFile(join(outcome.out, "http-follows.log"), "utf8")).toMatch(/visit=\*\*\*.*<input/s);
  await expectNeverShown(outcome, "student7");
});

test("a service that is never ready fails with its last answer", async () => {
  const outcome = await shared.lab.run({ services: [idle({ ready: 8080, timeout: "300ms" }), web()] });
  expectFailure(outcome, "service-failed", "not ready within 300ms: nothing listens on port 8080");
  expect(outcome.report.services.map(({ status }) => status)).toEqual(["failed", "skipped"]);
});

test("a service that fails for want of room says nothing about the backup", async () => {
  const outcome = await shared.lab.run({ services: [idle({ run: "/bin/echo >/dev/full", ready: 8080 })] });
  expectFailure(outcome, "sandbox-unavailable", "No space left on device", 4);
});

test("a service's loader variables apply only inside its sandbox", async () => {
  const { lab } = shared;
  await mkdir(lab.path("outside"));
  await chmod(lab.path("outside"), 0o777);
  const env = { LD_DEBUG: "libs", LD_DEBUG_OUTPUT: lab.path("outside/loaded"), PATH: "/bin" };
  const outcome = await lab.run({ services: [idle({ env, ready: "test $LD_DEBUG$PATH = libs/bin" })] });
  expectPassed(outcome, 5);
  expect(await readdir(lab.path("outside"))).toEqual([]);
});

test("each target has a start of its own, and a check may be for latest alone", async () => {
  const { lab, live } = shared;
  const five = { name: "five", type: "sql", query: "select max(n) from step", expect: { equals: 5 }, at: "latest" };
  const enrols = "psql -Xc 'insert into step values (100)'";
  const outcome = await lab.run({
    targets: [`xid:${live.steps[3].xid}`, "latest"],
    // The runner's own superuser, which must still get in.
    services: [idle({ role: "postgres", password: PASSWORD })],
    checks: [five, { name: "writes", type: "command", run: enrols }],
    objectives: { rto: "1h" },
  });
  expect(outcome.exitCode, outcome.printed).toBe(0);
  const files = (await readdir(outcome.out, { recursive: true }))
    .filter((name) => name.endsWith("/report.json"))
    .sort();
  const [early, late] = await Promise.all(
    files.map(async (name) => JSON.parse(await readFile(join(outcome.out, name), "utf8"))),
  );
  expect(early.checks[1]).toMatchObject({ status: "skipped", message: "It runs only at latest." });
  expect(late.checks[1].status).toBe("passed");
  const [first, second] = [early, late].map(({ phases }) => phases.find(({ name }) => name === "startup"));
  expect(second.startMs).toBeGreaterThan(first.startMs + first.durationMs);
  expect(late.assumptions.map(({ id }) => id)).toContain("service-superuser");

  expect(await renderMetrics([early, late], 1)).toContain('phase="startup"');
  const without = { ...late, phases: late.phases.filter(({ name }) => name !== "startup") };
  expect(compareReports(early, late).phases.find(({ name }) => name === "startup").ratio).toBeGreaterThan(0);
  expect(compareReports(late, without).mismatches).toMatchObject([{ id: "other-startup", shortens: ["startup"] }]);
  expect(compareReports(without, without).phases.map(({ name }) => name)).not.toContain("startup");
});

test("for root, a mount is not copied, and may still be changed in every way", async ({ skip }) => {
  if (!isRoot) skip("only root can mount an overlay that changes owners");
  const { lab } = shared;
  const store = lab.path("store, of: files");
  await mkdir(join(store, "old"), { recursive: true, mode: 0o700 });
  for (const name of ["log", "old/gone", "old/moved"]) await writeFile(join(store, name), "kept\n", { mode: 0o600 });
  const changes = `cd "$STORE" && test "$(stat -f -c %T .)" = overlayfs && echo more >>log && rm old/gone && mv old new &&
    test "$(cat log new/moved | wc -l)" = 3 && test $(id -u) != 0 && test "$(id -G)" = "$(id -g)" && touch /tmp/done && sleep 600`;
  const service = idle({ run: changes, ready: "test -e /tmp/done", mounts: [store], env: { STORE: store } });
  expectPassed(await lab.run({ services: [service] }), 5);
  expect((await readdir(store, { recursive: true })).sort()).toEqual(["log", "old", "old/gone", "old/moved"]);
  expect(await readFile(join(store, "log"), "utf8")).toBe("kept\n");
  expect((await stat(join(store, "log"))).uid).toBe(0);
});

test("restore starts no service, needs none of their variables, and says what its time leaves out", async () => {
  const { lab } = shared;
  const drill = await lab.drill({
    services: [web({ run: "exit 1", password: "${NOT_ON_THIS_HOST}" })],
    checks: [http("page", "/health")],
  });
  const outcome = await lab.call(["restore", drill, "--to", lab.path("recovered")]);
  expectPassed(outcome, 5);
  expect(outcome.report.rto.excludes).toContain("startup");
  expect(outcome.check("page").status).toBe("skipped");
  expect(outcome.printed).toContain("leaves out the application's startup");
});

test("what cannot work is refused before anything is restored", async () => {
  const { lab } = shared;
  const landlocked = await lab.run({ sandbox: { type: "landlock" }, services: [web()] });
  expectFailure(landlocked, "sandbox-unavailable", "cannot give services a private network", 4);
  expect(landlocked.report.sandbox).toBeNull();
  const greedy = await lab.run({ services: [web({ mounts: ["."] })] });
  expect([greedy.exitCode, greedy.printed]).toEqual([2, expect.stringContaining("holds the repository")]);
});
