import type { Backup } from "../../../backup/catalogue.ts";
import { lastByteOf } from "../../../backup/catalogue.ts";
import { UsageError } from "../../../core/errors.ts";
import { walCorrupt, walGap } from "../../../wal/faults.ts";
import { type Lineage, timelineAt } from "../../../wal/history.ts";
import { historyName } from "../../../wal/names.ts";
import { Route } from "../../../wal/route.ts";
import type { PhysicalRepository } from "./repository.ts";

/** Whether the whole backup lies on this lineage, rather than on a branch that it left. */
export function descendsFrom(lineage: Lineage, backup: Backup): boolean {
  const lastByte = lastByteOf(backup);
  return (
    timelineAt(lineage, backup.startLsn) === backup.timeline &&
    timelineAt(lineage, lastByte) === (backup.endTimeline ?? backup.timeline)
  );
}

/** The backup's own timeline. Its history file is optional: nothing before the backup is replayed. */
async function ownRoute(repository: PhysicalRepository, backup: Backup): Promise<Route> {
  const lineage = await repository.lineage(backup.timeline);
  return new Route(
    repository.index,
    lineage ?? [{ timeline: backup.timeline, begins: backup.timeline === 1 ? 0n : backup.startLsn }],
  );
}

/** Every route that replay from the backup could take, the highest timeline first and its own last. */
export async function* routesFrom(repository: PhysicalRepository, backup: Backup): AsyncGenerator<Route, void> {
  for (const timeline of repository.index.timelines.filter((other) => other > backup.timeline)) {
    const route = await childRoute(repository, backup, timeline);
    if (route) yield route;
  }
  yield await ownRoute(repository, backup);
}

/** The highest timeline that descends from the backup, or the one that the drill names. */
export async function routeFrom(repository: PhysicalRepository, backup: Backup, pinned?: number): Promise<Route> {
  if (pinned === undefined) return (await routesFrom(repository, backup).next()).value as Route;
  const route =
    pinned === backup.timeline ? await ownRoute(repository, backup) : await childRoute(repository, backup, pinned);
  if (!route)
    throw new UsageError(
      `timeline: the archive has no WAL of a timeline ${pinned} that descends from the backup ${backup.label}`,
    );
  return route;
}

/** Null for a stray timeline. Where the archive leaves that in doubt, going on along the parent could pass falsely. */
async function childRoute(repository: PhysicalRepository, backup: Backup, timeline: number): Promise<Route | null> {
  const { index, geometry } = repository;
  const firstSegment = index.spansOf(timeline)[0]?.first;
  const backupEnd = geometry.segmentAt(lastByteOf(backup));
  const forkedEarlier = firstSegment !== undefined && firstSegment < backupEnd && timeline !== backup.endTimeline;
  if (forkedEarlier && !index.names.has(historyName(timeline))) return null;
  const lineage = await repository.lineage(timeline);
  if (!lineage) {
    if (firstSegment === undefined) return null;
    throw walGap(historyName(timeline), null, `is missing, although the archive holds WAL of timeline ${timeline}`);
  }
  const forkSegment = geometry.segmentAt(lineage.at(-1)?.begins ?? 0n);
  const parent = new Route(index, lineage.slice(0, -1));
  if (firstSegment !== undefined && firstSegment < forkSegment) {
    throw walCorrupt(
      historyName(timeline),
      `it starts the timeline after its first segment, ${geometry.name(timeline, firstSegment)}`,
    );
  }
  if (!descendsFrom(lineage, backup)) return null;
  if (firstSegment !== undefined) return new Route(index, lineage);
  // Promoted, but nothing archived since. If the parent went on, only a person knows which of the two is production.
  if (parent.last <= forkSegment) return null;
  const because = `is missing: timeline ${timeline} left timeline ${parent.timeline} there (set timeline: ${parent.timeline} if it was only a test)`;
  throw walGap(geometry.name(timeline, forkSegment), null, because);
}
