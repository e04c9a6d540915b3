import { ifThrown } from "../../core/errors.ts";
import { lastTimeBefore } from "../../recovery/physical/plan/eras.ts";
import type { PhysicalRepository } from "../../recovery/physical/plan/repository.ts";
import { partingOf, type TimelineFacts } from "../../recovery/physical/plan/timeline-table.ts";
import { ColdObject } from "../../storage/storage.ts";

/**
 * The timelines that production does not descend from, and yet may have been on until a recovery went back behind them.
 * Its answer rules one out only if its own past goes on after that one began. Of the rest, the repository decides.
 */
export async function timelinesLeftBehind(line: PhysicalRepository, live: TimelineFacts): Promise<Set<number>> {
  const { whole } = line;
  const { lineage } = live.route;
  const isOffLine = (number: number): boolean =>
    number < live.timeline && !lineage.some(({ timeline }) => timeline === number);
  const leftBehind = new Set<number>();
  // Without its history, every earlier timeline is on the line already.
  if (live.historyFault || !whole.index.timelines.some(isOffLine)) return leftBehind;
  for (const other of await whole.timelines()) {
    if (!isOffLine(other.timeline) || !(other.hasWal || other.backups.length > 0)) continue;
    const resumesAt = lineage.find(({ timeline }) => timeline > other.timeline)?.begins ?? 0n;
    // Positions settle it where they can, since two servers' clocks differ.
    const wentOnUntil =
      partingOf(live, other) >= resumesAt
        ? null
        : await lastTimeBefore(line, live.route, resumesAt).catch(ifThrown(ColdObject, null));
    if (wentOnUntil === null || other.began === null || wentOnUntil < other.began) leftBehind.add(other.timeline);
  }
  return leftBehind;
}
