import { failure, undecided } from "./outcomes.ts";
import { descendsFrom, doubtsAbout, UNDECIDABLE } from "./undecidable.ts";

/** The outcomes of `recoverAlong` the true production, and then whatever an undecidable history allows besides. */
export function alongProduction(archive, production, tick, recoverAlong) {
  // An ancestor whose files are all gone is still named in production's history.
  if (production.parent && !archive.hasTraceOf(production) && !archive.isAsked)
    return undecided(alongProduction(archive, production.parent, tick, recoverAlong), UNDECIDABLE.traceless);
  const alternatives = doubtsAbout(archive, production, tick).flatMap(({ name, twin }) => {
    const conflict = name === UNDECIDABLE.double ? [] : [failure("timeline-conflict")];
    return undecided([...conflict, ...(twin ? alongItsWal(archive, twin, recoverAlong) : [])], name);
  });
  return [...alongItsWal(archive, production, recoverAlong), ...alternatives];
}

/** A timeline that has archived only its history file has its commits in its parent's WAL, if that stops at the fork. */
function alongItsWal(archive, timeline, recoverAlong) {
  const { parent, firstSegment, records } = timeline;
  if (!parent || archive.hasDataOf(timeline)) return recoverAlong(timeline);
  const lost = failure("wal-gap", "the segment in which production's timeline began is not archived");
  if (archive.archivedCommits(parent).some((it) => !records.includes(it))) return [lost];
  const isShort = archive.lastSegment(parent) < firstSegment;
  return [...alongItsWal(archive, parent, recoverAlong), ...(isShort ? [lost] : [])];
}

/** Whether a descendant has archived commits of its own, and has all that this timeline archived. */
export function wasCarriedOn(archive, timeline) {
  const commits = archive.archivedCommits(timeline);
  return archive.model.timelines.some(
    (later) =>
      descendsFrom(later.parent, timeline) &&
      commits.every((it) => later.records.includes(it)) &&
      archive.archivedCommits(later).some((it) => it.timeline.createdAt > timeline.createdAt),
  );
}
