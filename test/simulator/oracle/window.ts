import { isCommit } from "../history/model.ts";
import { isRecovered } from "./outcomes.ts";
import { awaitsWal, replayFrom } from "./replay.ts";
import { doubtsAbout } from "./undecidable.ts";

const commitsUntil = ({ records }, tick) => records.filter((it) => isCommit(it) && it.tick <= tick);

/** For each backup, and each timeline that has exactly the moment's commits: what a recovery to `target` gives. */
function recoveries(archive, { timeline: then, tick }, target, timelines = archive.model.timelines) {
  const commits = commitsUntil(then, tick);
  const hasThem = (timeline) =>
    timeline.cluster === then.cluster &&
    commitsUntil(timeline, tick).length === commits.length &&
    commits.every((it) => timeline.records.includes(it));
  return timelines.filter(hasThem).flatMap((timeline) =>
    archive.model
      .keptBackups()
      .filter((backup) => timeline.records.includes(backup) && backup.tick <= tick)
      .map((backup) => ({ backup, outcomes: replayFrom(archive, timeline, backup, target(backup)) })),
  );
}

/** Whether some backup and WAL give the moment's data, and show that no commit before it is missing. */
function mayBeRecovered(archive, moment) {
  const { timeline, tick } = moment;
  const passes = ({ outcomes }) => outcomes.some(isRecovered);
  if (recoveries(archive, moment, () => ({ kind: "time", moment: { tick } })).some(passes)) return true;
  if (timeline.records.some((it) => isCommit(it) && it.tick > tick)) return false;
  // A shutdown's records, which the model does not have, can show that too.
  const record = commitsUntil(timeline, tick).at(-1);
  const toLastCommit = (backup) => (record?.tick > backup.tick ? { kind: "xid", record } : { kind: "immediate" });
  return recoveries(archive, moment, toLastCommit).some(passes);
}

/** Whether stock PostgreSQL recovers it along its own timeline, with no fault in any file that it reads. */
function mustBeRecovered(archive, moment) {
  const { timeline, tick } = moment;
  const next = timeline.records.find((it) => isCommit(it) && it.tick > tick);
  if (!next || !archive.holds(timeline, next) || moment.tornByDrop || timeline.historyDamage) return false;
  // A standby's backup has no end time, so only a commit after it shows that it was over.
  const isOver = (backup) =>
    !awaitsWal(archive, backup) && (!backup.endsOnStandby || commitsUntil(timeline, tick).at(-1).tick > backup.tick);
  return recoveries(archive, moment, () => ({ kind: "time", moment }), [timeline]).some(
    ({ backup, outcomes }) => isOver(backup) && outcomes.every(isRecovered),
  );
}

/** Whether the repository settles which timeline was production, now and at that moment. */
function isSettled(archive, { timeline, tick }) {
  const today = archive.model.lastProductionOf(timeline.cluster);
  const hasData = (it) => !it.parent || archive.hasDataOf(it);
  return (
    hasData(today) &&
    hasData(timeline) &&
    doubtsAbout(archive, today).length + doubtsAbout(archive, timeline, tick).length === 0
  );
}

const isBackedUpFirst = ({ records }) => records[0]?.kind === "backup";

/** A new cluster that is backed up before it takes a commit has only the old one's data until then. */
function precedesFirstWrite({ timeline, tick }) {
  return Boolean(timeline.replaces) && isBackedUpFirst(timeline) && tick < timeline.records[0].tick;
}

/** The moments that a time can name, each with what the repository really holds of it. */
export function truthOfMoments(archive) {
  const { model } = archive;
  if (model.clockWentBack) return [];
  return [...model.moments]
    .filter(([, moment]) => moment.clock <= 0 && isSettled(archive, moment))
    .map(([id, moment]) => ({
      id,
      moment,
      may: mayBeRecovered(archive, moment),
      must: mustBeRecovered(archive, moment),
      wentOn:
        !precedesFirstWrite(moment) && archive.archivedCommits(moment.timeline).some(({ tick }) => tick > moment.tick),
    }));
}

/** Whether no file was damaged, lost by the archiver or overwritten by another cluster's. */
export function isIntact(archive) {
  const { model } = archive;
  const isTouched = ({ damage }) => damage;
  return (
    ![...archive.files, ...model.backups].some(isTouched) &&
    !archive.hasLostFile &&
    !model.timelines.some(({ historyDamage }) => historyDamage) &&
    !model.steps.some(({ losesBacklog, by }) => losesBacklog || (by === "initdb" && model.tool !== "pgbackrest"))
  );
}

/** In an intact repository: the first moment from which every later one is recoverable, or is past its timeline's end. */
export function reachOf(archive, truths) {
  const { model } = archive;
  const all = [...model.moments.values()];
  const hasStopped = model
    .keptBackups()
    .some((it) => archive.lastSegment(model.production) < it.firstSegment - 1 && it.timeline === model.production);
  if (!isIntact(archive) || hasStopped || truths.length < all.length) return undefined;
  const isCutOff = ({ timeline }) =>
    timeline.cluster !== model.production.cluster && !isBackedUpFirst(model.production);
  const isGap = ({ must, wentOn, moment }) => (!must && wentOn) || isCutOff(moment);
  return truths.slice(truths.findLastIndex(isGap) + 1).find(({ must }) => must);
}
