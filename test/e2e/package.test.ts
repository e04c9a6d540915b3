import { existsSync } from "node:fs";
import { copyFile, mkdir, readFile, realpath, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import { test } from "../support/lab.ts";

const PROJECT = join(import.meta.dirname, "../..");

test("the packed package installs elsewhere, and an ordinary user runs its demo, a drill and the documented library call", async ({
  lab,
}) => {
  const app = lab.path("app");
  await mkdir(app);
  const packed = await execa("npm", ["pack", "--ignore-scripts", "--silent", "--pack-destination", app], {
    cwd: PROJECT,
  });
  // With its production dependencies already in place, npm has nothing to ask a registry for.
  const { packages } = JSON.parse(await readFile(join(PROJECT, "package-lock.json"), "utf8"));
  const needed = Object.keys(packages).filter((path) => path && !packages[path].dev && existsSync(join(PROJECT, path)));
  const topLevel = needed.filter((path) => path.lastIndexOf("node_modules") === 0);
  await execa("cp", ["-r", "--parents", ...topLevel, "node_modules/.bin", app], { cwd: PROJECT });
  await writeFile(
    join(app, "package.json"),
    JSON.stringify({ type: "module", dependencies: packages[""].dependencies }),
  );
  await copyFile(join(PROJECT, "package-lock.json"), join(app, "package-lock.json"));
  await execa(
    "npm",
    ["install", "--offline", "--ignore-scripts", "--no-audit", `./${packed.stdout.split("\n").at(-1)}`],
    { cwd: app },
  );

  // Node itself may lie in root's home.
  await copyFile(await realpath(process.execPath), join(app, "node"));
  const env = {
    PATH: `${app}:${app}/node_modules/.bin:/usr/bin:/bin`,
    TMPDIR: lab.scratch,
    XDG_STATE_HOME: lab.path("state"),
  };
  const demo = lab.path("demo");
  const asUser = (...argv) => lab.exec(argv, { env, cwd: existsSync(demo) ? demo : "/" });

  const story = await asUser("pgrehearse", "demo", "--out", demo);
  expect(story).toMatch(/Failed: check-failed[\s\S]*Timeline[\s\S]*\nPassed/);
  expect(story).toMatch(/passed +a student enrols[\s\S]*4 messages caught by the mail sink, against 4 pending/);
  const reports = [...story.matchAll(/^Report: (.*)$/gm)].map(([, path]) => existsSync(path));
  expect(new Set(reports)).toEqual(new Set([true]));
  expect(await asUser("pgrehearse", "run", "drill.yaml", "--target", "immediate")).toContain("Passed");

  const [, example] = /```js\n(.*?)```/s.exec(await readFile(join(PROJECT, "docs/library.md"), "utf8"));
  await writeFile(join(app, "example.js"), example);
  expect(await asUser("node", join(app, "example.js"))).toMatch(/^failed [\d.]+ \//);
});
