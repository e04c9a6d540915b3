import { open, readFile } from "node:fs/promises";
import { type Backup, type Catalogue, inWalOrder } from "../../../backup/catalogue.ts";
import { ifThrown } from "../../../core/errors.ts";
import type { Micros } from "../../../core/time.ts";
import { ColdObject } from "../../../storage/storage.ts";
import { readEnding, type WalEnding } from "../../../wal/ending.ts";
import { type WalSupply, withWalFile } from "../../../wal/fetch.ts";
import { isWalFault } from "../../../wal/follow.ts";
import { type Lineage, parseHistory } from "../../../wal/history.ts";
import { Geometry, historyName, sizesThatFit } from "../../../wal/names.ts";
import { LONG_HEADER, parseSegmentHeader, type SegmentHeader } from "../../../wal/page.ts";
import { type Route, WalIndex } from "../../../wal/route.ts";
import { mayLeadTo, readTimelines } from "./timeline-facts.ts";
import type { TimelineFacts } from "./timeline-table.ts";

const USUAL_SEGMENT_BYTES = 2 ** 24;

/** One cluster's backups and WAL, with what can be learnt by reading that WAL. */
export class PhysicalRepository {
  /** Newest first, by the order of the WAL, since a clock can be wrong. */
  readonly backups: Backup[];
  readonly index: WalIndex;
  /** Set if production itself has named its timeline. Only that one, its ancestors and `leftBehind` then have backups and facts. */
  liveTimeline: number | undefined;
  /** Those that may have been production until a recovery went back behind them. */
  leftBehind: ReadonlySet<number> = new Set();
  /** The same without production's word, as a real recovery sees it. */
  whole: PhysicalRepository = this;
  private readonly histories = new Map<number, Promise<string>>();
  private readonly endings = new Map<string, Promise<WalEnding>>();
  private timelineFacts: Promise<TimelineFacts[]> | undefined;

  constructor(
    readonly supply: WalSupply,
    readonly catalogue: Catalogue,
    readonly geometry: Geometry,
    index: WalIndex = new WalIndex(catalogue.wal, geometry),
  ) {
    this.backups = catalogue.backups.toSorted((a, b) => inWalOrder(b, a));
    this.index = index;
  }

  static async of(supply: WalSupply, catalogue: Catalogue): Promise<PhysicalRepository> {
    const segmentBytes = catalogue.segmentBytes ?? (await findSegmentBytes(supply, catalogue));
    return new PhysicalRepository(supply, catalogue, new Geometry(segmentBytes));
  }

  /** What is left of it once production has said that it is on this timeline. `wal` replaces the listing. */
  async along(
    timeline: number,
    leftBehind: ReadonlySet<number> = new Set(),
    wal: ReadonlySet<string> = this.catalogue.wal,
  ): Promise<PhysicalRepository> {
    const { supply, catalogue, geometry, index, whole } = this;
    const isOnLine = await mayLeadTo(this, timeline);
    const isKept = (number: number): boolean => isOnLine(number) || leftBehind.has(number);
    const backups = catalogue.backups.filter((backup) => isKept(backup.endTimeline ?? backup.timeline));
    const narrowed = { ...catalogue, backups, wal };
    const line = new PhysicalRepository(supply, narrowed, geometry, wal === catalogue.wal ? index : undefined);
    return Object.assign(line, { liveTimeline: timeline, leftBehind, whole });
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

  /** Oldest first. */
  timelines(): Promise<TimelineFacts[]> {
    this.timelineFacts ??= readTimelines(this);
    return this.timelineFacts;
  }

  async timeline(number: number): Promise<TimelineFacts | undefined> {
    return (await this.timelines()).find(({ timeline }) => timeline === number);
  }

  /** Null if the archive lacks the backup's first segment, or that is damaged or cold. */
  async firstHeaderOf({ startSegment }: Backup): Promise<SegmentHeader | null> {
    return this.catalogue.wal.has(startSegment) ? readHeader(this.supply, startSegment) : null;
  }

  /** How the WAL that replay from a backup can reach ends, without passing segment `last`. */
  ending(route: Route, backup: Backup, last: number = route.last): Promise<WalEnding> {
    const first = Math.min(last, this.geometry.segmentAt(backup.startLsn));
    const key = `${first} ${route.nameAt(last)}`;
    const ending = this.endings.get(key) ?? readEnding(this.supply, route, { first, last }, "credibleTime");
    this.endings.set(key, ending);
    return ending;
  }

  async newestTime(route: Route, backup: Backup, last?: number): Promise<Micros | null> {
    return (await this.ending(route, backup, last)).credibleTime;
  }
}

/** A backup's start and the name of its segment nearly always settle it; otherwise that segment's header does. */
async function findSegmentBytes(supply: WalSupply, { backups, wal }: Catalogue): Promise<number> {
  const newest = backups.toSorted((a, b) => b.startedBy - a.startedBy)[0];
  const sizes = newest ? sizesThatFit(newest.startLsn, newest.startSegment) : [];
  if (sizes.length === 1 && sizes[0]) return sizes[0];
  const sample =
    newest && wal.has(newest.startSegment) ? newest.startSegment : [...wal].findLast((name) => name.length === 24);
  const fallback = sizes.length === 0 || sizes.includes(USUAL_SEGMENT_BYTES) ? USUAL_SEGMENT_BYTES : Math.min(...sizes);
  return (sample && (await readHeader(supply, sample))?.segmentBytes) || fallback;
}

/** Null if the segment is damaged or cold, which replay will report if it matters. */
export async function readHeader(supply: WalSupply, name: string): Promise<SegmentHeader | null> {
  return headerUnlessDamaged(supply, name).catch(ifThrown(ColdObject, null));
}

export async function headerUnlessDamaged(supply: WalSupply, name: string): Promise<SegmentHeader | null> {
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
