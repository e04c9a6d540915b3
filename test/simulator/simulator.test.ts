import { readdirSync, readFileSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { drawHistory } from "./history/history.ts";
import { createTemplate } from "./play/template.ts";
import { simulate } from "./simulate.ts";
import { SLICE } from "./slice.ts";
import { describeMismatch } from "./summary.ts";

/** Shrunk histories that once found a fault. Unlike a seed, each stays the same when the way of drawing changes. */
const KEPT = new URL("kept/", import.meta.url);

const histories = [
  ...SLICE.map((seed) => ({ name: `seed ${seed}`, history: drawHistory(seed) })),
  ...readdirSync(KEPT).map((name) => ({ name, history: JSON.parse(readFileSync(new URL(name, KEPT), "utf8")) })),
];

const template = await createTemplate();
afterAll(() => template.remove());

/** All of them take three minutes, so `npm test` plays these. */
const IN_EVERY_RUN = /^(seed (67|106)$|window-over-a-timeline|staging-beside)/;

for (const { name, history } of histories) {
  const options = { timeout: 300_000, tags: IN_EVERY_RUN.test(name) ? [] : ["long"] };
  test.concurrent(`every drill of ${name} reports what the model predicts`, options, async () => {
    const results = await simulate(history, template);
    expect(results).not.toEqual([]);
    expect(results.filter(({ mismatch }) => mismatch).map(describeMismatch), JSON.stringify(history)).toEqual([]);
  });
}
