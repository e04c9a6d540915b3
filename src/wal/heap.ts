import { type BlockReference, layoutOf } from "./blocks.ts";
import type { WalRecord } from "./record.ts";

export const RM_HEAP2 = 9;
export const RM_HEAP = 10;

export const IN_PLACE = 0x70;
const OPERATION = 0x70;
const HEAP = { insert: 0x00, delete: 0x10, update: 0x20, hotUpdate: 0x40 } as const;
const MULTI_INSERT = 0x50;
const STARTS_PAGE = 0x80;
const DELETE_FLAGS = { withdrawn: 0x08, moved: 0x10 } as const;
export const SLOTS = 2 ** 16;

/** A row version's place in its file: block × 65536 + slot. */
export type Tid = number;

export function formatTid(tid: Tid): string {
  return `(${Math.floor(tid / SLOTS)},${tid % SLOTS})`;
}

/** What one record did to a table's rows. The layouts read here are the same from PostgreSQL 13 to 18. */
export interface RowChange {
  /** "move" takes a row out of its partition, and "withdraw" takes back an insert that lost a race in ON CONFLICT. */
  kind: "insert" | "update" | "delete" | "move" | "withdraw";
  /** Zero for a catalog that all databases share. */
  database: number;
  file: number;
  removed: Tid | null;
  added: Tid[];
}

/** Null for a record that changes no row, such as a lock or pruning. */
export function rowChangeOf(record: WalRecord): RowChange | null {
  const operation = record.info & OPERATION;
  const wanted =
    record.rmid === RM_HEAP2 ? operation === MULTI_INSERT : operation <= HEAP.update || operation === HEAP.hotUpdate;
  if (!wanted) return null;
  const { buffer } = record;
  const { blocks, main: data } = layoutOf(record);
  const { database, file, block } = blocks[0] as BlockReference;
  const page = block * SLOTS;
  const slotAt = (offset: number): number => buffer.readUInt16LE(data + offset);
  switch (operation) {
    case HEAP.insert:
      return { kind: "insert", database, file, removed: null, added: [page + slotAt(0)] };
    case MULTI_INSERT: {
      const added: Tid[] = [];
      for (let n = 0; n < slotAt(2); n++) added.push(page + (record.info & STARTS_PAGE ? n + 1 : slotAt(4 + 2 * n)));
      return { kind: "insert", database, file, removed: null, added };
    }
    case HEAP.delete: {
      const flags = buffer.readUInt8(data + 7);
      const kind = flags & DELETE_FLAGS.withdrawn ? "withdraw" : flags & DELETE_FLAGS.moved ? "move" : "delete";
      return { kind, database, file, removed: page + slotAt(4), added: [] };
    }
    default: {
      // The old version's page is named only when it is another.
      const oldPage = blocks[1] === undefined ? page : blocks[1].block * SLOTS;
      return { kind: "update", database, file, removed: oldPage + slotAt(4), added: [page + slotAt(12)] };
    }
  }
}

/** The page of a catalog that all databases share, such as pg_database, on which this record overwrites a row. */
export function sharedPageUpdatedInPlace(record: WalRecord): string | null {
  return sharedPageOf(record, IN_PLACE);
}

/** Likewise for a delete. */
export function deletedPageOf(record: WalRecord): string | null {
  return sharedPageOf(record, HEAP.delete);
}

function sharedPageOf(record: WalRecord, operation: number): string | null {
  if (record.rmid !== RM_HEAP || (record.info & OPERATION) !== operation || !record.isIntact()) return null;
  const [page] = layoutOf(record).blocks;
  return page?.database === 0 ? `${page.file}/${page.block}` : null;
}
