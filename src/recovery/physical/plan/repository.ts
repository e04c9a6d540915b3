import { open, readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Backup, Catalogue } from "../../../backup/catalogue.ts";
import type { Micros } from "../../../core/time.ts";
import { ARCHIVER_MS, type WalSupply, withWalFile } from "../../../wal/fetch.ts";
import { isWalFault, newestTime } from "../../../wal/follow.ts";
import { type Lineage, parseHistory } from "../../../wal/history.ts";
import { Geometry, historyName, sizesThatFit } from "../../../wal/names.ts";
import { LONG_HEADER, parseSegmentHeader, type SegmentHeader } from "../../../wal/page.ts";
import { type Route, WalIndex } from "../../../wal/route.ts";

const USUAL_SEGMENT_BYTES = 2 ** 24;
const IN_FLIGHT_SEGMENTS = 32;

/** A catalogue, with what can be learnt by reading its WAL. */
export class PhysicalRepository {
  /** Newest first. */
  readonly backups: Backup[];
  readonly index: WalIndex;
  private readonly histories = new Map<number, Promise<string>>();
  private readonly times = new Map<string, Promise<Micros | null>>();

  private constructor(
    readonly supply: WalSupply,
    readonly catalogue: Catalogue,
    readonly geometry: Geometry,
  ) {
    this.backups = catalogue.backups.toSorted(
      (a, b) => (b.endedBy ?? b.startedBy) - (a.endedBy ?? a.startedBy) || Number(b.startLsn - a.startLsn),
    );
    this.index = new WalIndex(catalogue.wal, geometry);
  }

  /** Parallel archivers finish out of order, so a hole at the very end gets a second look. The end itself stays put. */
  static async open(supply: WalSupply, list: () => Promise<Catalogue>): Promise<PhysicalRepository> {
    const catalogue = await list();
    const geometry = new Geometry(catalogue.segmentBytes ?? (await findSegmentBytes(supply, catalogue)));
    const repository = new PhysicalRepository(supply, catalogue, geometry);
    const [timeline = 1] = repository.index.timelines;
    const [before, end] = repository.index.spansOf(timeline).slice(-2);
    if (!before || !end || end.last - before.last > IN_FLIGHT_SEGMENTS) return repository;
    await sleep(ARCHIVER_MS);
    const late = [...(await list()).wal].filter(
      (name) => name > geometry.name(timeline, before.last) && name < geometry.name(timeline, end.first),
    );
    return new PhysicalRepository(supply, { ...catalogue, wal: new Set([...catalogue.wal, ...late]) }, geometry);
  }

  /** The text of a timeline's history file, or null if the archive has none. */
  async history(timeline: number): Promise<string | null> {
    const name = historyName(timeline);
    if (!this.catalogue.wal.has(name)) return null;
    const text = this.histories.get(timeline) ?? withWalFile(this.supply, name, (path) => readFile(path, "latin1"));
    this.histories.set(timeline, text);
    return text;
  }

  async lineage(timeline: number): Promise<Lineage | null> {
    const text = await this.history(timeline);
    return text === null ? null : parseHistory(timeline, text);
  }

  /** Null if the archive lacks the backup's first segment, or that is damaged. */
  async firstHeaderOf({ startSegment }: Backup): Promise<SegmentHeader | null> {
    return this.catalogue.wal.has(startSegment) ? readHeader(this.supply, startSegment) : null;
  }

  /** The newest time that replay from a backup can reach without passing segment `last`. */
  newestTime(route: Route, backup: Backup, last: number): Promise<Micros | null> {
    const key = route.nameAt(last);
    const first = route.spans.find((span) => span.last >= this.geometry.segmentAt(backup.startLsn))?.first ?? last;
    const time = this.times.get(key) ?? newestTime(this.supply, route, { first, last }, backup.systemId);
    this.times.set(key, time);
    return time;
  }
}

/** A backup's start and the name of its segment nearly always settle it; otherwise that segment's header does. */
async function findSegmentBytes(supply: WalSupply, { backups, wal }: Catalogue): Promise<number> {
  const newest = backups.toSorted((a, b) => b.startedBy - a.startedBy)[0];
  const sizes = newest ? sizesThatFit(newest.startLsn, newest.startSegment) : [];
  if (sizes.length === 1 && sizes[0]) return sizes[0];
  const sample =
    newest && wal.has(newest.startSegment) ? newest.startSegment : [...wal].find((name) => name.length === 24);
  const fallback = sizes.length === 0 || sizes.includes(USUAL_SEGMENT_BYTES) ? USUAL_SEGMENT_BYTES : Math.min(...sizes);
  return (sample && (await readHeader(supply, sample))?.segmentBytes) || fallback;
}

/** Null if the segment is damaged, which replay will report if it matters. */
async function readHeader(supply: WalSupply, name: string): Promise<SegmentHeader | null> {
  try {
    return await withWalFile(supply, name, async (path) => {
      const file = await open(path);
      return parseSegmentHeader((await file.read(Buffer.alloc(LONG_HEADER)).finally(() => file.close())).buffer);
    });
  } catch (error) {
    if (isWalFault(error)) return null;
    throw error;
  }
}
