import { isCommit } from "../history/model.ts";

/** The archive's listing, and which of the model's records each file holds. No file is ever parsed. */
export class Archive {
  constructor(
    readonly model,
    listing,
  ) {
    this.files = listing
      .filter(({ name }) => !name.endsWith(".backup"))
      .map((file) => ({
        ...file,
        timelineNumber: Number.parseInt(file.name.slice(0, 8), 16),
        segment: file.name.endsWith(".history") ? undefined : Number.parseInt(file.name.slice(16, 24), 16),
        partial: file.name.endsWith(".partial"),
      }));
  }

  remove(file) {
    this.hasLostFile = true;
    this.files = this.files.filter((other) => other !== file);
  }

  filesOf({ cluster, number }) {
    return this.files.filter((file) => file.cluster === cluster && file.timelineNumber === number);
  }

  segmentsOf(timeline) {
    return this.filesOf(timeline).filter(({ segment }) => segment !== undefined);
  }

  historyOf(timeline) {
    return this.filesOf(timeline).find(({ segment }) => segment === undefined);
  }

  /** The file that a recovery along `timeline` reads for a segment. */
  fileOf(timeline, segment) {
    const copies = this.segmentsOf(writerOf(timeline, segment)).filter((file) => file.segment === segment);
    return copies.find(({ partial }) => !partial) ?? copies[0];
  }

  /** Whether another cluster's file has the name that a recovery along `timeline` would ask for. */
  isOverwritten(timeline, segment) {
    const { cluster, number } = writerOf(timeline, segment);
    const sameName = this.files.filter((file) => file.timelineNumber === number && file.segment === segment);
    return this.model.tool !== "pgbackrest" && sameName.some((file) => file.cluster !== cluster);
  }

  /** Zero if there is none. */
  lastSegment(timeline) {
    return Math.max(0, ...this.files.map(({ segment }) => segment ?? 0).filter((at) => this.fileOf(timeline, at)));
  }

  hasHole(timeline) {
    const present = new Set(this.files.map(({ segment }) => segment).filter((at) => at && this.fileOf(timeline, at)));
    return present.size <= Math.max(...present) - Math.min(...present);
  }

  holds(timeline, record) {
    const file = this.fileOf(timeline, record.segment);
    if (!file?.partial) return Boolean(file);
    // A promoted standby archives what it had of its primary's last segment.
    const writer = writerOf(timeline, record.segment);
    const standbys = this.model.timelines.filter((it) => it.parent === writer && it.firstSegment === record.segment);
    return standbys.some(({ wasStandby, records }) => wasStandby && records.includes(record));
  }

  /** The segment in which a timeline forks exists under both timelines' names. */
  hasCopyOf(record) {
    return this.model.timelines.some((it) => it.records.includes(record) && this.holds(it, record));
  }

  archivedCommits(timeline) {
    return timeline.records.filter((it) => isCommit(it) && this.hasCopyOf(it));
  }

  /** Whether a recovery has anything of this timeline's own to read. */
  hasDataOf(timeline) {
    return this.segmentsOf(timeline).length > 0 || this.model.keptBackups().some((it) => it.timeline === timeline);
  }

  hasTraceOf(timeline) {
    return this.hasDataOf(timeline) || Boolean(this.historyOf(timeline));
  }
}

function writerOf(timeline, segment) {
  return timeline.parent && segment < timeline.firstSegment ? writerOf(timeline.parent, segment) : timeline;
}
