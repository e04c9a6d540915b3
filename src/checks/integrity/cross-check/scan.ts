import { count } from "../../../core/units.ts";
import { BrinSummaries } from "./brin.ts";
import { parseLayout } from "./columns.ts";
import type { CopyFiles } from "./files.ts";
import { HeapScan } from "./heap.ts";
import { type EntrySink, indexPageAt, readEntries } from "./index-entries.ts";
import type { Contradiction, IndexFiles, ScanJob, TableFiles, TableScan } from "./job.ts";
import { Downlinks, TreeLinks } from "./links.ts";
import { type Metapage, readMetapage } from "./metapages.ts";
import type { RowMap } from "./row-map.ts";
import { stampOf } from "./stamp.ts";
import { Transactions } from "./transactions.ts";
import { TreeKeys } from "./tree-keys.ts";

/** Holds each table against its indexes, its visibility map and the commit log. Each file is read once. */
export function scanTables(job: ScanJob, files: CopyFiles): TableScan[] {
  const { cluster, tables, needsFingerprints, earlier } = job;
  const transactions = new Transactions(files, job);
  return tables.map((table, n) => {
    const stamp = needsFingerprints ? stampOf(table, files, cluster) : undefined;
    if (stamp && earlier?.[n]?.stamp === stamp) return earlier[n];
    transactions.uncommitted = 0;
    const scan = scanTable(table, files, cluster.pageBytes, transactions);
    if (needsFingerprints) scan.fingerprint = [...files.checksums.splice(0), transactions.uncommitted].join(" ");
    // A hint that this fork wrote meanwhile could hide a transaction that commits before the next target.
    if (stamp && transactions.uncommitted === 0 && stamp === stampOf(table, files, cluster)) scan.stamp = stamp;
    return scan;
  });
}

function scanTable(table: TableFiles, files: CopyFiles, pageBytes: number, transactions: Transactions): TableScan {
  const scan: TableScan = { contradictions: [], coverage: [], oddKeys: [], oddLinks: [], uncompared: [], greatest: [] };
  const { trees, summaries } = keysOf(table, pageBytes);
  const sinks = [...trees, ...summaries];
  for (const sink of sinks) sink.prepare(files);
  const heap = new HeapScan(table, pageBytes, transactions, sinks);
  heap.read(files);
  if (heap.problem) return { ...scan, contradictions: [{ oid: table.oid, problem: heap.problem }] };
  scan.rows = heap.visibleRows;
  const compared = new Set<number>();
  for (const { index, problem, hasSkippedRows } of summaries) {
    if (problem) scan.contradictions.push({ oid: index.oid, problem });
    if (!hasSkippedRows) compared.add(index.oid);
  }
  for (const index of table.indexes) {
    const treeKeys = trees.find((tree) => tree.index === index);
    const entries = new IndexScan(index, heap.rows, treeKeys);
    entries.read(files, pageBytes);
    const verdict = entries.verdict(table.oid);
    if ("problem" in verdict) {
      scan.contradictions.push(verdict);
      continue;
    }
    if (treeKeys && !treeKeys.agree) scan.oddKeys.push(index);
    if (treeKeys && !index.isSelective)
      scan.greatest.push({ column: index.columns[0] as number, value: treeKeys.greatest });
    if (!entries.treeLinks.agree) scan.oddLinks.push(index);
    if (treeKeys && !treeKeys.hasSkippedRows && !index.hasExpressions) compared.add(index.oid);
    // No row belongs to an empty file, and a materialized view without data cannot be queried.
    if (index.isSelective && heap.rows.pages > 0)
      scan.coverage.push({ index, rows: verdict.covered, digest: heap.rows.digest() });
  }
  const all = [...[...table.indexes, ...table.brins].map(({ oid }) => oid), ...table.opaque];
  if (heap.rows.pages > 0) scan.uncompared = all.filter((oid) => !compared.has(oid));
  return scan;
}

/** The indexes whose keys can be held against the rows. */
function keysOf(table: TableFiles, pageBytes: number): { trees: TreeKeys[]; summaries: BrinSummaries[] } {
  const layout = table.layout ? parseLayout(table.layout) : [];
  const isKnown = ({ columns }: { columns: number[] }): boolean =>
    columns.length > 0 && Math.max(...columns) <= layout.length;
  const trees: TreeKeys[] = [];
  const summaries: BrinSummaries[] = [];
  for (const index of table.indexes)
    if (isKnown(index)) trees.push(new TreeKeys(index, layout, table.pages, pageBytes));
  for (const index of table.brins) if (isKnown(index)) summaries.push(new BrinSummaries(index, layout, pageBytes));
  return { trees, summaries };
}

/** VACUUM removes a row's entries before it frees the row's line pointer, and a row is in every index before it commits. */
class IndexScan implements EntrySink {
  mayBeOrphaned = false;
  readonly treeLinks = new TreeLinks();
  private readonly downlinks: Downlinks | undefined;
  private hasBeginning = false;
  private metapage: Metapage | undefined;
  private dangling = 0;
  private firstDangling = "";
  private lastBlock = -1;
  private firstRepeated = "";

  constructor(
    private readonly index: IndexFiles,
    private readonly rows: RowMap,
    private readonly keys: TreeKeys | undefined,
  ) {
    if (index.method !== "btree") this.downlinks = new Downlinks(index);
  }

  read(files: CopyFiles, pageBytes: number): void {
    const { path, method } = this.index;
    this.rows.beginIndex();
    files.eachPage(path, (at, block) => {
      const page = indexPageAt(at, pageBytes);
      this.downlinks?.addPage(page);
      if (!page) return;
      if (block === 0) {
        this.hasBeginning = true;
        this.metapage = readMetapage(method, at);
      } else this.metapage?.compare(page.special, block);
      if (this.metapage?.leadsNowhere) return;
      if (method === "btree") this.treeLinks.addPage(page, block);
      this.keys?.beginPage();
      readEntries(method, page, this);
    });
  }

  item(at: number): void {
    this.keys?.readKey(at);
  }

  entry(block: number, slot: number, isKilled: boolean): void {
    const outcome = this.rows.addEntry(block, slot, isKilled);
    if (outcome === "visible") this.keys?.addEntry(block, slot);
    else if (outcome !== "invisible" && !this.mayBeOrphaned) this.noteStray(outcome, block, slot);
  }

  private noteStray(outcome: "dangling" | "repeated", block: number, slot: number): void {
    if (outcome === "dangling") {
      this.dangling++;
      this.firstDangling ||= `(${block},${slot})`;
      this.lastBlock = Math.max(this.lastBlock, block);
    } else this.firstRepeated ||= `(${block},${slot})`;
  }

  verdict(table: number): Contradiction | { covered: number } {
    const { oid, method, isSelective } = this.index;
    if (!this.hasBeginning) return { oid, problem: "its first page is blank or missing" };
    const misdirection = this.metapage?.problem() ?? this.downlinks?.problem();
    if (misdirection) return { oid, problem: misdirection };
    if (this.lastBlock >= this.rows.pages) {
      const problem = `its file is cut short: it ends before block ${this.lastBlock}, which has rows according to`;
      return { oid: table, problem, witness: oid };
    }
    if (this.dangling > 0) {
      const problem = `rows are missing, such as ${this.firstDangling}, according to ${count(this.dangling, "pointer")} in`;
      return { oid: table, problem, witness: oid };
    }
    // GIN has an entry for each key of a row, and a hash bucket's split leaves copies behind.
    if (this.firstRepeated && method !== "gin" && method !== "hash")
      return { oid, problem: `it has the row at ${this.firstRepeated} twice` };
    if (this.keys?.duplicate)
      return { oid, problem: `it is unique, but the row at ${this.keys.duplicate} repeats a key` };
    const { covered, lacking, firstBlock } = this.rows.tally();
    if (lacking === 0 || isSelective) return { covered };
    return { oid, problem: `it lacks ${count(lacking, "row")} of its table, the first in block ${firstBlock}` };
  }
}
