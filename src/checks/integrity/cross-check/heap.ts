import { LP_DEAD, LP_NORMAL, LP_REDIRECT, PAGE_HEADER_BYTES, PD_FLAGS } from "../../../wal/data-page.ts";
import { BYTES, type CopyFiles, longAt, wordAt } from "./files.ts";
import type { TableFiles } from "./job.ts";
import { lengthOf, linePointer, offsetOf, slotCount, stateOf } from "./page.ts";
import { RowMap } from "./row-map.ts";
import {
  HEAP_ONLY,
  HOT_UPDATED,
  INFOMASK2,
  isFrozen,
  NEXT_SLOT,
  ROW_HEADER_BYTES,
  RowVersions,
  XMIN,
} from "./row-version.ts";
import { BadRow, type Transactions } from "./transactions.ts";
import { type RowSink, VisibleRows } from "./visible-rows.ts";

const PD_ALL_VISIBLE = 4;
/** A page's two bits in the visibility map. */
const [ALL_VISIBLE, ALL_FROZEN] = [1, 2];
/** By slot, for the current page: whether it has a visible version that no chain has led to yet. */
const UNREACHED = new Uint8Array(8192);
/** The slots of the current page at which a chain of several versions may begin. */
const CHAIN_ROOTS = new Uint16Array(8192);
const VISIBLE = new VisibleRows();

/** Reads a table once: holds it against its visibility map and the commit log, and maps its rows for its indexes. */
export class HeapScan {
  readonly rows: RowMap;
  visibleRows = 0;
  /** The first one found. After it the map is incomplete. */
  problem: string | undefined;
  private readonly versions: RowVersions;
  /** The visibility map without its pages' headers. */
  private map = new Uint8Array();
  private slot = 0;

  constructor(
    private readonly table: TableFiles,
    private readonly pageBytes: number,
    transactions: Transactions,
    private readonly sinks: RowSink[],
  ) {
    this.rows = new RowMap(table.indexes.some(({ isSelective }) => isSelective));
    this.versions = new RowVersions(table, transactions);
  }

  read(files: CopyFiles): void {
    if (this.table.hasVisibilityMap) this.map = this.readMap(files);
    const pages = files.eachPage(this.table.path, (page, block) => {
      if (this.problem) return;
      try {
        this.problem = this.scanPage(page, block);
      } catch (error) {
        if (!(error instanceof BadRow)) throw error;
        this.problem = `the row at (${block},${this.slot}) ${error.message}`;
      }
    });
    if (pages === null) this.problem = "its file is missing";
    else this.problem ??= this.checkEnd(pages);
  }

  private readMap(files: CopyFiles): Uint8Array<ArrayBuffer> {
    const parts: Uint8Array[] = [];
    files.eachPage(`${this.table.path}_vm`, (page) => {
      parts.push(BYTES.slice(page + PAGE_HEADER_BYTES, page + this.pageBytes));
    });
    return Buffer.concat(parts);
  }

  private mapBits(block: number): number {
    return ((this.map[block >>> 2] ?? 0) >> (2 * (block & 3))) & 3;
  }

  /** VACUUM clears the map's tail when it truncates a table. */
  private checkEnd(pages: number): string | undefined {
    let end = this.map.length;
    while (end > 0 && this.map[end - 1] === 0) end--;
    for (let block = 4 * end - 1; block >= pages; block--) {
      if (this.mapBits(block) & ALL_VISIBLE)
        return `its file is cut short: it ends before block ${block}, which its visibility map knows`;
    }
    return undefined;
  }

  private scanPage(page: number, block: number): string | undefined {
    const slots = slotCount(page, this.pageBytes);
    const bits = this.mapBits(block);
    const isAllVisible = (wordAt(page + PD_FLAGS) & PD_ALL_VISIBLE) !== 0;
    // A write clears the map only if the page has this flag, so index-only scans would miss every later change too.
    if (bits & ALL_VISIBLE && !isAllVisible)
      return `its visibility map calls block ${block} all-visible, but that page has changed or is blank`;
    this.rows.addPage(slots);
    VISIBLE.begin(block);
    let unreached = 0;
    let chains = 0;
    for (let slot = 1; slot <= slots; slot++) {
      this.slot = slot;
      UNREACHED[slot] = 0;
      const pointer = linePointer(page, slot);
      const state = stateOf(pointer);
      if (state === LP_NORMAL) {
        const row = this.rowAt(page, pointer);
        const isVisible = this.versions.isVisible(row);
        if (isAllVisible && !isVisible) throw new BadRow("is not visible, but its page is marked all-visible");
        if (bits & ALL_FROZEN && !isFrozen(row)) throw new BadRow("is not frozen, though the visibility map says so");
        const flags = wordAt(row + INFOMASK2);
        if (!(flags & HEAP_ONLY)) {
          this.rows.addRoot(slot, isVisible ? slot : 0);
          if (isVisible) VISIBLE.add(row, lengthOf(pointer), slot);
          if (flags & HOT_UPDATED) CHAIN_ROOTS[chains++] = slot;
        } else if (isVisible) {
          UNREACHED[slot] = 1;
          unreached++;
        }
      } else if (state === LP_DEAD || state === LP_REDIRECT) {
        if (state === LP_DEAD && bits & ALL_VISIBLE) throw new BadRow("is dead, but its page is marked all-visible");
        this.rows.addRoot(slot, 0);
        if (state === LP_REDIRECT) CHAIN_ROOTS[chains++] = slot;
      }
    }
    if (unreached > 0 && this.followChains(page, slots, chains) < unreached) {
      this.slot = UNREACHED.indexOf(1);
      throw new BadRow("is cut off from its earlier versions, so no index leads to it");
    }
    this.visibleRows += VISIBLE.count;
    for (const sink of this.sinks) sink.addRows(VISIBLE);
    return undefined;
  }

  private rowAt(page: number, pointer: number): number {
    const offset = offsetOf(pointer);
    if (offset & 3 || lengthOf(pointer) < ROW_HEADER_BYTES || offset + lengthOf(pointer) > this.pageBytes)
      throw new BadRow("has a malformed line pointer");
    return page + offset;
  }

  /**
   * An update that changes no key leaves its indexes pointing at the first version, from which scans follow it.
   * Returns how many visible versions that leads to.
   */
  private followChains(page: number, slots: number, chains: number): number {
    let reached = 0;
    for (let n = 0; n < chains; n++) {
      const root = CHAIN_ROOTS[n] as number;
      const found = this.visibleFrom(page, slots, root);
      if (found === 0) continue;
      reached++;
      UNREACHED[found] = 0;
      this.rows.addRoot(root, found);
      const pointer = linePointer(page, found);
      VISIBLE.add(page + offsetOf(pointer), lengthOf(pointer), root);
    }
    return reached;
  }

  /** The slot of the visible later version in the chain that begins at `root`, or 0. */
  private visibleFrom(page: number, slots: number, root: number): number {
    const first = linePointer(page, root);
    const isRedirect = stateOf(first) === LP_REDIRECT;
    let slot = isRedirect ? offsetOf(first) : root;
    let updater = 0;
    // A damaged chain may be a loop.
    for (let steps = 0; steps < slots && slot >= 1 && slot <= slots; steps++) {
      const pointer = linePointer(page, slot);
      if (stateOf(pointer) !== LP_NORMAL) return 0;
      const row = page + offsetOf(pointer);
      const flags = wordAt(row + INFOMASK2);
      if (steps > 0 && longAt(row + XMIN) !== updater) return 0;
      if (UNREACHED[slot]) return slot;
      if (!(flags & HOT_UPDATED)) return 0;
      this.slot = slot;
      updater = this.versions.updaterOf(row);
      slot = wordAt(row + NEXT_SLOT);
    }
    return 0;
  }
}
