import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, describe, expect, onTestFinished } from "vitest";
import which from "which";
import { proveByEngine } from "../../src/sandbox/container.ts";
import { noDocker, postgresImage, useDocker } from "../support/docker.ts";
import { expectFailure, expectNeverShown, expectPassed, test } from "../support/lab.ts";
import { waitFor } from "../support/programs.ts";

useDocker();
const command = (name, run, keys = {}) => ({ name, type: "command", run, ...keys });

test("commands run last, beside the copy, with its socket and their own files only", async ({ lab }) => {
  await lab.club();
  await writeFile(lab.path("migrate.sql"), "delete from booking; alter table booking add note text");
  const outcome = await lab.run({
    checks: [
      command("migrates", ["psql", "-v", "ON_ERROR_STOP=1", "-f", "migrate.sql"], { files: ["./migrate.sql"] }),
      command("apart", `test ! -e ${lab.repo} && test ! -e /pgrehearse/box && test "$MODE" = 1`, { env: { MODE: 1 } }),
      command("by url", 'psql "$DATABASE_URL" -Atc "select 6 * 7"', { keepOutput: true }),
      command("fails", 'psql -c "select email from student"; exit 3'),
      command("absent", "no-such-program"),
      command("hangs", "sleep 60", { timeout: "300ms" }),
      { name: "seats", type: "unique", table: "booking", columns: ["id"] },
    ],
  });
  expectFailure(outcome, "check-failed", "status 3");
  const statuses = outcome.report.checks.slice(1, 8).map(({ status }) => status);
  expect(statuses).toEqual(["passed", "passed", "passed", "failed", "error", "error", "passed"]);
  expect(outcome.check("seats").examined).toBe(200);
  expect(outcome.check("migrates").durationMs).toBeGreaterThan(0);
  expect(await readFile(join(outcome.out, "command-by-url.log"), "utf8")).toBe("42\n");
  await expectNeverShown(outcome, "student1@example.test");
});

test.for([
  command("smoke", "psql -Xc 'select pg_sleep(600)'"),
  { name: "smoke", type: "sql", query: "select pg_sleep(600)" },
])(
  "a container that is killed under a $type check says nothing about the backup",
  { tags: "long" },
  async (check, { lab, skip }) => {
    if (noDocker) skip(noDocker);
    await lab.club();
    const docker = async (...args) => (await execa("docker", args, { reject: false })).stdout;
    const sandbox = { type: "container", image: await postgresImage() };
    const running = lab.run({ sandbox, integrity: "off", checks: [check] });
    const asleep = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
    let own: string | undefined;
    await waitFor(async () => {
      for (const id of (await docker("ps", "-qf", "label=org.pgrehearse.sandbox")).split("\n")) {
        const mounts = await docker("inspect", "--format={{json .Mounts}}", id);
        if (mounts.includes(lab.scratch) && mounts.includes("/pgrehearse/box")) own = id;
      }
      const flags = ["-XAt", "-h", "/pgrehearse/sockets", "-U", "postgres", "-c", asleep];
      return own && (await docker("exec", own, "psql", ...flags)) === "1";
    }, "the check");
    await docker("kill", own);
    expectFailure(await running, "sandbox-unavailable", "killed", 4);
  },
);

test("a command whose own sandbox fails its proof is not run, and ends the drill even as a warning", async ({
  lab,
}) => {
  await lab.club();
  // A bubblewrap that leaves the host's network to each sandbox but the copy's.
  const leaky = `#!/bin/bash
      kept=(); for word; do [[ $word = --unshare-net && $* != */pgrehearse/box* ]] || kept+=("$word"); done
      exec ${await which("bwrap")} "\${kept[@]}"`;
  await mkdir(lab.path("leaky"));
  await writeFile(lab.path("leaky/bwrap"), leaky, { mode: 0o755 });
  const checks = [command("smoke", "echo ran", { keepOutput: true, severity: "warning" })];
  const outcome = await lab.run({ checks }, { env: { PATH: `${lab.path("leaky")}:${process.env.PATH}` } });
  expectFailure(outcome, "isolation-unproven", "reached the host", 4);
  expect(outcome.check("step").status).toBe("passed");
  await expect(readFile(join(outcome.out, "command-smoke.log"))).rejects.toThrow("ENOENT");
});

describe.skipIf(noDocker)("an image without bash and grep", () => {
  const image = "pgrehearse-test/bare";
  const docker = async (...args) => (await execa("docker", args)).stdout;
  let container: string;
  beforeAll(async () => {
    const removal = ["rm", "-f", "/bin/bash", "/usr/bin/bash", "/bin/grep", "/usr/bin/grep"];
    container = await docker("create", "--network=none", await postgresImage(), ...removal);
    await docker("start", "--attach", container);
    await docker("commit", container, image);
    return async () => {
      await docker("rm", container);
      await docker("rmi", image);
    };
  });

  test("serves a command, but is refused as the sandbox", async ({ lab }) => {
    await lab.club();
    const run = `! command -v bash && test -e /.dockerenv && psql -c 'table lesson'`;
    expectPassed(await lab.run({ checks: [command("smoke", run, { image })] }), 5);
    expectFailure(await lab.run({ sandbox: { type: "container", image } }), "sandbox-unavailable", "needs: bash.", 4);
  });

  test("is not isolated if the engine shows root or a network", async () => {
    const [asRoot] = JSON.parse(await docker("inspect", container));
    expect(() => proveByEngine(asRoot)).toThrow("it runs as root");
    const networked = await docker("create", "--network=host", "--user=1000", image, "true");
    onTestFinished(() => docker("rm", networked));
    const [onHost] = JSON.parse(await docker("inspect", networked));
    expect(() => proveByEngine(onHost)).toThrow("the network host");
  });
});
