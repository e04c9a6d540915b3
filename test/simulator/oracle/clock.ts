import { failure, isRecovered } from "./outcomes.ts";
import { awaitsWal } from "./replay.ts";
import { doubtsAbout } from "./undecidable.ts";

const DEFAULT_RPO_HOURS = 72;

/** A step is an hour or more and a history lasts a minute, so the clock's offset orders times before the tick does. */
const readsLater = (one, other) => (one.clock === other.clock ? one.tick > other.tick : one.clock > other.clock);

/** A time that the clock showed twice, or may have. Passing is right only with the data of the moment that was meant. */
export function allowForRepeatedTime(archive, moment, outcomes) {
  const { production } = archive.model;
  const archived = production.records.filter((record) => archive.holds(production, record));
  if (production.records.every((record) => readsLater(record, moment) === record.tick > moment.tick)) return outcomes;
  const because = "the clock went back over the target";
  const alternatives = outcomes.filter(isRecovered).map((outcome) => ({ ...outcome, backup: undefined, because }));
  // With the WAL of that moment gone, what is left is simply dated before it, or after it.
  const isGone = !outcomes.some(isRecovered);
  const endsEarlier = isGone && !archived.some((record) => readsLater(record, moment));
  const beginsLater = isGone && archived.every((record) => readsLater(record, moment));
  return [
    ...outcomes,
    ...alternatives,
    failure("target-ambiguous", because),
    ...(endsEarlier ? [failure("target-not-reached", because)] : []),
    ...(beginsLater ? [failure("target-before-backup", because)] : []),
  ];
}

/** The RPO is that of a recovery to the end, which gets no further than a hole: the clock of the last record before it. */
export function lastClockAlong(archive, timeline) {
  const backups = archive.model.keptBackups().filter((it) => timeline.records.includes(it));
  const backup = backups.findLast((it) => it.clock !== 0 || !awaitsWal(archive, it)) ?? backups.at(-1);
  const since = timeline.records.filter(({ tick }) => tick > (backup?.tick ?? 0));
  const hole = since.findIndex((it) => !archive.hasCopyOf(it));
  return (since.slice(0, hole < 0 ? undefined : hole).at(-1) ?? backup)?.clock ?? archive.model.clock;
}

/** The verdicts that the default RPO allows. */
function rpoVerdicts(archive, pinned) {
  const { model } = archive;
  const production = model.lastProductionOf(model.keptBackups().at(-1)?.timeline.cluster ?? 1);
  const isSettled = doubtsAbout(archive, production).length === 0 && archive.hasDataOf(production);
  const timelines = pinned ? [model.timelines[pinned - 1]] : [production, ...(isSettled ? [] : model.timelines)];
  return timelines.map((timeline) => verdictAt(lastClockAlong(archive, timeline)));
}

/** For newest data that is dated this many hours from now. */
export function verdictAt(hours) {
  return hours > 0 ? "objective-unjudged" : -hours > DEFAULT_RPO_HOURS ? "objective-missed" : "passed";
}

export function judgeRpo(archive, outcomes, pinned) {
  const [verdict, ...others] = rpoVerdicts(archive, pinned);
  const judged = (outcome, code) => (code === "objective-unjudged" ? failure(code) : { ...outcome, code });
  return outcomes.flatMap((outcome) => {
    if (!isRecovered(outcome)) return outcome;
    const because = "the RPO depends on which timeline is production";
    return [judged(outcome, verdict), ...others.map((code) => ({ because, ...judged(outcome, code) }))];
  });
}
