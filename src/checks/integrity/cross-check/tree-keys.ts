import { asKey, C_STRING, type ColumnLayout, Columns, UNKNOWN_VALUE } from "./columns.ts";
import { mix, mixBytes } from "./digest.ts";
import { BYTES, type CopyFiles } from "./files.ts";
import { indexPageAt, readEntries } from "./index-entries.ts";
import type { IndexFiles } from "./job.ts";
import { PlaceSet } from "./place-set.ts";

/**
 * Holds a B-tree's keys against its table's. Each visible row adds a digest of its place and its key to one sum, and each
 * entry of such a row takes its own away, so the order does not matter and nothing is kept for a row.
 */
export class TreeKeys {
  /** A row whose key another visible row has too, though the index is unique. */
  duplicate: string | undefined;
  private balance = 0;
  private readonly inRow: number[] = [];
  private readonly inEntry: number[] = [];
  private readonly entryColumns: Columns;
  /** The rows whose key the table does not hold as it is. */
  private readonly skipped: PlaceSet;
  /** Of a partial index, the rows that it has. */
  private members: PlaceSet | undefined;
  private entryKey = 0;
  private readonly checksUniqueness: boolean;
  /** 1 if the last key is a name, which has no length, and ends with a zero. */
  private readonly endingBytes: number;
  /** Where the key of the page's last visible row lies, or -1. */
  private lastKeyStart = -1;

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
      this.inEntry.push(entryLayout.length);
      entryLayout.push(entryLayout.length < index.keyCount ? asKey(column) : column);
    }
    this.entryColumns = new Columns(entryLayout, pageBytes);
    this.skipped = new PlaceSet(tablePages);
    this.checksUniqueness = index.isUnique && index.columns.length >= index.keyCount;
    this.endingBytes = entryLayout[index.keyCount - 1]?.length === C_STRING ? 1 : 0;
  }

  get agree(): boolean {
    return this.balance === 0;
  }

  get hasSkippedRows(): boolean {
    return !this.skipped.isEmpty;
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

  /** `slot` is where the row's chain of versions begins. */
  addRow(row: Columns, block: number, slot: number): void {
    if (this.members && !this.members.has(block, slot)) return;
    const { inRow } = this;
    for (let n = 0; n < inRow.length; n++) {
      if (row.sizes[inRow[n] as number] !== UNKNOWN_VALUE) continue;
      this.skipped.add(block, slot);
      return;
    }
    this.balance = (this.balance + withPlace(keyOf(row, inRow), block, slot)) | 0;
  }

  beginPage(): void {
    this.lastKeyStart = -1;
  }

  /** For the calls of `addEntry` that follow. */
  readKey(entry: number): void {
    this.entryColumns.findInEntry(entry);
    this.entryKey = keyOf(this.entryColumns, this.inEntry);
  }

  addEntry(block: number, slot: number): void {
    if (this.checksUniqueness && this.repeatsLastKey()) this.duplicate ??= `(${block},${slot})`;
    if (!this.skipped.isEmpty && this.skipped.has(block, slot)) return;
    this.balance = (this.balance - withPlace(this.entryKey, block, slot)) | 0;
  }

  /** The same bytes are equal in any order, and equal keys are neighbours. NULLs are equal to nothing. */
  private repeatsLastKey(): boolean {
    const { starts, sizes } = this.entryColumns;
    const { keyCount } = this.index;
    const last = this.lastKeyStart;
    this.lastKeyStart = -1;
    for (let n = 0; n < keyCount; n++) if ((sizes[n] as number) < 0) return false;
    const start = this.entryColumns.dataStart;
    this.lastKeyStart = start;
    if (last < 0) return false;
    const length = (starts[keyCount - 1] as number) + (sizes[keyCount - 1] as number) - start;
    for (let n = 0; n < length + this.endingBytes; n++) if (BYTES[last + n] !== BYTES[start + n]) return false;
    return true;
  }
}

function keyOf({ starts, sizes }: Columns, columns: number[]): number {
  let digest = 0;
  for (let n = 0; n < columns.length; n++) {
    const column = columns[n] as number;
    digest = mixBytes(digest, starts[column] as number, sizes[column] as number);
  }
  return digest;
}

function withPlace(key: number, block: number, slot: number): number {
  return mix(mix(key, block), slot);
}
