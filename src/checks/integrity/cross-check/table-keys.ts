import { BrinSummaries } from "./brin.ts";
import { Columns, parseLayout } from "./columns.ts";
import type { CopyFiles } from "./files.ts";
import type { TableFiles } from "./job.ts";
import { TreeKeys } from "./tree-keys.ts";

/** Hands each visible row of a table to the indexes whose keys can be held against it. */
export class TableKeys {
  /** By the index's OID. */
  readonly trees = new Map<number, TreeKeys>();
  readonly summaries: BrinSummaries[];
  private readonly treeList: TreeKeys[];
  private readonly columns: Columns;

  constructor(table: TableFiles, pageBytes: number) {
    const layout = table.layout ? parseLayout(table.layout) : [];
    const isKnown = ({ columns }: { columns: number[] }): boolean =>
      columns.length > 0 && columns.every((number) => number <= layout.length);
    const [trees, brins] = [table.indexes.filter(isKnown), table.brins.filter(isKnown)];
    for (const index of trees) this.trees.set(index.oid, new TreeKeys(index, layout, table.pages, pageBytes));
    this.treeList = [...this.trees.values()];
    this.summaries = brins.map((index) => new BrinSummaries(index, layout, pageBytes));
    const lastNeeded = Math.max(0, ...[...trees, ...brins].flatMap(({ columns }) => columns));
    this.columns = new Columns(layout.slice(0, lastNeeded), pageBytes);
  }

  /** Before the table is read. */
  prepare(files: CopyFiles): void {
    for (const tree of this.treeList) tree.prepare(files);
    for (const summaries of this.summaries) summaries.read(files);
  }

  /** `slot` is where the row's chain of versions begins. */
  addRow(row: number, rowBytes: number, block: number, slot: number): void {
    const { columns, treeList, summaries } = this;
    columns.findInRow(row, rowBytes);
    for (let n = 0; n < treeList.length; n++) (treeList[n] as TreeKeys).addRow(columns, block, slot);
    for (let n = 0; n < summaries.length; n++) (summaries[n] as BrinSummaries).addRow(columns, block, slot);
  }
}
