import { Random } from "../../support/random.ts";
import { Model } from "./model.ts";
import { ID_STEP, OPERATIONS, tryOperation } from "./operations.ts";
import { findTarget } from "./targets.ts";

const ROUTINE = { commit: 9, backup: 4, restorePoint: 2, overlap: 2, crash: 1, retention: 1 };
const TARGETS = { time: 8, xid: 2, "before-xid": 2, lsn: 2, name: 4, immediate: 1 };

/** A history has one or two themes, so that rare operations meet each other more often than by chance. */
const THEMES = [
  {},
  { failover: 5 },
  { laggingFailover: 5, failover: 1 },
  { syncMirror: 6 },
  { recover: 8 },
  { recover: 4, failover: 2, testRestore: 3 },
  { testRestore: 6 },
  { splitBrain: 4, backup: 6 },
  { upgrade: 3, backup: 6 },
  { retention: 4, backup: 7 },
  { archiverFails: 8, archiverHeals: 8 },
  { clockStep: 8 },
  { createDatabase: 6, dropDatabase: 24 },
];

/** Plain data: `{ tool, clock, operations, drills }`. */
export function drawHistory(seed) {
  const random = new Random(seed);
  const weights = { ...ROUTINE, ...random.pick(THEMES), ...(random.chance(0.5) && random.pick(THEMES)) };
  const tool = random.weighted({ basebackup: 6, pgbackrest: 2, walg: 2 });
  const clock = weights.clockStep ? random.pick([0, 0, -24, -216, -216, 3]) : 0;
  const model = new Model({ tool, clock });
  const operations = [];
  const add = (kind, fixed = {}) => {
    const drawn = OPERATIONS[kind].draw?.(random, model);
    const operation = { id: (operations.length + 1) * ID_STEP, kind, ...drawn, ...fixed };
    return tryOperation(model, operation) && operations.push(operation);
  };

  add("commit");
  add("backup", tool === "basebackup" ? {} : { format: "full" });
  add("commit", { archive: true });
  for (const length = random.between(7, 13); operations.length < length; ) {
    const kind = random.weighted(weights);
    // Backups and forks take most of the time.
    if ((kind === "backup" && model.backups.length >= 3) || (model.timelines.length >= 4 && !ROUTINE[kind])) continue;
    if (add(kind) && kind === "testRestore" && random.chance(0.85)) add("commit", { archive: true });
  }
  if (random.chance(0.7)) add("commit", { archive: true });
  if (model.hasMirror && random.chance(0.3)) add("syncMirror");
  while (random.chance(model.hasMirror ? 0.45 : 0.22))
    add(random.weighted({ damageWal: 3, damageBackup: 2, damageHistory: 2 }));
  return { tool, clock, operations, drills: drawDrills(random, model, operations) };
}

function drawDrills(random, model, operations) {
  const names = new Set(["latest"]);
  const ids = operations.slice(random.chance(0.8) ? 2 : 0).flatMap(({ id }) => [id, id + 1]);
  // Just before an unusual operation, or inside it, is where a recovery most often goes wrong.
  const unusual = random.pick(operations.filter(({ kind }) => !ROUTINE[kind]));
  const near = unusual && `time:${unusual.busy ? unusual.id + 1 : unusual.id - ID_STEP}`;
  if (near && findTarget(model, near) && random.chance(0.6)) names.add(near);
  for (let tries = 0; names.size < 4 && tries < 50; tries++) {
    const kind = random.weighted(TARGETS);
    const name = kind === "immediate" ? kind : `${kind}:${random.pick(ids)}`;
    if (findTarget(model, name)) names.add(name);
  }
  const targets = [...names];
  const alone = targets.splice(random.chance(0.5) ? 0 : -1, 1);
  const drills = [alone, targets]
    .filter((list) => list.length > 0)
    .map((list) => ({
      targets: list,
      ...(random.chance(0.25) && { rpo: "off" }),
      ...(random.chance(0.04) && { integrity: "standard" }),
    }));
  const restore = { command: "restore", rpo: "off" };
  const points = [...names].filter((name) => name !== "immediate");
  const target = random.chance(0.6) ? "latest" : random.pick(points);
  if (model.hasMirror) drills.push({ ...restore, targets: [target], mirror: random.pick(["first", "last"]) });
  else if (random.chance(0.3)) drills.push({ ...restore, targets: [target] });
  if (model.timelines.length > 1 && !model.upgraded && random.chance(0.6)) {
    const timeline = random.between(1, model.timelines.length);
    drills.push({ ...(random.chance(0.3) && restore), targets: ["latest"], timeline });
  }
  return drills;
}

/** The same history, in which every drill asks production. A restore never obeys it, so those are left out. */
export function askingProduction(history) {
  const drills = history.drills.filter(({ command }) => command !== "restore");
  return { ...history, drills: drills.map((drill) => ({ ...drill, asksProduction: true })) };
}

/** The same history with one drill, which has a window. Half of them have a ledger by the time of any damage. */
export function withWindow(history) {
  const window = history.operations.length % 2 === 0 ? "proved before any damage" : "new";
  return { ...history, drills: [{ targets: ["latest"], window }] };
}

/** The history's model, and the history without whatever is impossible in it, as after shrinking. */
export function buildModel(drawn) {
  const model = new Model(drawn);
  const operations = drawn.operations.filter((operation) => tryOperation(model, operation));
  const drills = drawn.drills
    .map((drill) => ({ ...drill, targets: drill.targets.filter((name) => findTarget(model, name)) }))
    .filter(({ targets, mirror }) => targets.length > 0 && (!mirror || model.hasMirror))
    .filter(({ timeline = 1 }) => timeline <= model.timelines.length);
  return { model, history: { ...drawn, operations, drills } };
}
