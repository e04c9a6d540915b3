import type { Backup, DamagedBackup } from "../../backup/catalogue.ts";
import { isCold } from "../../backup/cold.ts";
import type { DumpListing } from "../../backup/dump/dump.ts";
import { DrillError } from "../../core/errors.ts";
import { formatLsn } from "../../core/lsn.ts";
import { withScope } from "../../core/scope.ts";
import { redact } from "../../core/secrets.ts";
import { formatTime, timeOrNull } from "../../core/time.ts";
import type { Drill } from "../../drill/file/schema.ts";
import type { PhysicalRepository } from "../../recovery/physical/plan/repository.ts";
import { type BackupReach, mergeWindows, reachOf } from "../../recovery/physical/plan/windows.ts";
import { ColdObject } from "../../storage/storage.ts";
import { isWalFault } from "../../wal/follow.ts";
import { historyName, timelineOf } from "../../wal/names.ts";
import { type ListedMirror, readBestMirror } from "./mirrors.ts";
import type { ListedWindow } from "./window.ts";

export interface RepositoryListing {
  source: { type: string; location: string };
  /** Only if there are several. All else is of the one that is shown. */
  mirrors?: ListedMirror[];
  /** Oldest first. */
  backups: ListedBackup[];
  damaged: { label: string; problem: string }[];
  /** In an archive tier, with an object that the store would not send. */
  cold: { label: string; problem: string }[];
  timelines: ListedTimeline[];
  /** Files that are absent although later ones exist. */
  holes: { timeline: number; first: string; last: string; files: number }[];
  windows: { from: string; to: string; timeline: number; backups: string[] }[];
  /** Only with `objectives.window`. */
  window?: ListedWindow;
}

interface ListedBackup extends Pick<Backup, "label" | "postgresMajor" | "storedBytes"> {
  /** For a dump, its format; it has no timeline and no positions. */
  kind: string;
  timeline: number | null;
  startLsn: string | null;
  endLsn: string | null;
  endedBy: string | null;
  recoverableTo: string | null;
  /** What keeps it from reaching the archive's end. */
  problem: string | null;
}

interface ListedTimeline {
  timeline: number;
  parent: number | null;
  forkedAt: string | null;
  firstSegment: string | null;
  lastSegment: string | null;
  segments: number;
}

/** What a repository holds and which times it can recover, from its listing and a few segments. */
export function listRepository(
  drill: Drill,
  { signal, tell, mirror }: { signal: AbortSignal; tell(text: string): void; mirror?: number },
): Promise<RepositoryListing> {
  return withScope(async (scope) => {
    const { source, recovery, watchdog, mirrors, window } = await readBestMirror(drill, mirror, {
      scope,
      signal,
      tell,
    });
    const named = { type: drill.source.type, location: redact(source.facts().location) };
    if ("listing" in recovery) return { source: named, mirrors, window, ...listDumps(recovery.listing) };
    const { clusters, pending } = recovery.contents;
    const [repository] = clusters;
    const reaches: BackupReach[] = [];
    const backups: ListedBackup[] = [];
    for (const cluster of clusters.toReversed()) {
      for (const backup of cluster.backups.toReversed()) {
        const reach = await watchdog.watch(
          "reading the WAL",
          reachOf(cluster, backup, drill.timeline).catch(keepWalFault),
        );
        if (!(reach instanceof DrillError)) reaches.push(reach);
        backups.push(listBackup(backup, reach));
      }
    }
    for (const backup of pending)
      backups.push(listBackup(backup, new Error("Its last WAL segment is not archived yet.")));
    const timelines = await Promise.all(
      repository.index.timelines.toReversed().map((timeline) => listTimeline(repository, timeline)),
    );
    return {
      source: named,
      mirrors,
      window,
      backups,
      ...listUnusable(repository.catalogue.damaged),
      timelines,
      holes: findHoles(
        repository,
        reaches.filter(({ route }) => route.index === repository.index),
      ),
      windows: mergeWindows(reaches).map((times) => ({
        ...times,
        from: formatTime(times.from),
        to: formatTime(times.to),
      })),
    };
  });
}

function listDumps({ dumps, damaged }: DumpListing): Omit<RepositoryListing, "source"> {
  const backups = dumps.toReversed().map(({ label, format, postgresMajor, storedBytes, takenAt }) => ({
    label,
    kind: format,
    postgresMajor,
    storedBytes,
    recoverableTo: formatTime(takenAt),
    timeline: null,
    startLsn: null,
    endLsn: null,
    endedBy: null,
    problem: null,
  }));
  return {
    backups,
    ...listUnusable(damaged),
    timelines: [],
    holes: [],
    windows: [],
  };
}

function listUnusable(all: readonly DamagedBackup[]): Pick<RepositoryListing, "damaged" | "cold"> {
  const named = ({ label, problem }: DamagedBackup): { label: string; problem: string } => ({
    label,
    problem: redact(problem),
  });
  return { damaged: all.filter((each) => !isCold(each)).map(named), cold: all.filter(isCold).map(named) };
}

function keepWalFault(error: unknown): DrillError {
  if (error instanceof ColdObject || isWalFault(error)) return error;
  throw error;
}

function listBackup(backup: Backup, reach: BackupReach | Error): ListedBackup {
  const { label, kind, postgresMajor, timeline, storedBytes, startLsn, endLsn, endedBy } = backup;
  const broken = reach instanceof Error;
  const hole =
    !broken && reach.firstAbsent < reach.route.last ? `${reach.route.nameAt(reach.firstAbsent)} is missing` : null;
  return {
    label,
    kind,
    postgresMajor,
    timeline,
    storedBytes,
    startLsn: formatLsn(startLsn),
    endLsn: endLsn === null ? null : formatLsn(endLsn),
    endedBy: timeOrNull(endedBy),
    recoverableTo: broken ? null : timeOrNull(reach.window?.to),
    problem: broken ? reach.message : hole,
  };
}

async function listTimeline(repository: PhysicalRepository, timeline: number): Promise<ListedTimeline> {
  const lineage = await repository.lineage(timeline).catch((error: unknown) => void keepWalFault(error));
  const spans = repository.index.spansOf(timeline);
  const name = (segment: number | undefined): string | null =>
    segment === undefined ? null : repository.geometry.name(timeline, segment);
  return {
    timeline,
    parent: lineage?.at(-2)?.timeline ?? null,
    forkedAt: lineage ? formatLsn(lineage.at(-1)?.begins ?? 0n) : null,
    firstSegment: name(spans[0]?.first),
    lastSegment: name(spans.at(-1)?.last),
    segments: spans.reduce((sum, { first, last }) => sum + last - first + 1, 0),
  };
}

/** Within each timeline, where one hands over to the next, and history files that replay would need. */
function findHoles(
  { index, geometry, backups }: PhysicalRepository,
  reaches: readonly BackupReach[],
): RepositoryListing["holes"] {
  const oldest = Math.min(...backups.map(({ timeline }) => timeline));
  const histories = index.timelines
    .filter((timeline) => timeline > oldest && !index.names.has(historyName(timeline)))
    .map((timeline) => ({ timeline, first: historyName(timeline), last: historyName(timeline), files: 1 }));
  const lines = [
    ...index.timelines.map((timeline) => ({
      spans: index.spansOf(timeline),
      nameAt: (segment: number) => geometry.name(timeline, segment),
    })),
    ...new Map(reaches.map(({ route }) => [route.timeline, route])).values(),
  ];
  const gaps = lines.flatMap((line) =>
    line.spans.slice(1).map((span, at) => {
      const from = (line.spans[at]?.last ?? 0) + 1;
      const first = line.nameAt(from);
      return { timeline: timelineOf(first), first, last: line.nameAt(span.first - 1), files: span.first - from };
    }),
  );
  return [...histories, ...new Map(gaps.map((gap) => [gap.first, gap])).values()].sort((a, b) =>
    a.first < b.first ? -1 : 1,
  );
}
