import { existsSync } from "node:fs";
import { expect } from "vitest";
import { test } from "../support/lab.ts";

test("the demo fails at latest, passes just before the damage, and leaves a drill file that works", async ({ lab }) => {
  const { exitCode, stdout, printed, out } = await lab.call(["demo"]);
  expect(exitCode, printed).toBe(0);
  expect(stdout).toMatch(/Failed: check-failed[\s\S]*Timeline[\s\S]*\nPassed/);
  for (const [, path] of stdout.matchAll(/^Report: (.*)$/gm)) expect(existsSync(path), path).toBe(true);
  expect((await lab.call(["backups", `${out}/drill.yaml`], { out: false })).stdout).toContain("nightly");
});
