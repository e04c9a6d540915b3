import { copyFile, mkdtemp, readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { parseLsn } from "../../../../src/core/lsn.ts";
import { parseTime } from "../../../../src/core/time.ts";
import { WalFeed } from "../../../../src/recovery/physical/feed/feed.ts";
import { WalPrefetcher } from "../../../../src/recovery/physical/feed/prefetcher.ts";
import { Geometry } from "../../../../src/wal/names.ts";
import { Route, WalIndex } from "../../../../src/wal/route.ts";
import { Lab } from "../../../support/lab.ts";

const geometry = new Geometry(2 ** 20);
const END = { kind: "end" };
const made = {};

beforeAll(async () => {
  made.lab = await Lab.create();
  const live = await made.lab.cluster();
  await live.archive();
  for (let n = 1; n <= 12; n++) await live.step();
  await live.stop();
  made.steps = live.steps;
  made.first = geometry.numberOf(live.steps[1].segment);
  made.names = (await readdir(made.lab.wal)).filter((name) => name >= live.steps[1].segment);
});
afterAll(() => made.lab.close());

const after = (n) => ({ kind: "time", time: parseTime(made.steps[n].after) });
const segmentOf = (n) => made.first + n - 1;

/** Prefetches from a backup that began before step 1 and ended with it. */
async function prefetch(conditions, { budget = 2 ** 30, without = "" } = {}) {
  const { lab, steps, names, first } = made;
  const fetched = [];
  const archive = {
    walPace: { batch: 1, parallel: 1 },
    async fetchWal([name], folder) {
      fetched.push(name);
      await copyFile(join(lab.wal, name), join(folder, name));
    },
  };
  const stop = new AbortController();
  const supply = { archive, scratchDir: await mkdtemp(join(lab.scratch, "spool-")), signal: stop.signal };
  const index = new WalIndex(new Set(names.filter((name) => name !== without)), geometry);
  const route = new Route(index, [{ timeline: 1, begins: 0n }]);
  const backup = { label: "monday", startLsn: geometry.startOf(first), endLsn: parseLsn(steps[1].lsn), endedBy: 0 };
  const prefetcher = new WalPrefetcher(supply, route, backup, conditions, budget);
  const feed = new WalFeed(prefetcher, { highestTimeline: 1 }, await mkdtemp(join(lab.scratch, "feed-")), first);
  onTestFinished(async () => {
    stop.abort();
    await Promise.all([prefetcher.finished, feed.close()]);
  });
  return { prefetcher, stops: prefetcher.stops, feed, fetched };
}

describe("the prefetcher", () => {
  test("finds stops in the order of the WAL, and reads no further than the last", async () => {
    const upTo = { kind: "up-to", lsn: parseLsn(made.steps[3].lsn) };
    const late = after(5);
    const { prefetcher, stops, fetched } = await prefetch([late, upTo]);
    await prefetcher.finished;
    expect(stops.found.map(({ condition }) => condition)).toEqual([upTo, late]);
    expect(stops.stopAt(0).end).toBe(upTo.lsn);
    expect(stops.stopAt(1).lastCommitAt).toBeLessThan(late.time);
    expect(stops.stopAt(1).lastCommitAt).toBeGreaterThan(after(4).time);
    expect(fetched).not.toContain(made.steps[9].segment);
    expect(prefetcher.sawEnd).toBe(false);
  });

  test("gives each unreachable stop its own fault, and still finds the others", async () => {
    const [early, never] = [
      { kind: "time", time: 0 },
      { kind: "time", time: after(12).time + 1e9 },
    ];
    const { prefetcher, stops } = await prefetch([early, never, END]);
    await prefetcher.finished;
    expect(stops.found.map(({ condition }) => condition)).toEqual([END]);
    expect([early, never].map((each) => stops.faults.get(each).code)).toEqual([
      "target-before-backup",
      "target-not-reached",
    ]);
    expect(() => stops.stopAt(1)).toThrow();
  });

  test("takes a hole for a fault of the stops beyond it only", async () => {
    const { prefetcher, stops } = await prefetch([after(2), END], { without: made.steps[6].segment });
    await prefetcher.finished;
    expect(stops.found).toHaveLength(1);
    expect(stops.faults.get(END)).toMatchObject({ code: "wal-gap" });
  });

  test("waits while the spool is full, and goes on when a segment is taken", async () => {
    const { prefetcher, stops, fetched } = await prefetch([END], { budget: 2 * geometry.segmentBytes });
    await prefetcher.settle(segmentOf(2));
    await sleep(100);
    expect(fetched.length).toBeLessThanOrEqual(4);
    for (let n = 1; n <= 12; n++) {
      await prefetcher.settle(segmentOf(n));
      expect([prefetcher.take(segmentOf(n)), prefetcher.take(segmentOf(n))]).toEqual([expect.any(String), undefined]);
    }
    expect(stops.isDone).toBe(true);
    expect(fetched).toEqual(made.names);
  });

  test("without a budget, fetches only what is asked for", async () => {
    const { prefetcher, fetched } = await prefetch([END], { budget: 0 });
    expect([await prefetcher.major(), fetched]).toEqual([null, []]);
    await prefetcher.settle(segmentOf(1));
    expect(fetched).toEqual([made.steps[1].segment]);
  });
});

describe("the feed", () => {
  test("blanks the WAL after the stop, holds back the rest, and gives it once the stop has moved on", async () => {
    const { steps, lab } = made;
    const upTo = { kind: "up-to", lsn: parseLsn(steps[2].lsn) };
    const { feed, stops } = await prefetch([upTo, END]);
    const ask = (n, nth) => feed.answer(steps[n].segment, () => stops.stopAt(nth));
    const original = await readFile(join(lab.wal, steps[2].segment));
    const cut = geometry.offsetAt(upTo.lsn);

    expect((await ask(1, 0)).kind).toBe("file");
    const given = await readFile((await ask(2, 0)).path);
    expect(given.equals(Buffer.concat([original.subarray(0, cut)], original.length))).toBe(true);
    expect([await ask(2, 0), await ask(3, 0)]).toEqual(Array(2).fill({ kind: "absent", exhausted: true }));
    expect((await readFile((await ask(2, 1)).path)).equals(original)).toBe(true);
    expect((await ask(3, 1)).kind).toBe("file");
  });

  test("fetches again for a server that has restarted, and names the segments that it is done with", async () => {
    const { feed, stops, fetched } = await prefetch([END]);
    const ask = (n) => feed.answer(made.steps[n].segment, () => stops.stopAt(0));
    const obsolete = [];
    for (let n = 1; n <= 8; n++) obsolete.push(...(await ask(n)).obsolete);
    expect(obsolete).toEqual(made.names.slice(0, 4));
    feed.rewind();
    expect((await ask(1)).kind).toBe("file");
    expect(fetched.filter((name) => name === made.names[0])).toHaveLength(2);
  });

  test("never calls a segment absent when the truth is a hole, nor gives one of another timeline", async () => {
    const { feed, stops } = await prefetch([END], { without: made.steps[2].segment });
    const ask = (name) => feed.answer(name, () => stops.stopAt(0));
    expect(await ask(`00000002${made.steps[1].segment.slice(8)}`)).toEqual({ kind: "absent", exhausted: false });
    await expect(ask(made.steps[1].segment).then(() => ask(made.steps[2].segment))).rejects.toThrow("is missing");
  });
});
