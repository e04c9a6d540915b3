import { expect, test } from "vitest";
import { productionAt, productionNow, refuseOutdatedPin } from "../../../../src/recovery/physical/plan/production.ts";
import { ColdObject } from "../../../../src/storage/storage.ts";
import { walCorrupt } from "../../../../src/wal/faults.ts";
import { Geometry } from "../../../../src/wal/names.ts";
import { Route, WalIndex } from "../../../../src/wal/route.ts";

const index = new WalIndex(new Set(), new Geometry(2 ** 20));
const seconds = (n) => n * 1e6;
const FUTURE = 4e9;
const DAMAGED = { fault: walCorrupt("X", "it is cut short"), lastSegment: 0, until: null };

/** `forks` has the position at which each of its line left the one before; `commit` is [time, position]. */
function timeline(number, forks, { began = 0, commit = [10, 30], backupAt = undefined, hidden = null } = {}) {
  const later = Object.entries(forks).map(([each, begins]) => ({ timeline: Number(each), begins: BigInt(begins) }));
  const backup = { timeline: number, startLsn: 10n ** 6n, endLsn: null, startedBy: seconds(backupAt) };
  return {
    timeline: number,
    route: new Route(index, [{ timeline: 1, begins: 0n }, ...later]),
    historyFault: null,
    hasWal: true,
    backups: backupAt ? [backup] : [],
    began: seconds(began),
    lastCommit: { time: seconds(commit[0]), lsn: BigInt(commit[1]), isOwn: commit[1] >= (forks[number] ?? 0) },
    hidden,
  };
}

const second = (facts) => timeline(2, { 2: 50 }, { began: 100, ...facts });
const both = (older, younger) => [timeline(1, {}, older), second(younger)];

test.for([
  ["a failover with no commit yet", { commit: [90, 40] }, {}, 2],
  ["a failover to a server whose clock is behind", { commit: [105, 40] }, { commit: [102, 60] }, 2],
  ["a test restore", { commit: [110, 80] }, {}, 1],
  ["a test restore under one clock that is ahead", { commit: [FUTURE + 9, 80] }, { began: FUTURE }, 1],
  ["a real recovery", { commit: [90, 80] }, { commit: [110, 60] }, 2],
  ["a test restore of a quiet database that was backed up since", { commit: [90, 80], backupAt: 120 }, {}, 1],
  [
    "a split brain, and a backup of the side that went on",
    { commit: [130, 80], backupAt: 120 },
    { commit: [110, 60] },
    1,
  ],
  ["the same the other way round", { commit: [110, 80] }, { commit: [130, 60], backupAt: 120 }, 2],
  [
    "a recovery from damage, and a backup",
    { commit: [90, 40], hidden: DAMAGED },
    { commit: [110, 60], backupAt: 120 },
    2,
  ],
])("after %s, production is settled", ([, older, younger, expected]) => {
  expect(productionNow(both(older, younger)).timeline).toBe(expected);
});

test.for([
  ["a restore of an earlier point took no commit, and nor did its parent", { commit: [90, 80] }, {}],
  ["both went on, and neither was backed up", { commit: [130, 80] }, { commit: [110, 60] }],
  ["the only backup is from before they parted", { commit: [130, 80], backupAt: 90 }, { commit: [110, 60] }],
  ["the side that stopped was backed up", { commit: [130, 80] }, { commit: [110, 60], backupAt: 105 }],
  ["one last commit is dated in the future", { commit: [FUTURE, 80], backupAt: 120 }, {}],
])("two timelines are in conflict if %s", ([, older, younger]) => {
  expect(() => productionNow(both(older, younger))).toThrow("nothing shows which is production");
});

test("cold WAL settles nothing that its commits could unsettle", () => {
  const fault = new ColdObject("X");
  const storedAt = (time) => ({ commit: [90, 40], hidden: { fault, lastSegment: 0, until: seconds(time) } });
  const backedUp = { commit: [130, 60], backupAt: 120 };
  const unavailable = expect.objectContaining({ code: "source-unavailable" });
  expect(productionNow(both(storedAt(105), backedUp)).timeline).toBe(2);
  expect(() => productionNow(both(storedAt(140), backedUp))).toThrow(unavailable);
  const [older, younger] = both({ commit: [90, 80] }, { commit: [110, 60] });
  expect(() => productionNow([older, { ...younger, coldBeginning: fault }])).toThrow(unavailable);
});

test("damage that hides the answer keeps its own code", () => {
  const hidden = both({ commit: [90, 40], hidden: DAMAGED }, { commit: [110, 60] });
  expect(() => productionNow(hidden)).toThrow(expect.objectContaining({ code: "wal-corrupt" }));
});

test("a later recovery ends a conflict, and a time within it belongs to the side that was carried on", () => {
  const third = timeline(3, { 3: 70 }, { began: 200, commit: [210, 90] });
  const all = [...both({ commit: [130, 80] }, { commit: [110, 60] }), third];
  expect(productionNow(all).timeline).toBe(3);
  expect([95, 120, 205].map((time) => productionAt(all, seconds(time)).timeline)).toEqual([1, 1, 3]);
});

test("a timeline that was replaced has no say about later ones", () => {
  const idleFailover = timeline(3, { 2: 50, 3: 70 }, { began: 200, commit: [110, 60] });
  expect(productionNow([...both({ commit: [90, 80] }, { commit: [110, 60] }), idleFailover]).timeline).toBe(3);
});

test("a named timeline is refused only once a descendant has all its commits and more", () => {
  const pinned = (older, younger) => () => refuseOutdatedPin(both(older, younger), timeline(1, {}, older));
  expect(pinned({ commit: [90, 40] }, { commit: [110, 60] })).toThrow(
    "timeline 2 has all of its archived commits and more",
  );
  expect(pinned({ commit: [90, 40] }, { commit: [90, 40] })).not.toThrow();
  expect(pinned({ commit: [90, 80] }, { commit: [110, 60] })).not.toThrow();
});

test("a timeline that production has gone back behind has its own times, and never stands in for production", () => {
  const first = { ...timeline(1, {}, { commit: [90, 40] }), isVouchedFor: true };
  const live = { ...timeline(3, { 3: 50 }, { began: 200, commit: [90, 40] }), isVouchedFor: true };
  expect(productionAt([first, second({ commit: [150, 60] }), live], seconds(120)).timeline).toBe(2);
  expect(productionNow([first, second({ commit: [90, 40] }), { ...live, hasWal: false }]).timeline).not.toBe(2);
});
