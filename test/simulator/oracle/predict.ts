import { isCommit } from "../history/model.ts";
import { asAsked, isBeyondItsPast, judgeTrueRpo, refusals, withLostEnd } from "./asked.ts";
import { allowForRepeatedTime, judgeRpo } from "./clock.ts";
import { distinct, excused, failure, isRecovered, withFaults } from "./outcomes.ts";
import { alongProduction, wasCarriedOn } from "./production.ts";
import { awaitsWal, historyCode, replayAlong } from "./replay.ts";
import { descendsFrom, doubtsAbout } from "./undecidable.ts";

/** The model cannot judge this target, so it is not drilled. */
export const UNKNOWN = { code: "unknown" };

/** Every outcome that a drill may report for a target. There is one, unless the repository cannot tell. */
export function predict(archive, target, { rpo, timeline, asksProduction }) {
  if (asksProduction) return predictAsked(archive, target, { rpo, timeline });
  let outcomes = timeline
    ? recoverPinned(archive, archive.model.timelines[timeline - 1], target)
    : recover(archive, target);
  outcomes = requireLiveArchive(archive, outcomes);
  outcomes = [...outcomes, ...damageElsewhere(archive, target, rpo)];
  if (target.moment) outcomes = allowForRepeatedTime(archive, target.moment, outcomes);
  return distinct(rpo === "off" ? outcomes : judgeRpo(archive, outcomes, timeline));
}

/** The same with `production:` in the drill file. */
function predictAsked(whole, target, { rpo, timeline }) {
  const refused = refusals(whole, target, timeline);
  if (refused.length > 0) return distinct([...refused, ...damageElsewhere(whole, target, rpo)]);
  const archive = asAsked(whole);
  const recovered = requireLiveArchive(archive, recover(isBeyondItsPast(whole, target) ? whole : archive, target));
  let outcomes = withLostEnd(archive, [...recovered, ...damageElsewhere(archive, target, rpo)]);
  if (target.moment) outcomes = allowForRepeatedTime(archive, target.moment, outcomes);
  return distinct(rpo === "off" ? outcomes : judgeTrueRpo(archive, outcomes));
}

/** `latest`, with `timeline:` in the drill file. */
function recoverPinned(archive, pinned, target) {
  const hasBackup = archive.model.keptBackups().some((backup) => pinned.records.includes(backup));
  // Naming a timeline that cannot be recovered is a mistake in the file.
  if (!hasBackup || !archive.hasDataOf(pinned)) return [UNKNOWN];
  const outcomes = replayAlong(archive, pinned, target);
  return wasCarriedOn(archive, pinned) ? withFaults(outcomes, ["timeline-conflict"]) : outcomes;
}

function recover(archive, target) {
  const { model } = archive;
  const backups = model.keptBackups();
  const current = model.production.cluster;
  const cluster = target.moment?.timeline.cluster ?? current;
  const backedUp = backups.some(({ timeline }) => timeline.cluster === current);
  if (backups.length === 0 || (model.tool === "pgbackrest" && !backedUp)) return [failure("no-backup")];
  if (cluster === current && model.upgraded) {
    const outcomes = beforeNewClustersBackup(archive, target);
    if (outcomes) return outcomes;
  }
  return target.moment ? recoverToTime(archive, target) : recoverOnProduction(archive, target);
}

function beforeNewClustersBackup(archive, target) {
  const { production } = archive.model;
  const tick = target.moment?.tick ?? Infinity;
  const backups = archive.model.keptBackups().filter((it) => it.timeline === production && it.tick <= tick);
  if (backups.some((backup) => !awaitsWal(archive, backup))) return undefined;
  const first = archive.model.keptBackups().at(-1);
  const onOldCluster = () =>
    alongProduction(archive, production.replaces, Infinity, (old) => replayAlong(archive, old, target));
  if (backups.length === 0 && archive.segmentsOf(production).length === 0) return onOldCluster();
  const unfinished =
    backups.length > 0 ? excused(replayAlong(archive, production, target), "the only backup is unfinished") : [];
  const overwritten = archive.isOverwritten(first.timeline, first.firstSegment)
    ? [failure("wal-corrupt", "another cluster's file has a needed name")]
    : [];
  const damaged = first.damage ? [failure("backup-damaged", "the old cluster's backup is damaged as well")] : [];
  if (target.kind === "latest") {
    const faults = onOldCluster().filter((outcome) => !isRecovered(outcome));
    const ofOld = excused(faults, "the old cluster cannot be recovered either");
    return [failure("archive-unusable"), ...overwritten, ...damaged, ...ofOld, ...unfinished];
  }
  const because = "the new cluster has no backup before the target";
  const codes = ["archive-unusable", "target-before-backup", "target-not-reached"];
  const others = target.moment
    ? [...replayAlong(archive, production, target), ...onOldCluster().filter((it) => !isRecovered(it))]
    : onOldCluster();
  return [...codes.map((code) => failure(code, because)), ...unfinished, ...excused(others, because)];
}

function recoverToTime(archive, target) {
  const { tick, timeline } = target.moment;
  return alongProduction(archive, timeline, tick, (then) => toTimeAlong(archive, then, target));
}

function toTimeAlong(archive, then, target) {
  const { tick } = target.moment;
  const today = archive.model.lastProductionOf(then.cluster);
  const outcomes = replayAlong(archive, then, target);
  const next = then.records.find((record) => record.tick > tick);
  if (today !== then && today.records.includes(next)) return eitherTimeline(archive, today, then, target);
  if (outcomes.some(isRecovered)) return outcomes;
  const lostItsStart = (it) => it.parent && it.createdAt >= then.createdAt && !archive.fileOf(it, it.firstSegment);
  if (archive.model.timelines.some((it) => lostItsStart(it) && (it === then || archive.segmentsOf(it).length > 0)))
    outcomes.push(failure("wal-gap", "the segment in which a timeline began is gone"));

  const commits = then.records.filter((record) => isCommit(record) && record.tick <= tick);
  const heirs = archive.model.timelines.filter(
    (it) => it.createdAt > tick && descendsFrom(it, then) && commits.every((commit) => it.records.includes(commit)),
  );
  const onHeirs = heirs.flatMap((heir) => replayAlong(archive, heir, target));
  return [...outcomes, ...excused(onHeirs, "a promotion followed, and it lost nothing")];
}

/** The segment in which a timeline forks exists under both timelines' names. */
function eitherTimeline(archive, younger, older, target) {
  const outcomes = replayAlong(archive, younger, target);
  if (outcomes.some(isRecovered)) return outcomes;
  return [...outcomes, ...excused(replayAlong(archive, older, target), "the older timeline has the target too")];
}

/** An xid or a name that production's own segment has lost may survive in a branch's copy of that segment. */
function onCopies(archive, production, target) {
  const { kind, record } = target;
  const file = record && archive.fileOf(production, record.segment);
  if (!record || kind === "lsn" || (file && !file.damage)) return [];
  return archive.model.timelines
    .filter((timeline) => timeline.records.includes(record))
    .flatMap((timeline) => excused(replayAlong(archive, timeline, target), "a branch has a copy of the lost segment"));
}

function recoverOnProduction(archive, target) {
  const { model } = archive;
  const { kind, record } = target;
  const newest = model.keptBackups().at(-1);
  const home = (record ?? newest).timeline;
  const because = "the target is not on a timeline known to be production's";
  const outcomes = alongProduction(archive, model.production, Infinity, (production) => {
    if (kind === "latest") return replayAlong(archive, production, target);
    if (production.records.includes(record ?? newest))
      return [...eitherTimeline(archive, production, home, target), ...onCopies(archive, production, target)];
    // An xid or a position also names a point on that timeline, of which the model knows nothing.
    if (record && kind !== "name") return [UNKNOWN];
    const onProduction = record ? [failure("target-not-reached")] : replayAlong(archive, production, target);
    if (archive.isAsked && (!record || !descendsFrom(production, home))) return onProduction;
    return [...onProduction, ...excused(replayAlong(archive, home, target), because)];
  });
  // These targets name their own point, whichever timeline is production.
  const isInDoubt = kind !== "latest" && doubtsAbout(archive, model.production).length > 0;
  if (!isInDoubt) return outcomes;
  const ours = record ?? model.keptBackups().findLast((backup) => model.production.records.includes(backup));
  const onEither = [home, ours?.timeline ?? home].flatMap((timeline) => replayAlong(archive, timeline, target));
  return [...outcomes, ...excused(onEither, because)];
}

/** The archive must reach the segment before the newest backup's first. */
function requireLiveArchive(archive, outcomes) {
  const newest = archive.model.keptBackups().at(-1);
  if (!newest || archive.lastSegment(newest.timeline) >= newest.firstSegment - 1) return outcomes;
  const { production } = archive.model;
  const isProductions = production.records.includes(newest) && doubtsAbout(archive, production).length === 0;
  if (isProductions && !awaitsWal(archive, newest)) return withFaults(outcomes, ["wal-gap"]);
  return [...outcomes, failure("wal-gap", "the archive stops short of a backup that is unfinished or abandoned")];
}

/** Damage that replay does not meet, in a file that a drill may have to read to choose a backup or a timeline. */
function damageElsewhere(archive, { kind, moment, record }, rpo) {
  const { model } = archive;
  const tick = (moment ?? record)?.tick ?? Infinity;
  const firstFork = Math.min(...model.timelines.slice(1).map(({ firstSegment = 0 }) => firstSegment));
  const outcomes = model.timelines
    .filter(({ historyDamage }) => historyDamage)
    .map((timeline) => failure(historyCode(timeline), "a damaged history file hides where a timeline forked"));
  for (const file of archive.files.filter(({ damage }) => damage)) {
    if (file.segment >= firstFork)
      outcomes.push(failure("wal-corrupt", "a damaged segment may hide commits that decide the timeline"));
    if (kind === "name" && file.damage.tick > tick)
      outcomes.push(failure("wal-corrupt", "a damaged segment may hide a later use of the name"));
    if (record && !archive.holds(record.timeline, record))
      outcomes.push(failure("wal-corrupt", "a record that is nowhere else may be in a damaged segment"));
    if (kind === "latest" || file.segment !== archive.lastSegment(model.production) || rpo === "off") continue;
    for (const code of ["wal-corrupt", "objective-unjudged"])
      outcomes.push(failure(code, "the RPO is read from a damaged segment"));
  }
  if (record && kind !== "lsn" && !archive.hasCopyOf(record) && archive.hasHole(model.production))
    outcomes.push(failure("wal-gap", "a record that is nowhere else may be in a missing segment"));
  const isUnowned = ({ format, timeline, firstSegment }) => {
    const file = archive.fileOf(timeline, firstSegment);
    return format !== "plain" && timeline.cluster > 1 && (!file || file.damage);
  };
  if (model.tool === "basebackup" && model.keptBackups().some(isUnowned))
    outcomes.push(failure("source-unavailable", "two clusters existed, and the WAL does not show whose a tar is"));
  if (model.keptBackups().every(({ damage }) => damage) && doubtsAbout(archive, model.production).length > 0)
    outcomes.push(failure("backup-damaged", "several faults"));
  const unreadable = model.keptBackups().filter((it) => it.damage && it.damage !== "flip" && it.format !== "plain");
  if (model.tool === "basebackup" && unreadable.some((it) => it.tick > tick || !model.production.records.includes(it)))
    outcomes.push(failure("backup-damaged", "a broken tar may not say when its backup ended"));
  return outcomes;
}
