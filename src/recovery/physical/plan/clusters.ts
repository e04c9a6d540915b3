import type { Backup, DamagedBackup } from "../../../backup/catalogue.ts";
import { ifThrown } from "../../../core/errors.ts";
import type { Lsn } from "../../../core/lsn.ts";
import { inParallel } from "../../../core/parallel.ts";
import { type Micros, ONE_SECOND } from "../../../core/time.ts";
import { ColdObject } from "../../../storage/storage.ts";
import { isCheckpoint, redoOf } from "../../../wal/contents.ts";
import { firstTime } from "../../../wal/ending.ts";
import { timelineOf } from "../../../wal/names.ts";
import { Route } from "../../../wal/route.ts";
import { headerUnlessDamaged, PhysicalRepository } from "./repository.ts";

/** Of an archive with more unbroken stretches than this, only the first and last few of each timeline are probed. */
const MOST_SPANS = 8;

const COLD = "cold" as const;
/** Stands for a cluster of which only cold WAL is left. */
const EARLIER = 0n;

/** Null for a segment whose header cannot be read. */
type ClusterOf = (name: string) => Promise<bigint | null>;

/**
 * pg_upgrade and initdb start a new cluster whose WAL may sort anywhere among the old one's. So the ends of each
 * unbroken stretch are compared, and where they differ, the archive is divided. The newest backup's cluster is first.
 */
export async function splitByCluster(
  whole: PhysicalRepository,
): Promise<[PhysicalRepository, ...PhysicalRepository[]]> {
  const { supply, catalogue } = whole;
  if (catalogue.isOneCluster || catalogue.backups.length === 0) return [whole];
  const probed = new Map<string, bigint | null | typeof COLD>();
  const probe = async (name: string): Promise<bigint | null | typeof COLD> => {
    if (!probed.has(name)) {
      const id = headerUnlessDamaged(supply, name).then((header) => header?.systemId ?? null);
      probed.set(name, await id.catch(ifThrown(ColdObject, COLD)));
    }
    return probed.get(name) ?? null;
  };
  const ends = endsOfSpans(whole);
  const seen = await inParallel(ends, supply.archive.walPace.parallel, supply.signal, probe);
  const named = [...seen, ...catalogue.backups.map(({ systemId }) => systemId)];
  const ids = new Set(named.filter((id) => typeof id === "bigint"));
  const clusterOf: ClusterOf = async (name) => {
    const id = await probe(name);
    return id === COLD ? clusterOfCold([...ids], (await supply.archive.storedBy?.(name, supply.signal)) ?? null) : id;
  };
  const hasEarlier = (await inParallel(ends, supply.archive.walPace.parallel, supply.signal, clusterOf)).includes(
    EARLIER,
  );
  const [only = null] = ids;
  // A new cluster may have overwritten every file of the one that was backed up.
  const mayBeForeign = (backup: Backup): boolean =>
    backup.systemId === null && (backup.startedBy <= createdAt(only) || isOutOfOrder(backup, whole.backups));
  if (ids.size <= 1 && !hasEarlier && !catalogue.backups.some(mayBeForeign)) return [whole];

  const segments = await sortSegments([...catalogue.wal].filter(isSegment).sort(), new Set(ends), clusterOf);
  const newestFirst = catalogue.backups.toSorted((a, b) => b.startedBy - a.startedBy);
  const owners = await inParallel(newestFirst, supply.archive.walPace.parallel, supply.signal, (backup) =>
    ownerOf(backup, whole, [...ids]),
  );
  const unowned = newestFirst.filter((_, at) => owners[at] === UNKNOWN);
  const damaged = [...catalogue.damaged, ...unowned.map(refusalOf)];
  const parts = [...new Set([...owners.filter((id) => id !== UNKNOWN), ...segments.values()])].map((id) => {
    const own = [...segments].filter(([, owner]) => owner === id).map(([name]) => name);
    const wal = new Set([...own, ...historiesOf(own, segments, catalogue.wal)]);
    const backups = newestFirst.filter((_, at) => owners[at] === id);
    return PhysicalRepository.of(supply, { ...catalogue, wal, backups, damaged });
  });
  return (await Promise.all(parts)) as [PhysicalRepository, ...PhysicalRepository[]];
}

/** A cold segment cannot be of a cluster that was made after it was stored. Null if that leaves more than one. */
function clusterOfCold(ids: readonly bigint[], storedBy: Micros | null): bigint | null {
  if (storedBy === null || ids.length === 0) return null;
  const [only = EARLIER, ...others] = ids.filter((id) => createdAt(id) <= storedBy);
  return others.length === 0 ? only : null;
}

/** Further on in the WAL than a backup with a later date: it is another cluster's, or a clock was wrong. */
function isOutOfOrder(backup: Backup, newestFirst: readonly Backup[]): boolean {
  return newestFirst.slice(newestFirst.indexOf(backup) + 1).some(({ startedBy }) => startedBy > backup.startedBy);
}

const UNKNOWN = "unknown";

/**
 * A tar does not name its cluster until it is unpacked, so the WAL must show it: by the checkpoint that the backup
 * began with, or because only one cluster existed then. Null stands for a cluster that left no WAL.
 */
async function ownerOf(
  backup: Backup,
  whole: PhysicalRepository,
  ids: bigint[],
): Promise<bigint | null | typeof UNKNOWN> {
  if (backup.systemId !== null) return backup.systemId;
  const isShown = await holdsItsCheckpoint(whole, backup).catch(ifThrown(ColdObject, false));
  const header = isShown ? await whole.firstHeaderOf(backup) : null;
  if (header) return header.systemId;
  const existing = ids.filter((id) => createdAt(id) < backup.startedBy);
  if (existing.length === 0) return null;
  const isOnlyChoice = existing.length === 1 && (ids.length > 1 || !isOutOfOrder(backup, whole.backups));
  return isOnlyChoice ? (existing[0] as bigint) : UNKNOWN;
}

async function holdsItsCheckpoint({ supply, index }: PhysicalRepository, backup: Backup): Promise<boolean> {
  const { timeline, startLsn, startedBy } = backup;
  let redo: Lsn | undefined;
  const time = await firstTime(supply, new Route(index, [{ timeline, begins: startLsn }]), startLsn, (_, record) => {
    if (isCheckpoint(record)) redo = redoOf(record);
    return redo !== undefined;
  });
  return redo === startLsn && time !== null && time <= startedBy;
}

function refusalOf({ label, startedBy, startSegment }: Backup): DamagedBackup {
  return {
    label,
    takenAt: startedBy,
    isUnreadable: true,
    problem: `the repository holds more than one cluster, and the archive's ${startSegment} does not show whose it is.`,
    hint: "Give each cluster its own folders for backups and WAL, and name one cluster's in the drill file.",
  };
}

function isSegment(name: string): boolean {
  return !name.endsWith(".history");
}

function endsOfSpans({ index, geometry }: PhysicalRepository): string[] {
  const names = index.timelines.flatMap((timeline) => {
    const spans = index.spansOf(timeline);
    const probed =
      spans.length > MOST_SPANS ? [...spans.slice(0, MOST_SPANS / 2), ...spans.slice(-MOST_SPANS / 2)] : spans;
    return probed.flatMap(({ first, last }) => [geometry.name(timeline, first), geometry.name(timeline, last)]);
  });
  return [...new Set(names.map((name) => (index.names.has(name) ? name : `${name}.partial`)))];
}

/** Each segment's cluster. Between two probes that agree nothing is read; replay checks whatever it uses. */
async function sortSegments(
  names: string[],
  ends: Set<string>,
  clusterOf: ClusterOf,
): Promise<Map<string, bigint | null>> {
  const owners = new Map<string, bigint | null>();
  async function divide(from: number, to: number): Promise<void> {
    const [first, last] = [await clusterOf(names[from] ?? ""), await clusterOf(names[to] ?? "")];
    if (first !== last && to - from > 1) {
      const middle = (from + to) >> 1;
      await divide(from, middle);
      return divide(middle, to);
    }
    for (let at = from; at <= to; at++) owners.set(names[at] ?? "", at === to ? last : first);
  }
  const probes = [...names.keys()].filter((at) => at === 0 || at === names.length - 1 || ends.has(names[at] ?? ""));
  for (const [n, at] of probes.entries()) await divide(at, probes[n + 1] ?? at);
  // A damaged segment goes with the one before it.
  let previous = [...owners.values()].find((owner) => owner !== null) ?? null;
  for (const name of names) {
    previous = owners.get(name) ?? previous;
    owners.set(name, previous);
  }
  return owners;
}

/** A system identifier begins with the second at which initdb ran. */
export function createdAt(systemId: bigint | null): Micros {
  return Number((systemId ?? 0n) >> 32n) * ONE_SECOND;
}

/** A history file names no cluster; it is not ours if only others have WAL of its timeline. */
function historiesOf(own: string[], segments: Map<string, unknown>, listed: ReadonlySet<string>): string[] {
  const [ours, anyone] = [new Set(own.map(timelineOf)), new Set([...segments.keys()].map(timelineOf))];
  return [...listed].filter(
    (name) => !isSegment(name) && (ours.has(timelineOf(name)) || !anyone.has(timelineOf(name))),
  );
}
