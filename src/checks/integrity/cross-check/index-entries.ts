import { LP_DEAD, LP_NORMAL, PAGE_HEADER_BYTES, PD_LOWER, PD_SPECIAL } from "../../../wal/data-page.ts";
import { BYTES, blockAt, longAt, wordAt } from "./files.ts";
import type { IndexMethod } from "./job.ts";
import { lengthOf, linePointer, offsetOf, slotCount, stateOf } from "./page.ts";

/** Takes the table rows that an index points to. */
export interface EntrySink {
  /** A crash may have left this page outside its index, where VACUUM never removes an entry. */
  mayBeOrphaned: boolean;
  /** Takes a B-tree's item, before its entries. */
  item?(at: number): void;
  entry(block: number, slot: number, isKilled: boolean): void;
}

export interface IndexPage {
  at: number;
  /** Where the access method's own fields begin. */
  special: number;
  slots: number;
}

const TID_BYTES = 6;
export const BTREE = {
  leftAt: 0,
  rightAt: 4,
  levelAt: 8,
  flagsAt: 12,
  leaf: 1,
  root: 2,
  deleted: 4,
  meta: 8,
  halfDead: 16,
  altTid: 0x2000,
  posting: 0x2000,
  countMask: 0x0fff,
};
export const HASH = { maxBucketAtSplitAt: 0, bucketAt: 8, flagsAt: 12, overflow: 1, bucket: 2 };
export const GIST = { flagsAt: 12, leaf: 1, deleted: 2 };
export const SPGIST = { meta: 1, deleted: 2, leaf: 4, live: 0, tidAt: 6 };
export const GIN = {
  flagsAt: 6,
  data: 1,
  leaf: 2,
  deleted: 4,
  meta: 8,
  pending: 16,
  compressed: 128,
  postingTree: 0xffff,
};
const GIN_SLOTS = 2 ** 11;

const READERS: Record<IndexMethod, (page: IndexPage, sink: EntrySink) => void> = {
  btree: readBtree,
  hash(page, sink) {
    if (wordAt(page.special + HASH.flagsAt) & (HASH.overflow | HASH.bucket)) readPlainItems(page, sink);
  },
  gist(page, sink) {
    if ((wordAt(page.special + GIST.flagsAt) & (GIST.leaf | GIST.deleted)) === GIST.leaf) readPlainItems(page, sink);
  },
  spgist: readSpgist,
  gin: readGin,
};

/** A page that was just read, unless it is blank. */
export function indexPageAt(at: number, pageBytes: number): IndexPage | undefined {
  const special = wordAt(at + PD_SPECIAL);
  if (special === 0 || special >= pageBytes) return undefined;
  return { at, special: at + special, slots: slotCount(at, pageBytes) };
}

/** Hands over a page's entries. Blank, inner and deleted pages have none. */
export function readEntries(method: IndexMethod, page: IndexPage | undefined, sink: EntrySink): void {
  if (page) READERS[method](page, sink);
}

function hasItem(pointer: number): boolean {
  return stateOf(pointer) === LP_NORMAL || (stateOf(pointer) === LP_DEAD && lengthOf(pointer) > 0);
}

function readTid(tid: number, isKilled: boolean, sink: EntrySink): void {
  sink.entry(blockAt(tid), wordAt(tid + 4), isKilled);
}

function readPlainItems({ at, slots }: IndexPage, sink: EntrySink): void {
  for (let slot = 1; slot <= slots; slot++) {
    const pointer = linePointer(at, slot);
    if (hasItem(pointer)) readTid(at + offsetOf(pointer), stateOf(pointer) === LP_DEAD, sink);
  }
}

function readBtree({ at, special, slots }: IndexPage, sink: EntrySink): void {
  if ((wordAt(special + BTREE.flagsAt) & (BTREE.leaf | BTREE.deleted | BTREE.halfDead)) !== BTREE.leaf) return;
  // Every page but the rightmost begins with a high key, which points nowhere.
  for (let slot = longAt(special + BTREE.rightAt) === 0 ? 1 : 2; slot <= slots; slot++) {
    const pointer = linePointer(at, slot);
    if (!hasItem(pointer)) continue;
    const item = at + offsetOf(pointer);
    const isKilled = stateOf(pointer) === LP_DEAD;
    sink.item?.(item);
    // Equal keys share one list, whose offset and length take the place of the item's own TID.
    const isList = wordAt(item + 6) & BTREE.altTid && wordAt(item + 4) & BTREE.posting;
    const first = isList ? item + blockAt(item) : item;
    const end = first + TID_BYTES * (isList ? wordAt(item + 4) & BTREE.countMask : 1);
    for (let tid = first; tid < end; tid += TID_BYTES) readTid(tid, isKilled, sink);
  }
}

function readSpgist({ at, special, slots }: IndexPage, sink: EntrySink): void {
  if ((wordAt(special) & (SPGIST.meta | SPGIST.deleted | SPGIST.leaf)) !== SPGIST.leaf) return;
  for (let slot = 1; slot <= slots; slot++) {
    const pointer = linePointer(at, slot);
    const item = at + offsetOf(pointer);
    if (hasItem(pointer) && (wordAt(item) & 3) === SPGIST.live) readTid(item + SPGIST.tidAt, false, sink);
  }
}

function readGin(page: IndexPage, sink: EntrySink): void {
  const { at, special } = page;
  const flags = wordAt(special + GIN.flagsAt);
  if (flags & (GIN.deleted | GIN.meta)) return;
  // These pages are written first, and linked by a later record.
  sink.mayBeOrphaned = (flags & (GIN.pending | GIN.data)) !== 0;
  if (flags & GIN.pending) readPlainItems(page, sink);
  else if ((flags & (GIN.leaf | GIN.data)) === GIN.leaf) readGinKeys(page, sink);
  else if (flags & GIN.leaf) {
    // The page's right bound comes first. Before 9.4, lists were not compressed.
    const first = at + PAGE_HEADER_BYTES + 8;
    if (flags & GIN.compressed) readGinSegments(first, Math.min(at + wordAt(at + PD_LOWER), special), sink);
    else for (let n = 0; n < wordAt(special + 4); n++) readTid(first + n * TID_BYTES, false, sink);
  }
}

function readGinKeys({ at, slots }: IndexPage, sink: EntrySink): void {
  for (let slot = 1; slot <= slots; slot++) {
    const pointer = linePointer(at, slot);
    const item = at + offsetOf(pointer);
    const rows = wordAt(item + 4);
    if (!hasItem(pointer) || rows === 0 || rows === GIN.postingTree) continue;
    const [isCompressed, first] = [wordAt(item) & 0x8000, item + wordAt(item + 2)];
    if (isCompressed) readGinSegments(first, first + 1, sink);
    else for (let n = 0; n < rows; n++) readTid(first + n * TID_BYTES, false, sink);
  }
}

/** Each segment is a TID, a length, and the distances to the further TIDs at seven bits a byte. */
function readGinSegments(first: number, end: number, sink: EntrySink): void {
  for (let segment = first; segment < end; segment += 8 + ((wordAt(segment + 6) + 1) & ~1)) {
    readTid(segment, false, sink);
    let position = blockAt(segment) * GIN_SLOTS + wordAt(segment + 4);
    let weight = 1;
    for (let at = segment + 8, stop = at + wordAt(segment + 6); at < stop; at++) {
      const byte = BYTES[at] as number;
      position += (byte & 0x7f) * weight;
      weight = byte & 0x80 ? weight * 128 : 1;
      if (weight === 1) sink.entry(Math.floor(position / GIN_SLOTS), position % GIN_SLOTS, false);
    }
  }
}
