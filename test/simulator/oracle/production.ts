import { isCommit } from "../history/model.ts";

/** Which of two timelines was production, by docs/recovery.md's table; undefined if they conflict. */
function winnerOf(archive, older, younger) {
  const [olderLast, youngerLast] = [older, younger].map((it) => archive.ownCommits(it).at(-1)?.tick ?? 0);
  if (olderLast < younger.createdAt)
    return !youngerLast && isBackedUpPast(archive, older, younger) ? undefined : younger;
  if (!youngerLast) return older;
  const newest = olderLast > youngerLast ? older : younger;
  const backedUp = archive.model.keptBackups().some((it) => it.timeline === newest && it.tick > younger.createdAt);
  return backedUp ? newest : undefined;
}

/** The older was backed up after the younger's creation, and has commits that the younger lacks. */
function isBackedUpPast(archive, older, younger) {
  const backedUp = (timeline) =>
    archive.model.keptBackups().some((it) => it.timeline === timeline && it.tick > younger.createdAt);
  const lastCommit = archive.ownCommits(older).at(-1);
  return backedUp(older) && !backedUp(younger) && Boolean(lastCommit) && !younger.records.includes(lastCommit);
}

function beats(archive, one, other) {
  return one === (one.createdAt < other.createdAt ? winnerOf(archive, one, other) : winnerOf(archive, other, one));
}

function winnerAmong(archive, timelines) {
  return timelines.find((one) => timelines.every((other) => other === one || beats(archive, one, other)));
}

export function descendsFrom(timeline, ancestor) {
  return timeline === ancestor || Boolean(timeline?.parent && descendsFrom(timeline.parent, ancestor));
}

/**
 * The timeline that the repository shows to have been production at a tick, or none if they conflict. That need not be
 * the true one: a test restore after production's last commit looks exactly like a real recovery.
 */
export function productionAt(archive, cluster, tick = Infinity) {
  const all = archive.model.timelines.filter((timeline) => timeline.cluster === cluster);
  const withWal = all.filter((timeline) => !timeline.parent || archive.segmentsOf(timeline).length > 0);
  const leader = winnerAmong(archive, withWal);
  const inDoubt =
    leader &&
    unexplainedTimelines(archive, leader).some((it) => it.createdAt <= tick && isBackedUpPast(archive, leader, it));
  if (inDoubt) return undefined;
  const existing = withWal.filter(({ createdAt, parent }) => !parent || createdAt <= tick);
  // Hindsight settles a conflict for the side that today's production went on from after the two had parted.
  const heir = existing.findLast((timeline) => descendsFrom(leader, timeline));
  const shared = (timeline) => timeline.records.filter((record) => heir.records.includes(record)).length;
  const yields = (rival) =>
    rival === heir || beats(archive, heir, rival) || (!beats(archive, rival, heir) && shared(leader) > shared(rival));
  return winnerAmong(archive, existing) ?? (heir && existing.every(yields) ? heir : undefined);
}

/** Timelines with only a history file, which may have replaced `production` without archiving anything since. */
export function unexplainedTimelines(archive, production) {
  const commits = production.records.filter((record) => isCommit(record) && archive.holds(production, record));
  const newest = archive.model.keptBackups().findLast((backup) => production.records.includes(backup));
  const backedUp = production.records.filter((record) => isCommit(record) && record.tick < newest?.tick);
  return archive.model.timelines.filter(
    (timeline) =>
      timeline.cluster === production.cluster &&
      timeline.createdAt > production.createdAt &&
      archive.historyOf(timeline) &&
      archive.segmentsOf(timeline).length === 0 &&
      commits.every(({ tick }) => tick < timeline.createdAt) &&
      (commits.length > 0 ? commits : backedUp).some((commit) => !timeline.records.includes(commit)),
  );
}
