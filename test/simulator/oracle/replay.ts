import { contentsAt, describeContents, isCommit } from "../history/model.ts";
import { excused, failure, withFaults } from "./outcomes.ts";

const range = (first, last) => Array.from({ length: Math.max(0, last - first + 1) }, (_, at) => first + at);

/** A backup without its own WAL, whose last segment the archiver has yet to deliver. */
export function awaitsWal(archive, backup) {
  return !backup.ownWal && archive.lastSegment(backup.timeline) < backup.segment;
}

/**
 * Where replay along a timeline stops: the data is as of `tick`, `proof` is the record that shows the target was
 * reached, and a drill may read on as far as `lookahead`, a segment. Without `proof`, the archive ends too early.
 */
function stopOf(archive, timeline, backup, { kind, moment, record }) {
  const end = archive.lastSegment(timeline);
  const ownWal = (it) => backup.ownWal && it.tick <= backup.tick;
  const reachable = timeline.records.filter((it) => archive.holds(timeline, it) || it.segment < end || ownWal(it));
  if (kind === "immediate") return { tick: backup.tick, proof: backup };
  if (kind === "latest") {
    const { tick } = reachable.at(-1) ?? backup;
    return { tick, proof: { tick: Infinity, segment: Math.max(end, backup.segment) } };
  }
  if (kind === "time") {
    // The only time that a backup writes is its first checkpoint's, which precedes any commit made during it.
    const isDatedLater = ({ kind, busy, id, tick }) =>
      tick > moment.tick && !(kind === "backup" && busy && archive.model.moments.get(id + 1) === moment);
    const later = reachable.filter(isDatedLater);
    // CREATE DATABASE writes a checkpoint before its commit, and that has a time too.
    const proof = later[0]?.creates ? { ...later[0], tick: later[0].tick - 0.5 } : later[0];
    return { tick: moment.tick, proof, lookahead: later.find(isCommit)?.segment ?? end };
  }
  const tick = kind === "before-xid" ? record.tick - 1 : record.tick;
  return { tick, proof: reachable.includes(record) ? record : undefined };
}

/** What is wrong with one segment, for a replay that goes as far as `proof`. */
function faultsIn(archive, timeline, backup, segment, proof) {
  const file = archive.fileOf(timeline, segment);
  // A standby's backup ends in mid-segment, so its copy of that segment serves nothing later.
  const cutShort = backup.endsOnStandby && proof.tick > backup.tick && archive.lastSegment(timeline) > segment;
  const inBackup = backup.ownWal && segment >= backup.firstSegment && segment <= backup.segment && !cutShort;
  if (file?.damage) {
    const harmless = inBackup || (segment === proof.segment && file.damage.tick > proof.tick);
    return harmless
      ? { may: [failure("wal-corrupt", "damage in a needed segment, but in no needed record")] }
      : { must: "wal-corrupt" };
  }
  if (file && !(file.partial && segment < proof.segment)) return {};
  if (!archive.isOverwritten(timeline, segment)) return inBackup ? {} : { must: "wal-gap" };
  const may = [failure("wal-corrupt", "another cluster's file has a needed name")];
  return inBackup ? { may } : { may, must: "wal-gap" };
}

export function replayFrom(archive, timeline, backup, target) {
  const { tick, proof, lookahead = 0 } = stopOf(archive, timeline, backup, target);
  const end = archive.lastSegment(timeline);
  const reach = proof ?? { tick: Infinity, segment: Math.max(end, backup.segment) };
  const faultsOver = (first, last, upTo) =>
    range(first, last).map((at) => faultsIn(archive, timeline, backup, at, upTo));
  const needed = faultsOver(backup.firstSegment, Math.max(reach.segment, backup.segment), reach);
  const beyond = faultsOver(reach.segment + 1, lookahead, { tick: Infinity, segment: lookahead });
  const oldest = archive.model.keptBackups().find((it) => timeline.records.includes(it));
  const searched = !proof && target.record && target.kind !== "lsn" ? faultsOver(oldest.firstSegment, end, reach) : [];

  const faults = needed.flatMap(({ must }) => must ?? []);
  if (backup.damage) faults.push("backup-damaged");
  if (timeline.historyDamage && backup.timeline !== timeline) faults.push(historyCode(timeline));
  if (!proof) faults.push("target-not-reached");
  if (proof && target.moment?.tornByDrop) faults.push("target-ambiguous");
  const outcomes = [
    { code: "passed", contents: describeContents(contentsAt(timeline, tick)), backup: backup.label },
    ...needed.flatMap(({ may }) => may ?? []),
    ...searched.flatMap(({ must }) => (must ? failure(must, "what was not found may lie in a lost segment") : [])),
    ...beyond.flatMap(({ must }) => (must ? failure(must, "a fault between the target and the next commit") : [])),
  ];
  return withFaults(outcomes, faults);
}

export const historyCode = ({ historyDamage }) => (historyDamage === "delete" ? "wal-gap" : "wal-corrupt");

function withoutBackup({ kind }) {
  if (kind === "time" || kind === "lsn") return [failure("target-before-backup")];
  if (kind === "latest" || kind === "immediate")
    return ["no-backup", "target-before-backup", "wal-gap"].map((code) =>
      failure(code, "no backup is left that production descends from"),
    );
  return [
    failure("target-before-backup"),
    failure("target-not-reached", "WAL before every backup need not be searched"),
  ];
}

/** What recovering along one timeline gives, from the newest backup that ended before the target. */
export function replayAlong(archive, timeline, target) {
  const tick = (target.moment ?? target.record)?.tick ?? Infinity;
  const backups = archive.model.keptBackups().filter((backup) => timeline.records.includes(backup));

  const fromNewestOf = (candidates) => {
    const [backup, older] = [candidates.at(-1), candidates.slice(0, -1)];
    if (!backup) return withoutBackup(target);
    const outcomes = replayFrom(archive, timeline, backup, target);
    if (awaitsWal(archive, backup) && backups[0] !== backup) {
      const leftOut = backup.clock === 0 && !backup.damage;
      return [
        ...fromNewestOf(older),
        ...(leftOut ? [] : excused(outcomes, "the age of an unfinished backup is unclear")),
      ];
    }
    if (target.moment && backup.endsOnStandby && !commitBetween(timeline, backup.tick, tick))
      return [...outcomes, ...excused(fromNewestOf(older), STANDBY_END)];
    if (backup.endsOnStandby && backup.format === "one-tar" && backup.clock < 0 && older.length > 0 && tick < Infinity)
      return [...outcomes, ...excused(fromNewestOf(older), "only the store's clock dates the end of a standby's tar")];
    if (target.moment && older.some(({ clock }) => clock > backup.clock))
      return [...outcomes, ...excused(fromNewestOf(older), "by its date, the newest backup is not the newest")];
    return outcomes;
  };

  const outcomes = fromNewestOf(backups.filter((backup) => backup.tick <= tick));
  const next = backups.find((backup) => backup.tick > tick);
  if (target.moment && next?.endsOnStandby && !commitBetween(timeline, tick, next.tick))
    outcomes.push(...excused(replayFrom(archive, timeline, next, target), STANDBY_END));
  return outcomes;
}

const STANDBY_END = "a standby's backup has no end time, only the commits around it";

function commitBetween(timeline, after, until) {
  return timeline.records.some((record) => isCommit(record) && record.tick > after && record.tick <= until);
}
