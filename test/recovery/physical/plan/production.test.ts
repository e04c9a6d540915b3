import { expect, test } from "vitest";
import { productionAt, productionNow } from "../../../../src/recovery/physical/plan/production.ts";
import { Geometry } from "../../../../src/wal/names.ts";
import { Route, WalIndex } from "../../../../src/wal/route.ts";

const index = new WalIndex(new Set(), new Geometry(2 ** 20));
const seconds = (n) => n * 1e6;

/** `forks` has the position at which each of its line left the one before; `commit` is [time, position]. */
function timeline(number, forks, { created = 0, commit = undefined, backupAt = undefined } = {}) {
  const later = Object.entries(forks).map(([each, begins]) => ({ timeline: Number(each), begins: BigInt(begins) }));
  const backup = { timeline: number, startLsn: 10n ** 6n, endLsn: null, startedBy: seconds(backupAt) };
  return {
    timeline: number,
    route: new Route(index, [{ timeline: 1, begins: 0n }, ...later]),
    hasWal: true,
    backups: backupAt ? [backup] : [],
    createdBy: seconds(created),
    lastCommit: commit ? { time: seconds(commit[0]), lsn: BigInt(commit[1]) } : null,
  };
}

const second = (facts) => timeline(2, { 2: 50 }, { created: 100, ...facts });

test.for([
  ["a real recovery", { commit: [90, 80] }, {}, 2],
  ["a failover to a server whose clock is behind", { commit: [105, 40] }, { commit: [102, 60] }, 2],
  ["a test restore", { commit: [110, 80] }, {}, 1],
  [
    "a split brain with a backup of the side that went on",
    { commit: [130, 80], backupAt: 120 },
    { commit: [110, 60] },
    1,
  ],
  ["the same the other way round", { commit: [110, 80] }, { commit: [130, 60], backupAt: 120 }, 2],
])("after %s, production is settled", ([, older, younger, expected]) => {
  expect(productionNow([timeline(1, {}, older), second(younger)]).timeline).toBe(expected);
});

test.for([
  ["no backup", { commit: [130, 80] }, { commit: [110, 60] }],
  ["a backup from before they parted", { commit: [130, 80], backupAt: 90 }, { commit: [110, 60] }],
  ["a backup of the side that stopped", { commit: [130, 80] }, { commit: [110, 60], backupAt: 105 }],
  ["a last commit dated in the future", { commit: [4e9, 80] }, {}],
])("two timelines that went on, with %s, are in conflict", ([, older, younger]) => {
  expect(() => productionNow([timeline(1, {}, older), second(younger)])).toThrow("nothing shows which is production");
});

test("a later recovery ends a conflict, and a time within it belongs to the side that was carried on", () => {
  const third = timeline(3, { 3: 70 }, { created: 200, commit: [210, 90] });
  const all = [timeline(1, {}, { commit: [130, 80] }), second({ commit: [110, 60] }), third];
  expect(productionNow(all).timeline).toBe(3);
  expect([95, 120, 205].map((time) => productionAt(all, seconds(time)).timeline)).toEqual([1, 1, 3]);
});
