import { isCommit } from "../history/model.ts";

/**
 * The histories that no repository could settle. Each has a twin in which another timeline is production, and which
 * leaves the same files. Everywhere else, and wherever production's answer reaches, a drill must follow the model's own.
 */
export const UNDECIDABLE = {
  quiet: "production has been quiet since a test restore, as it would be after a real recovery",
  unproven: "a real recovery has archived no commit, like a test restore",
  split: "two servers took commits, and no backup of the one that went on shows it",
  storeClock: "only the store's clock dates a timeline, and the servers' clock differs from it",
  future: "a date in the future must be set against one that is not",
  // In these, the twin is a history that must pass. So a drill passes too, and on the twin's data.
  impostor: "only another server has archived commits since it parted from production",
  double: "a test restore holds exactly production's commits, as a failover would",
  traceless: "a recovery left nothing in the repository",
};

const PASSES_AS_TWIN = [UNDECIDABLE.impostor, UNDECIDABLE.double];
const lastTick = (records) => records.at(-1)?.tick ?? 0;
const firstRecordOf = (timeline) => timeline.records.find((it) => it.timeline === timeline);

export function descendsFrom(timeline, ancestor) {
  return timeline === ancestor || Boolean(timeline?.parent && descendsFrom(timeline.parent, ancestor));
}

/** `{ name, twin }` for each timeline that could be taken for `production` at a tick. `twin` is set if it would be. */
export function doubtsAbout(archive, production, tick = Infinity) {
  if (archive.isAsked && production.cluster === archive.model.production.cluster) return [];
  return archive.model.timelines
    .filter((it) => it !== production && it.cluster === production.cluster && it.createdAt <= tick)
    .filter((rival) => archive.hasTraceOf(rival))
    .flatMap((rival) =>
      doubtsBetween(archive, production, rival).map((name) => ({ name, twin: PASSES_AS_TWIN.includes(name) && rival })),
    );
}

function doubtsBetween(archive, production, rival) {
  const apart = (one, other) => one.records.filter((it) => !other.records.includes(it));
  const archived = (records) => records.filter((it) => isCommit(it) && archive.hasCopyOf(it));
  const [ours, theirs] = [archived(apart(production, rival)), archived(apart(rival, production))];
  const isRivalYounger = rival.createdAt > production.createdAt;
  const parted = Math.max(rival.createdAt, production.createdAt);
  const backups = archive.model.keptBackups().filter((it) => production.records.includes(it));
  const backupsSince = backups.filter(
    ({ tick }) => tick > rival.createdAt && !rival.records.some((it) => it.tick === tick),
  );

  if (theirs.length === 0 && !isRivalYounger) return [];
  if (theirs.length === 0 && ours.length === 0 && backupsSince.length === 0) return [UNDECIDABLE.double];
  const doubts = clockDoubts(archive, production, rival, [ours.at(-1), theirs.at(-1), ...backupsSince]);
  if (theirs.length === 0)
    return lastTick(ours) < parted && backupsSince.length === 0 ? [UNDECIDABLE.quiet, ...doubts] : doubts;
  if (lastTick(theirs) > parted && lastTick(ours) < parted) return [UNDECIDABLE.impostor];
  if (lastTick(theirs) > lastTick(ours)) return [lastTick(ours) < parted ? UNDECIDABLE.unproven : UNDECIDABLE.split];
  const isReplaced = ours.some(({ timeline }) => timeline.createdAt > Math.max(lastTick(theirs), rival.createdAt));
  return isReplaced || backupsSince.length > 0 ? doubts : [UNDECIDABLE.split];
}

/** `records` are those whose dates would settle it. */
function clockDoubts(archive, production, rival, records) {
  const forks = archive.model.timelines.filter(
    (it) => it.parent && descendsFrom(rival, it) !== descendsFrom(production, it),
  );
  const clocks = [...records, ...forks.map(firstRecordOf)].flatMap((record) => record?.clock ?? []);
  if (forks.some((it) => !archive.holds(it, firstRecordOf(it))) && clocks.some(Boolean))
    return [UNDECIDABLE.storeClock];
  return new Set(clocks.map((clock) => clock > 0)).size > 1 ? [UNDECIDABLE.future] : [];
}
