import { type Backup, lastByteOf } from "../../../backup/catalogue.ts";
import { formatTime, type Micros, ONE_SECOND } from "../../../core/time.ts";
import type { PassEvidence } from "../../../result/pass-evidence.ts";
import { ColdObject } from "../../../storage/storage.ts";
import { isInFuture } from "../../../wal/clock.ts";
import { readEnding } from "../../../wal/ending.ts";
import { timelineOf } from "../../../wal/names.ts";
import type { SegmentHeader } from "../../../wal/page.ts";
import { Route } from "../../../wal/route.ts";
import type { RepositoryContents } from "./listing.ts";
import { contenders } from "./production.ts";
import { type PhysicalRepository, readHeader } from "./repository.ts";
import { routeFrom } from "./routes.ts";
import { descendsFrom } from "./timeline-table.ts";

type Unexplained = PassEvidence["unexplained"];

/** What a pass must know of the repository beyond the files that its own recovery reads. */
export async function auditRepository(
  contents: RepositoryContents,
  plan: { target: { kind: string }; repository: PhysicalRepository; backup: Backup; route: Route },
  { timeline: pinned, hasArchive }: { timeline?: number; hasArchive: boolean },
): Promise<Pick<PassEvidence, "archive" | "unexplained">> {
  const { backup, route } = await newestOf(contents.clusters[0], pinned);
  // Of a backup that is left out as fresh, only its own segments may be outstanding, not those before it.
  const newest =
    contents.pending.find((each) => each.startLsn > backup.startLsn && descendsFrom(route.lineage, each)) ?? backup;
  const first = route.geometry.segmentAt(newest.startLsn);
  // A new cluster's first segment is number 1.
  const needs = Math.max(first - 1, 1);
  const archive = hasArchive ? { reaches: route.last, needs, file: route.nameAt(needs), backup: newest.label } : "none";
  return { archive, unexplained: plan.target.kind === "latest" ? await unexplainedBeyond(contents, plan) : [] };
}

/** The files which show that production may have gone on after the route's end. */
export async function unexplainedBeyond(
  contents: RepositoryContents,
  plan: { repository: PhysicalRepository; backup: Backup; route: Route },
): Promise<Unexplained> {
  return [...unreadableBeyond(plan.repository, plan.route), ...(await laterClusters(contents, plan))];
}

/** The newest backup on production's line, and the way on from it. In a conflict, either side will do. */
export async function newestOf(
  repository: PhysicalRepository,
  pinned?: number,
): Promise<{ backup: Backup; route: Route }> {
  const timelines = await repository.timelines();
  const leading = pinned ? timelines.filter(({ timeline }) => timeline === pinned) : contenders(timelines);
  const onLine = (backup: Backup): boolean => leading.some(({ route }) => descendsFrom(route.lineage, backup));
  const backup = repository.backups.find(onLine) ?? repository.backups[0];
  if (!backup) throw new Error("the repository holds no backup.");
  return { backup, route: await routeFrom(repository, backup, pinned) };
}

function unreadableBeyond({ catalogue, geometry }: PhysicalRepository, route: Route): Unexplained {
  const isBeyond = (name: string): boolean =>
    timelineOf(name) > route.timeline ||
    (timelineOf(name) === route.timeline && !name.endsWith(".history") && geometry.numberOf(name) > route.last);
  const files = (catalogue.unreadableWal ?? [])
    .filter(({ name }) => !catalogue.wal.has(name) && isBeyond(name))
    .map(({ path }) => path);
  return files.length > 0
    ? [{ files: files.sort(), why: "files named like newer WAL that cannot be read as WAL" }]
    : [];
}

async function laterClusters(
  { clusters }: RepositoryContents,
  { repository, backup, route }: { repository: PhysicalRepository; backup: Backup; route: Route },
): Promise<Unexplained> {
  const others = clusters.filter((cluster) => cluster !== repository && !cluster.catalogue.isSuperseded);
  if (others.length === 0) return [];
  const ours = (await repository.newestTime(route, backup)) ?? backup.startedBy - ONE_SECOND;
  const unexplained: Unexplained = [];
  for (const { supply, index } of others) {
    for (const timeline of index.timelines) {
      // Only its own segments are read, so it needs no ancestors; its first may begin with their records.
      const [first, last] = [index.spansOf(timeline)[0]?.first, index.spansOf(timeline).at(-1)?.last];
      if (first === undefined || last === undefined) continue;
      const own = new Route(index, [{ timeline, begins: index.geometry.startOf(first + 1) - 1n }]);
      const ending = await readEnding(supply, own, { first, last }, "credibleTime").catch(async (error: unknown) => {
        const [file] = own.files(last, last);
        const stored =
          error instanceof ColdObject && file && (await supply.archive.storedBy?.(file.listedAs, supply.signal));
        // Cold WAL that was stored before ours ended cannot be the later.
        if (!stored || stored > ours) throw error;
        return { time: stored - ONE_SECOND, fault: null };
      });
      const { time, fault } = ending;
      // A checkpoint keeps whole seconds.
      if (time !== null && time + (time % ONE_SECOND === 0 ? ONE_SECOND : 0) <= ours) continue;
      // Sound WAL with no time at all has no commit, and shows a later cluster only by that cluster's own date.
      if (
        time === null &&
        !fault &&
        (await isOlderCluster(repository, backup, await readHeader(supply, own.nameAt(first))))
      )
        continue;
      const files = [...new Set([own.nameAt(first), own.nameAt(last)])];
      const when = time === null ? "" : `, written up to ${formatTime(time)}`;
      unexplained.push({
        files: [files.join(" to ")],
        why: `WAL of another cluster, such as pg_upgrade or initdb makes${when}`,
      });
    }
  }
  return unexplained;
}

async function isOlderCluster(
  ours: PhysicalRepository,
  backup: Backup,
  theirs: SegmentHeader | null,
): Promise<boolean> {
  const systemId = backup.systemId ?? (await ours.firstHeaderOf(backup))?.systemId;
  // A system identifier begins with the moment at which initdb ran.
  return theirs !== null && systemId !== undefined && theirs.systemId < systemId;
}

/** The last segment that replay from the backup can reach. */
export function reachableFrom(route: Route, backup: Backup): number {
  return Math.min(route.last, route.firstAbsent(route.geometry.segmentAt(lastByteOf(backup)) + 1) - 1);
}

/** The date of the newest data that a recovery to `latest` would have. It throws if that cannot be told. */
export async function datedEndOf(repository: PhysicalRepository, pinned?: number): Promise<Micros> {
  const { backup, route } = await newestOf(repository, pinned);
  const { time, fault } = await repository.ending(route, backup, reachableFrom(route, backup));
  // WAL that came inside the backup is newer than an archive that ends before it.
  const isBundled = backup.bundlesWal && (time === null || route.last < route.geometry.segmentAt(backup.startLsn));
  const newest = isBundled ? backup.startedBy - ONE_SECOND : time;
  if (newest === null) throw fault ?? new Error("the WAL since the newest backup has no record with a time.");
  return newest;
}

/** The same, as a time by this machine's clock. */
export async function newestDataIn({ clusters: [repository] }: RepositoryContents, pinned?: number): Promise<Micros> {
  const newest = await datedEndOf(repository, pinned);
  if (isInFuture(newest))
    throw new Error(
      `the newest data is dated ${formatTime(newest)}, so the server's clock was ahead of this machine's.`,
    );
  return newest;
}
