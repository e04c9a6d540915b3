import { asKey, type ColumnLayout, Columns, entryData, firstValueOf, integerAt, UNKNOWN_VALUE } from "./columns.ts";
import { absorbBytes, absorbInteger, mix } from "./digest.ts";
import { BYTES, type CopyFiles } from "./files.ts";
import { indexPageAt, readEntries } from "./index-entries.ts";
import type { IndexFiles } from "./job.ts";
import { PlaceSet } from "./place-set.ts";
import type { RowSink, VisibleRows } from "./visible-rows.ts";

/**
 * Holds a B-tree's keys against its table's. Each visible row adds a digest of its place and its key to one sum, and each
 * entry of such a row takes its own away, so the order does not matter and nothing is kept for a row.
 */
export class TreeKeys implements RowSink {
  /** A row whose key another visible row has too, though the index is unique. */
  duplicate: string | undefined;
  /** Of the first column, supposing that it is an integer, in the rows that the index has. */
  greatest = Number.NEGATIVE_INFINITY;
  private balance = 0;
  private readonly inRow: number[] = [];
  private readonly rowColumns: Columns;
  private readonly entryColumns: Columns;
  /** 4 or 8 if the key is one value of that size, as most are, which then takes a shorter way. Otherwise 0. */
  private readonly integerBytes: number;
  private readonly checksUniqueness: boolean;
  /** The rows whose key the table does not hold as it is. */
  private skipped: PlaceSet | undefined;
  /** Of a partial index, the rows that it has. */
  private members: PlaceSet | undefined;
  private entry = 0;
  private entryKey = 0;
  /** Without the included columns. */
  private entryKeyAlone = 0;
  /** Of the page's last visible row, or -1. */
  private lastEntry = -1;
  private lastKeyAlone = 0;

  constructor(
    readonly index: IndexFiles,
    layout: ColumnLayout[],
    private readonly tablePages: number,
    private readonly pageBytes: number,
  ) {
    const entryLayout: ColumnLayout[] = [];
    for (const number of index.columns) {
      const column = layout[number - 1] as ColumnLayout;
      this.inRow.push(number - 1);
      entryLayout.push(entryLayout.length < index.keyCount ? asKey(column) : column);
    }
    this.rowColumns = new Columns(layout.slice(0, Math.max(...index.columns)), pageBytes);
    this.entryColumns = new Columns(entryLayout, pageBytes);
    const { length, alignment } = entryLayout[0] as ColumnLayout;
    this.integerBytes = entryLayout.length === 1 && (length === 4 || length === 8) && alignment >= 4 ? length : 0;
    this.checksUniqueness = index.isUnique && index.columns.length >= index.keyCount;
  }

  get agree(): boolean {
    return this.balance === 0;
  }

  get hasSkippedRows(): boolean {
    return this.skipped !== undefined;
  }

  /** Before the table is read. A partial index is thus read twice. */
  prepare(files: CopyFiles): void {
    if (!this.index.isSelective) return;
    const members = new PlaceSet(this.tablePages);
    const entry = (block: number, slot: number, isKilled: boolean): void => {
      if (!isKilled) members.add(block, slot);
    };
    const sink = { mayBeOrphaned: false, entry };
    files.eachPage(this.index.path, (page) => readEntries("btree", indexPageAt(page, this.pageBytes), sink));
    this.members = members;
  }

  addRows({ block, count, places, lengths, roots }: VisibleRows): void {
    const { members, rowColumns, integerBytes } = this;
    let sum = 0;
    let greatest = Number.NEGATIVE_INFINITY;
    for (let n = 0; n < count; n++) {
      const slot = roots[n] as number;
      if (members && !members.has(block, slot)) continue;
      const at = integerBytes === 0 ? -1 : rowColumns.findLastQuickly(places[n] as number);
      if (at < 0) this.addRow(places[n] as number, lengths[n] as number, block, slot);
      else {
        sum = (sum + withPlace(absorbInteger(at, integerBytes), block, slot)) | 0;
        greatest = Math.max(greatest, integerAt(at, integerBytes));
      }
    }
    this.balance = (this.balance + sum) | 0;
    this.greatest = Math.max(this.greatest, greatest);
  }

  beginPage(): void {
    this.lastEntry = -1;
  }

  /** For the calls of `addEntry` that follow. */
  readKey(entry: number): void {
    this.entry = entry;
    const at = this.integerBytes === 0 ? -1 : firstValueOf(entry);
    if (at < 0) this.readColumns(entry);
    else {
      this.entryKey = absorbInteger(at, this.integerBytes);
      this.entryKeyAlone = this.entryKey;
    }
  }

  addEntry(block: number, slot: number): void {
    if (this.checksUniqueness) {
      if (this.entryKeyAlone === this.lastKeyAlone && this.repeatsLastKey()) this.duplicate ??= `(${block},${slot})`;
      this.lastEntry = this.entry;
      this.lastKeyAlone = this.entryKeyAlone;
    }
    if (!this.skipped?.has(block, slot)) this.balance = (this.balance - withPlace(this.entryKey, block, slot)) | 0;
  }

  private readColumns(entry: number): void {
    const { entryColumns, index } = this;
    const { starts, sizes } = entryColumns;
    entryColumns.findInEntry(entry);
    let digest = 0;
    for (let n = 0; n < index.columns.length; n++) {
      digest = absorbBytes(digest, starts[n] as number, sizes[n] as number);
      if (n < index.keyCount) this.entryKeyAlone = digest;
    }
    this.entryKey = digest;
  }

  private addRow(row: number, rowBytes: number, block: number, slot: number): void {
    const { rowColumns, inRow } = this;
    const { starts, sizes } = rowColumns;
    rowColumns.findInRow(row, rowBytes);
    let digest = 0;
    for (let n = 0; n < inRow.length; n++) {
      const column = inRow[n] as number;
      if (sizes[column] === UNKNOWN_VALUE) {
        this.skipped ??= new PlaceSet(this.tablePages);
        this.skipped.add(block, slot);
        this.greatest = Number.POSITIVE_INFINITY;
        return;
      }
      digest = absorbBytes(digest, starts[column] as number, sizes[column] as number);
    }
    this.balance = (this.balance + withPlace(digest, block, slot)) | 0;
    const first = inRow[0] as number;
    const size = sizes[first] as number;
    if (size === 2 || size === 4 || size === 8)
      this.greatest = Math.max(this.greatest, integerAt(starts[first] as number, size));
  }

  /** The same bytes are equal in any order, and equal keys are neighbours. NULLs are equal to nothing. */
  private repeatsLastKey(): boolean {
    if (this.lastEntry < 0) return false;
    const [last, own] = [this.keyBytes(this.lastEntry), this.keyBytes(this.entry)];
    return last !== undefined && own !== undefined && Buffer.compare(last, own) === 0;
  }

  private keyBytes(entry: number): Uint8Array | undefined {
    const { starts, sizes } = this.entryColumns;
    const last = this.index.keyCount - 1;
    this.entryColumns.findInEntry(entry);
    for (let n = 0; n <= last; n++) if ((sizes[n] as number) < 0) return undefined;
    return BYTES.subarray(entryData(entry), (starts[last] as number) + (sizes[last] as number));
  }
}

function withPlace(key: number, block: number, slot: number): number {
  return mix(key, (Math.imul(block, 2053) + slot) | 0);
}
