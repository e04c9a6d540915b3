import { BYTES, longAt, wordAt } from "./files.ts";
import { INFOMASK, INFOMASK2, ROW_HEADER_BYTES } from "./row-version.ts";

/** In place of a value's size. An unknown one is compressed, stored elsewhere or not at all, or malformed. */
export const [NULL_VALUE, UNKNOWN_VALUE] = [-1, -2];
/** As `attlen`. */
const [VARIABLE, C_STRING, NAME] = [-1, -2, 64];
const ALIGNMENTS: Record<string, number> = { c: 1, s: 2, i: 4, d: 8 };
const [HAS_NULLS, COLUMN_COUNT_MASK, DATA_OFFSET_AT] = [1, 0x7ff, 22];
const ENTRY = { infoAt: 6, hasNulls: 0x8000, sizeMask: 0x1fff, headerBytes: 8, withNullsBytes: 16 };
const [TOAST_POINTER, TOAST_POINTER_BYTES] = [1, 18];

export interface ColumnLayout {
  /** As pg_attribute's `attlen`. */
  length: number;
  alignment: number;
  /** Rows from before it was added hold a default that only the catalog has. */
  hasMissingValue: boolean;
}

/** See `TableFiles.layout`. */
export function parseLayout(layout: string): ColumnLayout[] {
  return layout.split(" ").map((column) => ({
    length: Number.parseInt(column, 10),
    alignment: ALIGNMENTS[column.at(-2) as string] ?? 1,
    hasMissingValue: column.endsWith("t"),
  }));
}

/** A B-tree stores a key of the type `name` without its padding. */
export function asKey(column: ColumnLayout): ColumnLayout {
  const { length, alignment, hasMissingValue } = column;
  // A spread would give it another hidden class, and have the scan's loops compiled again.
  return length === NAME && alignment === 1 ? { length: C_STRING, alignment, hasMissingValue } : column;
}

/** A signed integer of 2, 4 or 8 bytes. Beyond 2^53 it is rounded, which never reverses the order of two. */
export function integerAt(at: number, size: number): number {
  if (size === 2) return (wordAt(at) << 16) >> 16;
  return size === 4 ? longAt(at) | 0 : (longAt(at + 4) | 0) * 2 ** 32 + longAt(at);
}

/** Where an index entry's values begin. */
export function entryData(entry: number): number {
  return entry + (wordAt(entry + ENTRY.infoAt) & ENTRY.hasNulls ? ENTRY.withNullsBytes : ENTRY.headerBytes);
}

/** Where an index entry has its first value, or -1 if any is NULL. */
export function firstValueOf(entry: number): number {
  return wordAt(entry + ENTRY.infoAt) & ENTRY.hasNulls ? -1 : entry + ENTRY.headerBytes;
}

function fixedOffsetOfLast(layout: ColumnLayout[]): number {
  let [start, end] = [-1, 0];
  for (const { length, alignment } of layout) {
    if (length < 0) return -1;
    start = (end + alignment - 1) & -alignment;
    end = start + length;
  }
  return start;
}

/** Finds the first columns' values, without their headers, in a row or an index entry of the pages that were read last. */
export class Columns {
  readonly starts: number[] = [];
  readonly sizes: number[] = [];
  /** Where the last column lies in a row's data if none up to it is NULL, or -1 if that varies. */
  private readonly lastOffset: number;
  /** Those columns' bits in the first byte of a row's map of NULLs. */
  private readonly presentBits: number;
  /** An index may compress a longer value that its table holds as it is. */
  private readonly longestPlain: number;

  constructor(
    private readonly layout: ColumnLayout[],
    pageBytes: number,
  ) {
    for (let n = 0; n < layout.length; n++) {
      this.starts.push(0);
      this.sizes.push(NULL_VALUE);
    }
    this.longestPlain = pageBytes / 16 - 16;
    this.lastOffset = layout.length <= 8 ? fixedOffsetOfLast(layout) : -1;
    this.presentBits = (1 << layout.length) - 1;
  }

  /** Where a row has the last column, or -1 if it takes `findInRow` to say. */
  findLastQuickly(row: number): number {
    if (this.lastOffset < 0 || (wordAt(row + INFOMASK2) & COLUMN_COUNT_MASK) < this.layout.length) return -1;
    const absent = wordAt(row + INFOMASK) & HAS_NULLS ? ~(BYTES[row + ROW_HEADER_BYTES] as number) : 0;
    return absent & this.presentBits ? -1 : row + (BYTES[row + DATA_OFFSET_AT] as number) + this.lastOffset;
  }

  findInRow(row: number, rowBytes: number): void {
    const nulls = wordAt(row + INFOMASK) & HAS_NULLS ? row + ROW_HEADER_BYTES : 0;
    const stored = wordAt(row + INFOMASK2) & COLUMN_COUNT_MASK;
    this.find(row + (BYTES[row + DATA_OFFSET_AT] as number), row + rowBytes, nulls, stored);
  }

  findInEntry(entry: number): void {
    const info = wordAt(entry + ENTRY.infoAt);
    const nulls = info & ENTRY.hasNulls ? entry + ENTRY.headerBytes : 0;
    this.find(entryData(entry), entry + (info & ENTRY.sizeMask), nulls, this.layout.length);
  }

  private find(data: number, end: number, nulls: number, stored: number): void {
    const { layout, starts, sizes } = this;
    let at = data;
    for (let n = 0; n < layout.length; n++) {
      const { length, alignment, hasMissingValue } = layout[n] as ColumnLayout;
      if (n >= stored || (nulls !== 0 && !((BYTES[nulls + (n >> 3)] as number) & (1 << (n & 7))))) {
        sizes[n] = n >= stored && hasMissingValue ? UNKNOWN_VALUE : NULL_VALUE;
        continue;
      }
      // A value with a one-byte header is not aligned, and padding is zeros.
      if (length !== VARIABLE || BYTES[at] === 0) at = (at + alignment - 1) & -alignment;
      starts[n] = at;
      if (length === VARIABLE) at += this.findVariable(n, at);
      else if (alignment === 1 && (length === NAME || length === C_STRING)) at += this.findName(n, at, length);
      else {
        sizes[n] = length;
        at += length;
      }
      if (at > end || at > BYTES.length) sizes[n] = UNKNOWN_VALUE;
    }
  }

  /** Returns the bytes that it takes up. */
  private findVariable(n: number, at: number): number {
    const first = BYTES[at] as number;
    const headerBytes = first & 1 ? 1 : 4;
    const bytes = first === TOAST_POINTER ? TOAST_POINTER_BYTES : first & 1 ? first >> 1 : longAt(at) >>> 2;
    const isPlain = first !== TOAST_POINTER && (first & 3) !== 2 && bytes >= headerBytes;
    this.starts[n] = at + headerBytes;
    this.sizes[n] = isPlain && bytes - headerBytes <= this.longestPlain ? bytes - headerBytes : UNKNOWN_VALUE;
    return Math.min(bytes, BYTES.length);
  }

  private findName(n: number, at: number, length: number): number {
    let size = 0;
    while (size < NAME && BYTES[at + size] !== 0) size++;
    this.sizes[n] = size;
    return length === NAME ? NAME : size + 1;
  }
}
