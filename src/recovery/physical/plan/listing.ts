import { setTimeout as sleep } from "node:timers/promises";
import { type Backup, type Catalogue, lastByteOf } from "../../../backup/catalogue.ts";
import { type Micros, microsOf } from "../../../core/time.ts";
import type { WalSupply } from "../../../wal/fetch.ts";
import { splitByCluster } from "./clusters.ts";
import { PhysicalRepository } from "./repository.ts";

/** How long a live archiver gets to catch up with what we saw. */
const SECOND_LOOK_MS = 1000;
const IN_FLIGHT_SEGMENTS = 32;
/** A standby's backup ends without waiting for its last segment, which follows when the primary next switches. */
const FRESH_BACKUP: Micros = 15 * 60e6;

/** Everything that a repository held when the run looked. */
export interface RepositoryContents {
  /** One for each system identifier; that of the newest backup comes first. */
  clusters: [PhysicalRepository, ...PhysicalRepository[]];
  /** Backups whose last segment is yet to be archived. */
  pending: Backup[];
  /** The highest that any cluster has used. */
  highestTimeline: number;
  /** The newest cluster's along production's timeline, once production has answered that it is that cluster. */
  productionsLine?: PhysicalRepository;
}

export async function listContents(supply: WalSupply, list: () => Promise<Catalogue>): Promise<RepositoryContents> {
  const whole = await withLateSegments(await PhysicalRepository.of(supply, await list()), list);
  const [newest, ...others] = await splitByCluster(whole);
  for (const { catalogue, archive } of whole.catalogue.superseded ?? [])
    others.push(await PhysicalRepository.of({ ...supply, archive }, catalogue));
  const pending = newest.backups.filter((backup) => awaitsLastSegment(newest, backup));
  const highestTimeline = Math.max(...[whole, ...others].map(({ index }) => index.timelines[0] ?? 0));
  // With nothing else to restore, the missing segment is the more useful thing to report.
  if (pending.length === newest.backups.length) return { clusters: [newest, ...others], pending: [], highestTimeline };
  const backups = newest.backups.filter((backup) => !pending.includes(backup));
  const settled = new PhysicalRepository(supply, { ...newest.catalogue, backups }, newest.geometry, newest.index);
  return { clusters: [settled, ...others], pending, highestTimeline };
}

/**
 * Parallel archivers finish out of order, and any archiver can lag behind a backup that has just ended. So a hole at
 * the very end, and an end short of the newest backup, get a second look. Beyond those the end stays put.
 */
async function withLateSegments(
  repository: PhysicalRepository,
  list: () => Promise<Catalogue>,
): Promise<PhysicalRepository> {
  const { supply, catalogue, index, geometry, backups } = repository;
  const [timeline = 1] = index.timelines;
  const [end, before] = index.spansOf(timeline).slice(-2).reverse();
  if (!end) return repository;
  const fresh = backups.find((backup) => backup.timeline === timeline && isFresh(backup));
  const backupStart = fresh ? geometry.segmentAt(fresh.startLsn) : 0;
  const hasHole = before && end.last - before.last <= IN_FLIGHT_SEGMENTS;
  if (!hasHole && end.last >= backupStart - 1) return repository;
  await sleep(SECOND_LOOK_MS);
  const from = geometry.name(timeline, hasHole ? before.last : end.last);
  const to = geometry.name(timeline, Math.max(end.first, backupStart));
  const late = [...(await list()).wal].filter((name) => name > from && name < to);
  return new PhysicalRepository(supply, { ...catalogue, wal: new Set([...catalogue.wal, ...late]) }, geometry);
}

function awaitsLastSegment({ index, geometry }: PhysicalRepository, backup: Backup): boolean {
  if (backup.bundlesWal || !isFresh(backup)) return false;
  const reached = index.spansOf(backup.endTimeline ?? backup.timeline).at(-1)?.last ?? -1;
  const last = geometry.segmentAt(lastByteOf(backup));
  // After a failover the segment goes on under the next timeline's name.
  const isTakenOver = index.timelines.some(
    (later) => later > backup.timeline && index.spansOf(later)[0]?.first === last,
  );
  // Once the archive has stopped, a tar that may have brought its own WAL is the only way to the newest commits.
  const isOnlyHope = backup.bundlesWal === undefined && reached < geometry.segmentAt(backup.startLsn) - 1;
  return reached < last && !isTakenOver && !isOnlyHope;
}

function isFresh({ endedBy, storedAt, startedBy }: Backup): boolean {
  return (endedBy ?? storedAt ?? startedBy) > microsOf(new Date()) - FRESH_BACKUP;
}
