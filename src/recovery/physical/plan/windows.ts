import { type Backup, lastByteOf } from "../../../backup/catalogue.ts";
import { DrillError, ifThrown } from "../../../core/errors.ts";
import type { Interval, Micros } from "../../../core/time.ts";
import { ColdObject } from "../../../storage/storage.ts";
import type { Route } from "../../../wal/route.ts";
import { certainEnd } from "./choose.ts";
import type { RepositoryContents } from "./listing.ts";
import type { PhysicalRepository } from "./repository.ts";
import { routeFrom } from "./routes.ts";

/** How far the listed WAL carries one backup. */
export interface BackupReach {
  backup: Backup;
  route: Route;
  /** The first absent segment; a hole if the route has later ones. */
  firstAbsent: number;
  /** The times that can be recovered; null if the archive holds nothing after the backup. */
  window: { from: Micros; to: Micros } | null;
}

export interface RecoverableWindow {
  from: Micros;
  to: Micros;
  timeline: number;
  /** Oldest first. */
  backups: string[];
}

/** Judged from the listing and each stretch's last records; damage inside a segment shows only in a drill. */
export async function reachOf(repository: PhysicalRepository, backup: Backup, pinned?: number): Promise<BackupReach> {
  const { route, firstAbsent, isRestorable } = await listedReachOf(repository, backup, pinned);
  if (!isRestorable) return { backup, route, firstAbsent, window: null };
  const from = Math.max((await certainEnd(repository, route, backup)) ?? 0, backup.startedBy);
  const to = await repository.newestTime(route, backup, firstAbsent - 1);
  return { backup, route, firstAbsent, window: to !== null && to >= from ? { from, to } : null };
}

interface ListedReach extends Omit<BackupReach, "window"> {
  /** The WAL from its start to its end is there. */
  isRestorable: boolean;
  hasLaterWal: boolean;
}

async function listedReachOf(repository: PhysicalRepository, backup: Backup, pinned?: number): Promise<ListedReach> {
  const route = await routeFrom(repository, backup, pinned);
  const end = repository.geometry.segmentAt(lastByteOf(backup));
  const firstOwnAbsent = route.firstAbsent(repository.geometry.segmentAt(backup.startLsn));
  const isRestorable = firstOwnAbsent > end || backup.bundlesWal === true;
  const firstAbsent = isRestorable ? route.firstAbsent(end + 1) : firstOwnAbsent;
  return { backup, route, firstAbsent, isRestorable, hasLaterWal: firstAbsent > end + 1 };
}

/**
 * The times that any backup reaches, oldest first. Backups that the WAL carries to the same place are judged together,
 * so it reads segments for each hole and not for each backup. A backup with no later WAL is the moment of its end.
 */
export async function listedTimes({ clusters }: RepositoryContents, pinned?: number): Promise<Interval[]> {
  const times: Interval[] = [];
  for (const cluster of clusters) {
    const stretches = new Map<string, { oldest: Backup; newest: ListedReach }>();
    for (const backup of cluster.backups.toReversed()) {
      const reach = await listedReachOf(cluster, backup, pinned).catch(ifThrown(DrillError, null));
      if (!reach?.isRestorable) continue;
      const endedBy = backup.endedBy ?? backup.storedAt;
      if (endedBy !== undefined) times.push({ from: endedBy, to: endedBy });
      const key = `${reach.route.timeline} ${reach.firstAbsent}`;
      if (reach.hasLaterWal) stretches.set(key, { oldest: stretches.get(key)?.oldest ?? backup, newest: reach });
    }
    for (const { oldest, newest } of stretches.values()) {
      const { route, backup, firstAbsent } = newest;
      const endedBy = await certainEnd(cluster, route, oldest).catch(ifThrown(ColdObject, oldest.storedAt));
      const from = Math.max(endedBy ?? 0, oldest.startedBy);
      const to = await cluster.newestTime(route, backup, firstAbsent - 1).catch(ifThrown(ColdObject, null));
      times.push({ from, to: Math.max(from, to ?? 0, backup.endedBy ?? 0) });
    }
  }
  const merged: Interval[] = [];
  for (const { from, to } of times.sort((a, b) => a.from - b.from)) {
    const last = merged.at(-1);
    if (last && from <= last.to) last.to = Math.max(last.to, to);
    else merged.push({ from, to });
  }
  return merged;
}

/** Overlapping windows of one timeline become one. Oldest first. */
export function mergeWindows(reaches: readonly BackupReach[]): RecoverableWindow[] {
  const all = reaches.flatMap(({ backup, route, window }) =>
    window ? [{ ...window, timeline: route.timeline, backups: [backup.label] }] : [],
  );
  const merged: RecoverableWindow[] = [];
  for (const window of all.sort((a, b) => a.from - b.from)) {
    const previous = merged.findLast(({ timeline }) => timeline === window.timeline);
    if (previous && window.from <= previous.to) {
      previous.to = Math.max(previous.to, window.to);
      previous.backups.push(...window.backups);
    } else merged.push(window);
  }
  return merged;
}
