import { PAGE_HEADER_BYTES } from "../../../wal/data-page.ts";
import { type ColumnLayout, Columns, NULL_VALUE, UNKNOWN_VALUE } from "./columns.ts";
import { BYTES, blockAt, type CopyFiles, longAt, wordAt } from "./files.ts";
import type { BrinFiles } from "./job.ts";
import { lengthOf, linePointer, offsetOf, slotCount } from "./page.ts";
import type { RowSink, VisibleRows } from "./visible-rows.ts";

const META = { magic: 0xa8109cfa, pagesPerRangeAt: 8, lastMapPageAt: 12 };
const [SPECIAL_BYTES, TID_BYTES, SUMMARY_PAGE] = [8, 6, 0xf093];
const SUMMARY = { infoAt: 4, nullsAt: 5, offsetMask: 0x1f, empty: 0x20, placeholder: 0x40, hasNullBits: 0x80 };

/** A range's record: its state and where the map says that its summary is, then `COLUMN_FIELDS` for each column. */
const [STATE, BLOCK, SLOT, RANGE_FIELDS] = [0, 1, 2, 3];
/** Every search reads a range that has no summary. */
const [UNSUMMARIZED, AWAITED, SUMMARIZED] = [0, 1, 2];
/** Each bound is two fields, the high half first. */
const [ADMITS, MIN, MAX, COLUMN_FIELDS] = [0, 1, 3, 5];
const [NULLS, VALUES] = [1, 2];

/** A BRIN index's least and greatest values, which are read first and then held against each visible row. */
export class BrinSummaries implements RowSink {
  problem: string | undefined;
  hasSkippedRows = false;
  private pagesPerRange = 0;
  private readonly rangesAPage: number;
  private readonly recordFields: number;
  private readonly lengths: number[];
  /** For each page of the range map, its ranges' records. */
  private readonly records: Int32Array[] = [];
  private readonly columns: Columns;
  private awaited = 0;

  constructor(
    readonly index: BrinFiles,
    layout: ColumnLayout[],
    private readonly pageBytes: number,
  ) {
    this.rangesAPage = Math.floor((pageBytes - PAGE_HEADER_BYTES - SPECIAL_BYTES) / TID_BYTES);
    this.recordFields = RANGE_FIELDS + COLUMN_FIELDS * index.columns.length;
    this.lengths = index.columns.map((number) => (layout[number - 1] as ColumnLayout).length);
    this.columns = new Columns(layout.slice(0, Math.max(...index.columns)), pageBytes);
  }

  /** Before the table is read. */
  prepare(files: CopyFiles): void {
    let lastMapPage = 0;
    files.eachPage(this.index.path, (page, block) => {
      const content = page + PAGE_HEADER_BYTES;
      if (block === 0) {
        if (longAt(content) === META.magic) this.pagesPerRange = longAt(content + META.pagesPerRangeAt);
        lastMapPage = longAt(content + META.lastMapPageAt);
      } else if (this.pagesPerRange === 0) return;
      else if (block <= lastMapPage) this.readMap(content);
      else if (wordAt(page + this.pageBytes - 2) === SUMMARY_PAGE) this.readSummaries(page, block);
    });
    if (this.pagesPerRange === 0) this.problem = "its metapage is missing or malformed";
    // One WAL record moves a summary and tells the map.
    else if (this.awaited > 0 || this.records.length < lastMapPage)
      this.problem = "its range map leads to summaries that are not there";
  }

  addRows({ block, count, places, lengths, roots }: VisibleRows): void {
    if (this.problem) return;
    const range = Math.floor(block / this.pagesPerRange);
    const records = this.records[Math.floor(range / this.rangesAPage)];
    const record = (range % this.rangesAPage) * this.recordFields;
    if (records?.[record + STATE] !== SUMMARIZED) return;
    for (let n = 0; n < count; n++) {
      this.columns.findInRow(places[n] as number, lengths[n] as number);
      if (!this.admitsRow(records, record))
        this.problem ??= `its summary of block ${block} leaves out the row at (${block},${roots[n]})`;
    }
  }

  private admitsRow(records: Int32Array, record: number): boolean {
    const { starts, sizes } = this.columns;
    for (let n = 0; n < this.lengths.length; n++) {
      const column = (this.index.columns[n] as number) - 1;
      const size = sizes[column] as number;
      if (size === UNKNOWN_VALUE) this.hasSkippedRows = true;
      else if (!admits(records, record + RANGE_FIELDS + n * COLUMN_FIELDS, starts[column] as number, size))
        return false;
    }
    return true;
  }

  private readMap(content: number): void {
    const records = new Int32Array(this.rangesAPage * this.recordFields);
    this.records.push(records);
    for (let n = 0; n < this.rangesAPage; n++) {
      const tid = content + n * TID_BYTES;
      if (wordAt(tid + 4) === 0) continue;
      records.set([AWAITED, blockAt(tid), wordAt(tid + 4)], n * this.recordFields);
      this.awaited++;
    }
  }

  private readSummaries(page: number, block: number): void {
    for (let slot = 1, slots = slotCount(page, this.pageBytes); slot <= slots; slot++) {
      const pointer = linePointer(page, slot);
      if (lengthOf(pointer) === 0) continue;
      const summary = page + offsetOf(pointer);
      const range = longAt(summary) / this.pagesPerRange;
      const records = this.records[Math.floor(range / this.rangesAPage)];
      if (!records || !Number.isInteger(range)) continue;
      const record = records.subarray((range % this.rangesAPage) * this.recordFields);
      if (record[STATE] !== AWAITED || record[BLOCK] !== block || record[SLOT] !== slot) continue;
      this.awaited--;
      this.readSummary(summary, record);
    }
  }

  private readSummary(summary: number, record: Int32Array): void {
    const info = BYTES[summary + SUMMARY.infoAt] as number;
    record[STATE] = info & SUMMARY.placeholder ? UNSUMMARIZED : SUMMARIZED;
    if (info & (SUMMARY.placeholder | SUMMARY.empty)) return;
    // A bit for each column says that it has only NULLs, and then one for each that it has some.
    const isSet = (bit: number): boolean =>
      (info & SUMMARY.hasNullBits) !== 0 &&
      ((BYTES[summary + SUMMARY.nullsAt + (bit >> 3)] as number) & (1 << (bit & 7))) !== 0;
    let at = summary + (info & SUMMARY.offsetMask);
    for (const [n, size] of this.lengths.entries()) {
      const fields = RANGE_FIELDS + n * COLUMN_FIELDS;
      record[fields + ADMITS] = isSet(n) ? NULLS : VALUES | (isSet(this.lengths.length + n) ? NULLS : 0);
      if (isSet(n)) continue;
      at = (at + size - 1) & -size;
      record.set([highHalf(at, size), lowHalf(at, size)], fields + MIN);
      record.set([highHalf(at + size, size), lowHalf(at + size, size)], fields + MAX);
      at += 2 * size;
    }
  }
}

function admits(records: Int32Array, fields: number, at: number, size: number): boolean {
  const admitted = records[fields + ADMITS] as number;
  if (size === NULL_VALUE) return (admitted & NULLS) !== 0;
  const [high, low] = [highHalf(at, size), lowHalf(at, size)];
  const fromMin = high - (records[fields + MIN] as number) || low - (records[fields + MIN + 1] as number);
  const fromMax = high - (records[fields + MAX] as number) || low - (records[fields + MAX + 1] as number);
  return (admitted & VALUES) !== 0 && fromMin >= 0 && fromMax <= 0;
}

/** The halves of a signed integer of 2, 4 or 8 bytes, as signed numbers that sort as it does. */
function highHalf(at: number, size: number): number {
  return size === 2 ? wordAt(at) << 16 : longAt(at + size - 4) | 0;
}

function lowHalf(at: number, size: number): number {
  return size === 8 ? longAt(at) ^ 0x80000000 : 0;
}
