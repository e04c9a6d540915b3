import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { loadDrill } from "../../src/drill/file/load.ts";
import { newRunId } from "../../src/result/start-run.ts";
import { recallBaseline } from "../../src/state/baselines.ts";
import { stateFolderOf } from "../../src/state/store.ts";
import { check, sampleReport } from "../report/sample.ts";
import { FAILED, never, test } from "../support/desk.ts";

const DRIFT = { name: "drift", type: "drift" };
const KEYS = { checks: [DRIFT], history: { keepRuns: 1 } };
const censusAt = (at) => ({ "census.jsonl": `${JSON.stringify({ check: "drift", at, tables: [] })}\n` });
const passing = (at) => ({ keys: KEYS, files: censusAt(at), outcomes: [{ checks: [check("drift", DRIFT)] }] });

async function baselineOf(desk, at, name = "drift") {
  const drill = await loadDrill(await desk.drillFile({ checks: [{ ...DRIFT, name }] }));
  const baseline = await recallBaseline(drill, name, at, never);
  return baseline.census?.at ?? baseline.kind;
}

test("is taken from a history without state, behind 450 failures, before retention deletes it", async ({ desk }) => {
  for (let hours = 451; hours > 0; hours--) {
    const then = new Date(Date.now() - hours * 3_600_000);
    const report = sampleReport({ runId: newRunId(then), startedAt: then.toISOString(), ...(hours < 451 && FAILED) });
    const files = { "report.json": JSON.stringify(report), SHA256SUMS: "", ...censusAt(1000 - hours) };
    const folder = join(desk.history, "club", report.runId);
    await mkdir(folder, { recursive: true });
    for (const [name, text] of Object.entries(files)) await writeFile(join(folder, name), text);
  }
  await desk.record({ keys: KEYS, outcomes: [{ kind: "tabletop" }] });
  await desk.record({ keys: KEYS, outcomes: [FAILED] });
  expect(await baselineOf(desk, 1000)).toBe(549);
  expect(await readdir(join(desk.history, "club"))).toHaveLength(2);
});

test("serves each point with one that is no later, also under a new name", async ({ desk }) => {
  expect(await baselineOf(desk, 30)).toBe("none");
  for (const at of [20, 10]) await desk.record(passing(at));
  const found = [await baselineOf(desk, 30), await baselineOf(desk, 15), await baselineOf(desk, 5)];
  expect(found).toEqual([20, 10, "later"]);
  expect(await baselineOf(desk, 30, "renamed")).toBe(20);
});

test("that is damaged is an error, and stays lost however many runs follow", async ({ desk }) => {
  await desk.record(passing(10));
  await desk.record({ keys: KEYS, outcomes: [FAILED] });
  const file = join(stateFolderOf({ name: "club", history: {} }), "drift.json");
  await writeFile(file, "{");
  await expect(baselineOf(desk, 30)).rejects.toThrow("drift.json is damaged");
  await rm(file);
  for (const _ of [1, 2, 3]) await desk.record({ keys: KEYS, outcomes: [FAILED] });
  expect(await baselineOf(desk, 30)).toBe("lost");
});

test("opens with its tables unpacked, as they were once stored, and is damaged if they cannot be unpacked", async ({
  desk,
}) => {
  await desk.record(passing(10));
  const file = join(stateFolderOf({ name: "club", history: {} }), "drift.json");
  const stored = await readFile(file, "utf8");
  const tables = [{ database: "club", name: "public.t", columns: ["a"], rows: 3, isSampled: false }];
  expect(JSON.parse(stored).format).toBe(2);
  const unpacked = stored.replace(/"tables":"[^"]*"/, `"tables":${JSON.stringify(tables)}`);
  await writeFile(file, unpacked.replace('"format":2', '"format":1'));
  await desk.record(passing(20));
  const drill = await loadDrill(await desk.drillFile(KEYS));
  expect(await recallBaseline(drill, "drift", 15, never)).toMatchObject({ census: { at: 10, tables } });
  await writeFile(file, stored.replace('"tables":"', '"tables":"AAAA'));
  await expect(baselineOf(desk, 30)).rejects.toThrow("drift.json is damaged");
});
