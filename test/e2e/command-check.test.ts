import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { noDocker, postgresImage, useDocker } from "../support/docker.ts";
import { expectFailure, expectNeverShown, expectPassed, test } from "../support/lab.ts";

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

test("a command may bring its own image", async ({ lab, skip }) => {
  skip(Boolean(noDocker), noDocker);
  await lab.club();
  const check = command("smoke", "test -e /.dockerenv && psql -c 'table lesson'", { image: await postgresImage() });
  expectPassed(await lab.run({ checks: [check] }), 5);
});
