import { isCommit } from "../history/model.ts";
import { lastClockAlong, verdictAt } from "./clock.ts";
import { excused, failure, isRecovered } from "./outcomes.ts";
import { descendsFrom } from "./undecidable.ts";

/** The archive as a drill sees it that has asked production: no timeline is in doubt, and only its own past counts. */
export function asAsked(archive) {
  const { model } = archive;
  const isOwn = ({ timeline }) =>
    timeline.cluster !== model.production.cluster || descendsFrom(model.production, timeline);
  const keptBackups = () => model.keptBackups().filter(isOwn);
  return Object.assign(Object.create(archive), {
    isAsked: true,
    model: Object.assign(Object.create(model), { keptBackups }),
  });
}

/**
 * Whether a moment or a record lies where production's own past is silent, while a timeline that it does not descend
 * from had begun. Production's answer says nothing of then, so the repository alone must do.
 */
export function isBeyondItsPast({ model }, { moment, record }) {
  const { production, timelines } = model;
  const { timeline, tick } = moment ?? record ?? {};
  if (timeline?.cluster !== production.cluster) return false;
  const isOwn = (it) => descendsFrom(production, it);
  if (!isOwn(timeline)) return timeline.createdAt < production.createdAt;
  return timelines.some((other) => {
    const resumed = timelines.find((it) => isOwn(it) && it.createdAt > other.createdAt);
    if (other.cluster !== production.cluster || isOwn(other) || !resumed) return false;
    const isSilent = !production.records.some((it) => it.tick > other.createdAt && it.tick < resumed.createdAt);
    return isSilent && other.createdAt <= tick && tick < resumed.createdAt;
  });
}

/** What must fail the drill whatever its target, because the repository is not production's. */
export function refusals(archive, target, pinned) {
  const { model } = archive;
  const { production } = model;
  const backups = model.keptBackups();
  const codes = [];
  if (backups.length === 0 || (model.tool === "pgbackrest" && backups.at(-1).timeline.cluster !== production.cluster))
    return [failure("no-backup")];
  if (!backups.some(({ timeline }) => descendsFrom(production, timeline))) codes.push("not-production");
  if (production.parent && !archive.hasTraceOf(production)) codes.push("wal-gap");
  if (target.kind === "latest" && pinned && pinned !== production.number) codes.push("timeline-conflict");
  const ofDamage = codes.length > 0 && backups.some(({ damage }) => damage) ? ["backup-damaged"] : [];
  return [...codes, ...ofDamage].map((code) => failure(code));
}

/** Segments that production archived and that are gone from the archive's end may pass for late only while they are new. */
export function withLostEnd(archive, outcomes) {
  const { production, clock } = archive.model;
  const end = archive.lastSegment(production);
  if (end >= archive.model.archivedThrough) return outcomes;
  const lastHeld = production.records.findLastIndex(({ segment }) => segment <= end);
  const isNew = production.records.slice(Math.max(lastHeld, 0)).every((record) => record.clock >= clock);
  return isNew ? outcomes : [...outcomes, failure("wal-gap", "the archive's end has been missing for an hour or more")];
}

/** The least and the most of production's commits that a recovery to the archive's end goes without. */
export function commitsBehind(archive) {
  const { production } = archive.model;
  const backups = archive.model.keptBackups().filter((it) => production.records.includes(it));
  const since = (backup) => production.records.filter(({ tick }) => tick > (backup?.tick ?? 0));
  const isLost = (record) => isCommit(record) && !archive.hasCopyOf(record);
  const [oldest] = backups;
  const firstLost = since(oldest).findIndex((record) => !archive.hasCopyOf(record));
  const isBroken = archive.hasHole(production) || archive.files.some(({ damage }) => damage);
  const atMost = isBroken ? production.records : firstLost < 0 ? [] : since(oldest).slice(firstLost);
  return { least: since(backups.at(-1)).filter(isLost).length, most: atMost.filter(isCommit).length };
}

/** Nothing is lost if production has committed nothing since the archive's end. Otherwise its own clock judges. */
export function judgeTrueRpo(archive, outcomes) {
  const { production, clock } = archive.model;
  const { least, most } = commitsBehind(archive);
  const byAge = verdictAt(lastClockAlong(archive, production) - clock);
  const judged = (outcome, code) => (code === "objective-unjudged" ? failure(code) : { ...outcome, code });
  return outcomes.flatMap((outcome) => {
    if (!isRecovered(outcome)) return outcome;
    if (least > 0) return judged(outcome, byAge);
    return [outcome, ...(most > 0 ? excused([judged(outcome, byAge)], "only a backup holds the last commits") : [])];
  });
}
