/**
 * What happened, in order of `tick`. Operations change it with no server running, and leave `steps` for the player.
 * The player adds what only PostgreSQL can decide: xids, positions, timeline numbers and the repository's listing.
 */
export class Model {
  tick = 0;
  steps = [];
  timelines = [];
  backups = [];
  /** By operation id: the moment just after it. */
  moments = new Map();
  /** Every value that the servers' clock has had, in hours from the true time. */
  clocks = [];
  archiverDown = false;
  damaged = false;
  hasMirror = false;
  /** Nothing but damage has happened since the mirror was synced. */
  isMirrorCurrent = false;

  constructor({ tool, clock = 0 }) {
    this.tool = tool;
    this.clocks.push(clock);
    this.production = this.addTimeline({ cluster: 1, carried: { ids: [0], databases: [] }, records: [] });
    this.step("start", { timeline: this.production });
  }

  get clock() {
    return this.clocks.at(-1);
  }

  get upgraded() {
    return this.production.cluster > 1;
  }

  get clockWentBack() {
    return this.clocks.some((hours, at) => hours < this.clocks[at - 1]);
  }

  step(name, details = {}) {
    this.steps.push({ name, timeline: this.production, ...details });
  }

  /** `records` begins with those that the timeline inherited. `carried` is what its cluster began with. */
  addTimeline(fields) {
    const timeline = { ...fields, createdAt: ++this.tick, hasArchived: false };
    this.timelines.push(timeline);
    return timeline;
  }

  /** Writes something that carries a time to the WAL: a commit, a checkpoint, a restore point or a backup. */
  write(kind, fields = {}, timeline = this.production) {
    const record = { kind, ...fields, timeline, tick: ++this.tick, clock: this.clock };
    timeline.records.push(record);
    this.step(kind, { record, timeline });
    return record;
  }

  commit(id, timeline = this.production) {
    this.write("commit", { id }, timeline);
  }

  /** Starts a transaction that stays open until `finish`. */
  begin(record) {
    this.step("begin", { record });
  }

  finish(record) {
    Object.assign(record, { kind: "commit", timeline: this.production, tick: ++this.tick, clock: this.clock });
    this.production.records.push(record);
    this.step("finish", { record });
  }

  markMoment(id, fields = {}) {
    const moment = { ...fields, tick: this.tick, clock: this.clock, timeline: this.production };
    this.moments.set(id, moment);
    this.step("moment", { moment });
  }

  switchSegment(timeline = this.production) {
    this.step("switchSegment", { timeline });
    if (timeline !== this.production || !this.archiverDown) this.noteArchived(timeline);
  }

  /** Only guides what may be drawn next. The oracle goes by the listing, because segments also fill by themselves. */
  noteArchived(timeline) {
    timeline.hasArchived = true;
    for (const record of timeline.records) record.surelyArchived = true;
  }

  /**
   * Promotes a standby of production or, with `upTo`, a recovery to that commit. The standby misses whatever `lag` does.
   */
  fork({ upTo = undefined, alongNewest = false, stopsProduction, lag = undefined }) {
    const source = this.production;
    const records = source.records.slice(0, upTo ? source.records.indexOf(upTo) + 1 : undefined);
    if (lag) {
      this.step("detachStandby");
      lag();
    }
    const parent = upTo?.timeline ?? source;
    const timeline = this.addTimeline({ cluster: source.cluster, carried: source.carried, parent, records });
    timeline.wasStandby = !upTo;
    this.step("fork", { timeline, source, upTo, along: alongNewest ? source : parent, stopsProduction });
    this.write("checkpoint", {}, timeline);
    if (stopsProduction) this.moveProduction(timeline);
    return timeline;
  }

  moveProduction(timeline) {
    this.production = timeline;
    this.archiverDown = false;
  }

  lastProductionOf(cluster) {
    return cluster === this.production.cluster ? this.production : this.production.replaces;
  }

  findCommit(id, timelines = [this.production]) {
    return timelines.flatMap(({ records }) => records).find((record) => isCommit(record) && record.id === id);
  }

  keptBackups() {
    return this.backups.filter((backup) => !backup.removed);
  }

  hasBackupBefore(record) {
    return this.production.records.some(
      ({ kind, removed, tick }) => kind === "backup" && !removed && tick < record.tick,
    );
  }
}

export const isCommit = (record) => record.kind === "commit";

/** What a timeline's server held at a tick, in the words of `CONTENTS_QUERY`. */
export function contentsAt(timeline, tick = Infinity) {
  const commits = timeline.records.filter((record) => isCommit(record) && record.tick <= tick);
  const ids = commits.filter(({ creates, drops }) => !creates && !drops).map(({ id }) => id);
  const databases = [...timeline.carried.databases, ...commits.flatMap(({ creates }) => creates ?? [])];
  return {
    ids: [...timeline.carried.ids, ...ids].sort((a, b) => a - b),
    databases: databases.filter((name) => !commits.some(({ drops }) => drops === name)).sort(),
  };
}

export function describeContents({ ids, databases }) {
  return ["commits", ...ids, ...databases].join(" ");
}

/** A database whose DROP has begun has a connection limit of -2, and accepts no connection. */
export const CONTENTS_QUERY = `select concat_ws(' ', 'commits', string_agg(id::text, ' ' order by id),
  (select string_agg(datname, ' ' order by datname) from pg_database where datname like 'db%' and datconnlimit <> -2))
  from ledger`;
