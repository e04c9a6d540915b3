import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { inParallel } from "../../src/core/parallel.ts";

const { signal } = new AbortController();

test("returns results in the items' order, with no more at work than there are lanes", async () => {
  let [running, most] = [0, 0];
  const results = await inParallel([30, 1, 10, 2], 2, signal, async (ms) => {
    most = Math.max(most, ++running);
    await sleep(ms);
    running--;
    return ms;
  });
  expect([results, most]).toEqual([[30, 1, 10, 2], 2]);
});

test("throws the first failure only when the other lanes have stopped, and starts nothing more", async () => {
  const ended: string[] = [];
  const work = inParallel(["slow", "bad", "later"], 2, signal, async (item, lane) => {
    if (item === "bad") throw new Error("bad");
    await sleep(20);
    ended.push(`${item} ${lane.aborted}`);
  });
  await expect(work).rejects.toThrow("bad");
  expect(ended).toEqual(["slow true"]);
});
