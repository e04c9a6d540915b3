import { BrinSummaries } from "./brin.ts";
import { type ColumnLayout, Columns, integerAt, NULL_VALUE, parseLayout, UNKNOWN_VALUE } from "./columns.ts";
import type { CopyFiles } from "./files.ts";
import type { GreatestValue, TableFiles } from "./job.ts";
import { TreeKeys } from "./tree-keys.ts";

const INTEGER_BYTES = [2, 4, 8];

/** Hands each visible row of a table to the indexes whose keys can be held against it. */
export class TableKeys {
  readonly trees: TreeKeys[] = [];
  readonly summaries: BrinSummaries[] = [];
  readonly greatest: GreatestValue[] = [];
  private readonly columns: Columns;

  constructor(table: TableFiles, pageBytes: number) {
    const layout = table.layout ? parseLayout(table.layout) : [];
    let lastNeeded = 0;
    const need = ({ columns }: { columns: number[] }): boolean => {
      const last = Math.max(...columns);
      if (columns.length === 0 || last > layout.length) return false;
      lastNeeded = Math.max(lastNeeded, last);
      return true;
    };
    for (const index of table.indexes) {
      if (!need(index)) continue;
      this.trees.push(new TreeKeys(index, layout, table.pages, pageBytes));
      const column = index.columns[0] as number;
      const mayBeInteger = INTEGER_BYTES.includes((layout[column - 1] as ColumnLayout).length);
      if (index.isUnique && mayBeInteger) this.greatest.push({ column, value: -Infinity });
    }
    for (const index of table.brins) if (need(index)) this.summaries.push(new BrinSummaries(index, layout, pageBytes));
    this.columns = new Columns(layout.slice(0, lastNeeded), pageBytes);
  }

  /** Before the table is read. */
  prepare(files: CopyFiles): void {
    for (const tree of this.trees) tree.prepare(files);
    for (const summaries of this.summaries) summaries.read(files);
  }

  /** `slot` is where the row's chain of versions begins. */
  addRow(row: number, rowBytes: number, block: number, slot: number): void {
    const { columns, trees, summaries, greatest } = this;
    columns.findInRow(row, rowBytes);
    for (let n = 0; n < trees.length; n++) (trees[n] as TreeKeys).addRow(columns, block, slot);
    for (let n = 0; n < summaries.length; n++) (summaries[n] as BrinSummaries).addRow(columns, block, slot);
    for (let n = 0; n < greatest.length; n++) this.raise(greatest[n] as GreatestValue);
  }

  private raise(greatest: GreatestValue): void {
    const size = this.columns.sizes[greatest.column - 1] as number;
    if (size === NULL_VALUE) return;
    const value =
      size === UNKNOWN_VALUE ? Infinity : integerAt(this.columns.starts[greatest.column - 1] as number, size);
    if (value > greatest.value) greatest.value = value;
  }
}
