import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { setImmediate as letOthersRun } from "node:timers/promises";
import { DrillError } from "../core/errors.ts";
import { formatLsn, type Lsn } from "../core/lsn.ts";
import { type Micros, ONE_SECOND } from "../core/time.ts";
import { WalClock } from "./clock.ts";
import { isXlog, timeOf, XLOG } from "./contents.ts";
import { Break, Decoder, type Step } from "./decoder.ts";
import { walCorrupt } from "./faults.ts";
import type { FetchedSegment } from "./fetch.ts";
import { LONG_HEADER, PAGE_BYTES, parseSegmentHeader, type SegmentHeader, SHORT_HEADER, WINDOW_BYTES } from "./page.ts";
import { RM, type WalRecord } from "./record.ts";
import type { Route } from "./route.ts";
import { hidesLaterRecord, isUnwrittenFrom } from "./tail.ts";

export interface WalScan {
  /** A record's start, or a segment's. */
  from: Lsn;
  /** Sees checkpoints, commits and the like, and whatever else is asked for below. It returns true to stop. */
  visit(record: WalRecord): boolean;
  /** Further resource managers whose records to visit. */
  rmids?: readonly number[];
  /** Also visit the heap's updates in place, which are rare. */
  inPlaceUpdates?: boolean;
  /** Also visit the records that are nothing but images of pages. */
  pageImages?: boolean;
  /** Visit and checksum every record; several times slower. */
  thorough?: boolean;
  /** The cluster that the WAL must belong to, where known. */
  systemId?: bigint | null;
}

/** Rewrites fetched segments in place. Every record keeps its position. */
export interface WalTransform {
  /** Takes a part of a segment that has been read, and writes it back. Parts and segments come in order. */
  next(file: number, window: Buffer, length: number, position: number): void;
  /** The segment last read cannot be finished without the next. */
  readonly isUndecided: boolean;
  /** Does the same to another copy of a segment that `next` has seen. */
  again(path: string, segment: number): void;
  /** Makes the changes that had to wait for the next segment. */
  finish(file: number, segment: number): void;
}

/** "ended": the segment was unfinished, and all that was written to it has been read. */
export type SegmentOutcome = "more" | "stopped" | "ended";

/** Reads a route's segments one after another, and proves each: size, magic, cluster, address, timeline, record chain. */
export class WalReader {
  /** The header of the segment last read. */
  header: SegmentHeader | null = null;
  /** It is given each part of a file once that has been proved, which saves reading it twice. */
  transform: WalTransform | undefined;
  readonly clock = new WalClock();
  private readonly decoder: Decoder;
  private readonly origin: Lsn;
  private readonly buffer = Buffer.from(new ArrayBuffer(WINDOW_BYTES));
  private readonly words = new Uint32Array(this.buffer.buffer);
  private watched = Number.POSITIVE_INFINITY;
  private forks: number[];
  private checkEverything = false;

  constructor(
    readonly route: Route,
    readonly reading: WalScan,
  ) {
    const { geometry, lineage } = route;
    this.origin = geometry.startOf(geometry.segmentAt(reading.from));
    this.decoder = new Decoder(this.origin, geometry.segmentBytes, reading, (record) => this.inspect(record));
    const later = lineage.slice(1).filter(({ begins }) => begins > reading.from);
    this.forks = later.map(({ begins }) => Number(begins - this.origin));
  }

  /** The server's clock, as of the records passed so far. */
  get lastTime(): Micros | null {
    return this.clock.time;
  }

  /** The last complete record. */
  get last(): { start: Lsn; end: Lsn } | null {
    const { lastFrom, lastTo } = this.decoder;
    return lastFrom < 0 ? null : { start: this.origin + BigInt(lastFrom), end: this.origin + BigInt(lastTo) };
  }

  /** The start of a record that is only partly read and will be visited. */
  get undecided(): Lsn | null {
    const { pending } = this.decoder;
    return pending?.parts ? this.origin + BigInt(pending.from) : null;
  }

  /** Also visit every record that ends at or after this position. */
  watch(from: Lsn | null): void {
    this.watched = from === null ? Number.POSITIVE_INFINITY : Number(from - this.origin);
    this.aim();
  }

  requireIntact(record: WalRecord): void {
    if (!record.isIntact()) throw this.damage(record.from, "a record fails its checksum", record.to - 1);
  }

  /** The file was just written, so reading it costs less than a hop to the thread pool would. */
  async read(segment: FetchedSegment): Promise<SegmentOutcome> {
    const file = openSync(segment.path, this.transform ? "r+" : "r");
    try {
      return await this.readFile(file, segment);
    } catch (error) {
      if (error instanceof DrillError && segment.unfinished && this.isAtPromotion(segment.number)) return "ended";
      throw error;
    } finally {
      closeSync(file);
    }
  }

  /** A promoted standby archives the segment that it was receiving, with leftovers of the file's last use after the end. */
  private isAtPromotion(segment: number): boolean {
    const { last, route } = this;
    return route.leftAt.some((fork) => (last ? last.end === fork : route.geometry.segmentAt(fork) === segment));
  }

  private async readFile(file: number, segment: FetchedSegment): Promise<SegmentOutcome> {
    const { segmentBytes } = this.route.geometry;
    const { size } = fstatSync(file);
    const damaged = (cause: string): DrillError => walCorrupt(segment.listedAs, cause, this.lastTime);
    if (size > segmentBytes || (size < segmentBytes && !segment.unfinished)) {
      throw damaged(`it has ${size} bytes instead of ${segmentBytes}`);
    }
    const address = this.route.geometry.startOf(segment.number);
    const base = Number(address - this.origin);
    // Where unfinished WAL stops is our decision alone, so every record in it is checked.
    this.checkEverything = segment.unfinished || this.reading.thorough === true;
    this.aim();

    const step = await this.decodeFile(file, size, address, base, damaged);
    if (step instanceof Break) {
      const offset = step.position - base;
      const unwritten = step.blank && isUnwrittenFrom(file, offset, address, segmentBytes);
      if (segment.unfinished && unwritten) return "ended";
      throw this.damage(
        Math.min(step.position, this.decoder.pending?.from ?? step.position),
        step.cause,
        Math.max(step.position, base),
      );
    }
    const { pending } = this.decoder;
    if (step === "more" && pending && hidesLaterRecord(file, pending.from - base, address)) {
      throw this.damage(pending.from, "a record's length is wrong");
    }
    return step === "stopped" ? "stopped" : "more";
  }

  private async decodeFile(
    file: number,
    size: number,
    address: Lsn,
    base: number,
    damaged: (cause: string) => Error,
  ): Promise<Step> {
    const { buffer, words, decoder } = this;
    const { segmentBytes } = this.route.geometry;
    const entry = base === 0 ? Number(this.reading.from - this.origin) : 0;
    const [low, high] = [Number(address & 0xffffffffn), Number(address >> 32n)];
    const owner =
      this.route.lineage.findLast(({ begins }) => begins < address + BigInt(segmentBytes)) ?? this.route.lineage[0];
    const [timeline, ownedFrom] = [owner?.timeline ?? 0, Number((owner?.begins ?? 0n) - address)];
    decoder.readableTo = base + size;

    const decodeWindow = (window: number): Step => {
      for (let page = 0, offset = window; page < WINDOW_BYTES; page += PAGE_BYTES, offset += PAGE_BYTES) {
        if (offset + PAGE_BYTES <= entry) continue;
        const word = page >> 2;
        const current =
          buffer.readUInt16LE(page) === this.header?.magic &&
          words[word + 2] === low + offset &&
          words[word + 3] === high;
        if (!current || offset + SHORT_HEADER > size) return new Break(base + offset, "a page's header is wrong", true);
        const written = words[word + 1] ?? 0;
        if (offset >= ownedFrom ? written !== timeline : written > timeline) {
          return new Break(base + offset, `a page belongs to timeline ${written}`);
        }
        const header = offset === 0 ? LONG_HEADER : SHORT_HEADER;
        const step = decoder.decodePage(
          buffer,
          words,
          page,
          base + offset,
          header,
          entry > offset ? entry - offset : undefined,
        );
        if (step !== "more") return step;
      }
      return "more";
    };

    for (let window = 0; window < segmentBytes; window += WINDOW_BYTES) {
      await letOthersRun();
      const bytesRead = readSync(file, buffer, 0, WINDOW_BYTES, window);
      buffer.fill(0, bytesRead);
      if (window === 0) {
        if (size < LONG_HEADER || words[0] === 0) return new Break(base, "it is blank", true);
        this.acceptHeader(address, damaged);
      }
      const step = decodeWindow(window);
      this.transform?.next(file, buffer, bytesRead, Number(address) + window);
      if (step !== "more") return step;
    }
    return "more";
  }

  private acceptHeader(address: Lsn, damaged: (cause: string) => Error): void {
    const header = parseSegmentHeader(this.buffer);
    if (!header) throw damaged("it does not begin like a WAL segment");
    const expected = this.reading.systemId ?? this.header?.systemId ?? header.systemId;
    if (header.systemId !== expected)
      throw damaged(`it is from another cluster (system identifier ${header.systemId}, not ${expected})`);
    if (header.magic !== (this.header ?? header).magic) throw damaged("it is from another version of PostgreSQL");
    if (header.segmentBytes !== this.route.geometry.segmentBytes)
      throw damaged(`it claims a size of ${header.segmentBytes} bytes`);
    if (header.address !== address)
      throw damaged(`it holds the WAL at ${formatLsn(header.address)}, not ${formatLsn(address)}`);
    this.header = header;
    this.decoder.record.major = header.major ?? 0;
  }

  private aim(): void {
    this.decoder.watchFrom = this.checkEverything
      ? 0
      : Math.min(this.watched, (this.forks[0] ?? Number.POSITIVE_INFINITY) + 1);
  }

  private inspect(record: WalRecord): boolean {
    const time = timeOf(record);
    // A checksum for every commit is too dear; one for every jump keeps a damaged time from being believed.
    const jumps = time !== null && Math.abs(time - (this.lastTime ?? 0)) > ONE_SECOND;
    if (this.checkEverything || jumps || (record.rmid === RM.xlog && record.length < 256)) this.requireIntact(record);
    if (record.from >= (this.forks[0] ?? Number.POSITIVE_INFINITY)) {
      // The parent's segment under the child's name is valid in every other way.
      if (record.rmid !== RM.xlog || isXlog(record, XLOG.switch))
        throw this.damage(record.from, "its timeline does not begin where the history file says");
      this.forks.shift();
      this.aim();
    }
    const stop = this.reading.visit(record);
    if (time !== null) this.clock.note(record, time);
    return stop;
  }

  /** A record can span segments, and then either may hold the damage. */
  private damage(from: number, cause: string, to: number = from): DrillError {
    const nameAt = (position: number): string =>
      this.route.nameAt(this.route.geometry.segmentAt(this.origin + BigInt(position)));
    const names = [...new Set([nameAt(to), nameAt(from)])].join(" or ");
    return walCorrupt(names, `${cause}, at ${formatLsn(this.origin + BigInt(from))}`, this.lastTime);
  }
}
