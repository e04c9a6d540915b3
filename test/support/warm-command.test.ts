import { expect } from "vitest";
import { test } from "./desk.ts";
import { runCommand } from "./warm-command.ts";

test("a call in a warm process ends as in a new one, whatever the calls before it did", async ({ desk }) => {
  await desk.drillFile({ source: { type: "basebackup", backups: "/nowhere/${PLACE_TOKEN}" } });
  const calls = [
    [["backups", "drill.yaml"], { env: { PLACE_TOKEN: "once-a-secret" } }],
    [["run", "once-a-secret.yaml"]],
    [["backups", "drill.yaml"]],
    [["backups", "drill.yaml"], { cwd: "/" }],
    [["--version"]],
  ];
  const play = async (cold) => {
    const outcomes = [];
    for (const [args, options] of calls) {
      const { exitCode, stdout, stderr, all } = await runCommand(args, { cwd: desk.root, cold, ...options });
      outcomes.push({ exitCode, stdout, stderr, all });
    }
    return outcomes;
  };
  const cold = await play(true);
  expect(cold.map(({ exitCode }) => exitCode)).toEqual([4, 2, 2, 2, 0]);
  expect(cold.slice(0, 2).map(({ all }) => all.includes("once-a-secret"))).toEqual([false, true]);
  expect(await play(false)).toEqual(cold);
});
