import { contentsAt, isCommit } from "./model.ts";

/** Operation ids are multiples of ten, so that one operation can number several commits: `id`, `id + 1`. */
export const ID_STEP = 10;

const DAMAGE = ["flip", "truncate", "delete"];

/** Timelines are told apart by their times, so nobody could judge forks under a clock that also went back. */
const mayFork = (model) => !model.upgraded && !model.clockWentBack;
const mayRecoverTo = (model, record) => record?.surelyArchived && !record.tornByDrop && model.hasBackupBefore(record);
const fullBackups = (model) => model.keptBackups().filter(({ format }) => !["diff", "incr", "delta"].includes(format));

function drawRecovery(random, model) {
  const commits = model.production.records.filter((record) => isCommit(record) && mayRecoverTo(model, record));
  return { to: random.pick(commits)?.id, alongNewest: random.chance(0.5) };
}

function commitAndArchive(model, id, timeline = model.production) {
  model.commit(id, timeline);
  model.switchSegment(timeline);
}

/** What a new timeline puts in the archive besides its history file. */
function leave(model, timeline, { id, leaves }) {
  if (leaves === "commits") model.commit(id, timeline);
  if (leaves !== "history") model.switchSegment(timeline);
}

/** Each kind of operation: how it is drawn, when it is possible, and what it does to the model. */
export const OPERATIONS = {
  commit: {
    draw: (random) => ({ archive: random.chance(0.7) }),
    apply: (model, { id, archive }) => (archive ? commitAndArchive(model, id) : model.commit(id)),
  },

  /** Two transactions that commit in the opposite order to their xids. */
  overlap: {
    apply(model, { id }) {
      const record = { id };
      model.begin(record);
      model.commit(id + 1);
      model.finish(record);
    },
  },

  restorePoint: {
    apply(model, { id }) {
      model.write("restorePoint", { id });
      // A restore point is not flushed by itself, and a crash would lose it.
      model.commit(id);
    },
  },

  createDatabase: {
    apply: (model, { id }) => model.write("commit", { id, creates: `db${id}` }),
  },

  dropDatabase: {
    draw: (random, model) => ({ name: random.pick(contentsAt(model.production).databases), busy: random.chance(0.3) }),
    possible: (model, { name }) => contentsAt(model.production).databases.includes(name),
    apply(model, { id, name, busy }) {
      const record = { id, drops: name, tornByDrop: busy };
      model.begin(record);
      if (busy) {
        model.write("commit", { id: id + 1, tornByDrop: true });
        model.markMoment(id + 1, { tornByDrop: true });
      }
      model.finish(record);
    },
  },

  backup: {
    draw(random, model) {
      const standby = random.chance(0.2);
      if (model.tool === "pgbackrest") return { format: random.pick(["full", "diff", "incr"]), ownWal: false, standby };
      const busy = !standby && random.chance(0.25);
      if (model.tool === "walg") return { format: random.pick(["full", "delta"]), ownWal: false, standby: false, busy };
      return { format: random.pick(["plain", "tar", "gzip", "one-tar"]), ownWal: random.chance(0.6), standby, busy };
    },
    possible(model, { format, ownWal, standby }) {
      if (model.tool === "basebackup")
        return standby ? model.production.hasArchived || !model.production.parent : ownWal || !model.archiverDown;
      if (model.tool === "walg")
        return !model.archiverDown && (format === "full" || model.keptBackups().at(-1)?.timeline === model.production);
      // pgBackRest waits for the archiver, and refuses a label that sorts before an earlier one.
      if (model.archiverDown || model.backups.some(({ clock }) => clock > model.clock)) return false;
      return format === "full" || fullBackups(model).at(-1)?.timeline.cluster === model.production.cluster;
    },
    apply(model, { id, format, ownWal, standby, busy }) {
      const record = { id, format, ownWal, standby, busy };
      if (busy) {
        model.step("beginBackup", { record });
        commitAndArchive(model, id + 1);
        model.markMoment(id + 1);
      }
      // pgBackRest starts and stops every backup on the primary.
      const endsOnStandby = standby && model.tool === "basebackup";
      model.backups.push(model.write("backup", { ...record, endsOnStandby }));
      if (!endsOnStandby && !model.archiverDown) model.noteArchived(model.production);
    },
  },

  failover: {
    draw: (random) => ({ leaves: random.weighted({ commits: 6, wal: 1, history: 1 }) }),
    possible: mayFork,
    apply: (model, operation) => leave(model, model.fork({ stopsProduction: true }), operation),
  },

  /** The primary takes one more commit, which never reaches the standby. */
  laggingFailover: {
    draw: (random) => ({ archive: random.chance(0.7), leaves: random.weighted({ commits: 6, wal: 1, history: 1 }) }),
    possible: mayFork,
    apply(model, { archive, ...operation }) {
      const lag = () => OPERATIONS.commit.apply(model, { id: operation.id + 1, archive });
      leave(model, model.fork({ stopsProduction: true, lag }), operation);
    },
  },

  recover: {
    draw: (random, model) => ({
      ...drawRecovery(random, model),
      leaves: random.weighted({ commits: 6, wal: 1, history: 1 }),
    }),
    possible: (model, { to }) => mayFork(model) && mayRecoverTo(model, model.findCommit(to)),
    apply(model, { to, alongNewest, ...operation }) {
      leave(model, model.fork({ upTo: model.findCommit(to), alongNewest, stopsProduction: true }), operation);
    },
  },

  testRestore: {
    draw: (random, model) => ({
      ...drawRecovery(random, model),
      leaves: random.weighted({ commits: 1, wal: 2, history: 1 }),
    }),
    possible: (model, { to }) => mayFork(model) && mayRecoverTo(model, model.findCommit(to)),
    apply(model, { to, alongNewest, ...operation }) {
      const stray = model.fork({ upTo: model.findCommit(to), alongNewest, stopsProduction: false });
      leave(model, stray, operation);
      model.step("stop", { timeline: stray });
    },
  },

  splitBrain: {
    draw: (random) => ({ survivor: random.pick(["primary", "standby"]) }),
    possible: (model) => mayFork(model) && !model.archiverDown,
    apply(model, { id, survivor }) {
      const [primary, standby] = [model.production, model.fork({ stopsProduction: false })];
      commitAndArchive(model, id, standby);
      commitAndArchive(model, id + 1, primary);
      model.step("stop", { timeline: survivor === "primary" ? standby : primary });
      model.moveProduction(survivor === "primary" ? primary : standby);
    },
  },

  crash: {
    apply(model, { id }) {
      model.step("crash", { unfinishedId: id });
      model.write("checkpoint");
    },
  },

  upgrade: {
    draw: (random) => ({ by: random.pick(["pg_upgrade", "initdb"]) }),
    possible: mayFork,
    apply(model, { id, by, isQuiet = false }) {
      const source = model.production;
      const { ids, databases } = contentsAt(source);
      const carried = { ids, databases: by === "initdb" ? [] : databases };
      model.moveProduction(model.addTimeline({ cluster: 2, carried, records: [], replaces: source }));
      model.step("upgrade", { source, by });
      if (!isQuiet) commitAndArchive(model, id);
    },
  },

  retention: {
    draw: (random) => ({ keep: random.between(1, 2) }),
    // With two clusters in one folder, pg_archivecleanup would remove WAL by names that mean nothing.
    possible: (model, { keep }) => fullBackups(model).length >= keep && !model.upgraded,
    apply(model, { keep }) {
      const oldest = fullBackups(model).at(-keep);
      const expired = model.keptBackups().filter(({ tick }) => tick < oldest.tick);
      for (const backup of expired) backup.removed = true;
      model.step("expire", { keep, expired, kept: model.keptBackups() });
    },
  },

  syncMirror: {
    apply(model) {
      model.hasMirror = true;
      model.step("syncMirror");
    },
  },

  archiverFails: {
    possible: (model) => !model.archiverDown && model.production.hasArchived,
    apply(model) {
      model.archiverDown = true;
      model.step("stopArchiver");
    },
  },

  archiverHeals: {
    draw: (random) => ({ losesBacklog: random.chance(0.3) }),
    possible: (model) => model.archiverDown,
    apply(model, { losesBacklog }) {
      model.archiverDown = false;
      model.step("startArchiver", { losesBacklog });
    },
  },

  clockStep: {
    draw: (random, model) => ({ to: model.clock && random.chance(0.7) ? 0 : random.pick([-216, -24, -2, 3, 48]) }),
    possible: (model, { to }) => to > model.clock || (to < model.clock && model.timelines.length === 1),
    apply(model, { id, to }) {
      // Without a commit on each side, the WAL would hold no trace of the step.
      model.commit(id);
      model.clocks.push(to);
      model.step("setClock", { hours: to });
      commitAndArchive(model, id + 1);
    },
  },

  damageWal: {
    damages: true,
    draw(random, model) {
      const commits = model.timelines.flatMap(({ records }) => records).filter(isCommit);
      return { atCommit: random.pick(commits)?.id, how: random.pick(DAMAGE) };
    },
    possible: (model, { atCommit }) => model.findCommit(atCommit, model.timelines)?.surelyArchived,
    apply: (model, { atCommit, how }) =>
      model.step("damageWal", { record: model.findCommit(atCommit, model.timelines), how }),
  },

  damageHistory: {
    damages: true,
    draw: (random, model) => ({ fork: random.between(1, model.timelines.length - 1), how: random.pick(DAMAGE) }),
    possible: (model, { fork }) => model.timelines[fork]?.parent,
    apply: (model, { fork, how }) => model.step("damageHistory", { timeline: model.timelines[fork], how }),
  },

  damageBackup: {
    damages: true,
    draw: (random, model) => ({ backup: random.pick(model.keptBackups())?.id, how: random.pick(DAMAGE) }),
    possible: (model, { backup }) => model.keptBackups().some(({ id }) => id === backup),
    apply: (model, { backup, how }) =>
      model.step("damageBackup", { backup: model.backups.find(({ id }) => id === backup), how }),
  },
};

/** Applies the operation if it is possible. Damage comes last: a drill sees only the end, whenever it was done. */
export function tryOperation(model, operation) {
  const { possible = () => true, apply, damages = false } = OPERATIONS[operation.kind];
  if ((model.damaged && !damages) || !possible(model, operation)) return false;
  model.damaged = damages;
  apply(model, operation);
  if (damages) return true;
  model.isMirrorCurrent = operation.kind === "syncMirror";
  model.markMoment(operation.id);
  return true;
}
