import { RECORD_HEADER, type WalRecord } from "./record.ts";

export const RM_HEAP2 = 9;
export const RM_HEAP = 10;

export const IN_PLACE = 0x70;
const OPERATION = 0x70;
const HEAP = { insert: 0x00, delete: 0x10, update: 0x20, hotUpdate: 0x40 } as const;
const MULTI_INSERT = 0x50;
const STARTS_PAGE = 0x80;
const DELETE_FLAGS = { withdrawn: 0x08, moved: 0x10 } as const;
const BLOCK = { hasImage: 0x10, sameFile: 0x80 } as const;
const SLOTS = 2 ** 16;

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
  const { database, file, blocks, data } = layoutOf(record);
  const page = (blocks[0] ?? 0) * SLOTS;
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
      const oldPage = blocks[1] === undefined ? page : blocks[1] * SLOTS;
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
  const { database, file, blocks } = layoutOf(record);
  return database === 0 ? `${file}/${blocks[0]}` : null;
}

/** Walks the headers of a heap record, whose blocks are all of one file and whose main data comes last. */
function layoutOf(record: WalRecord): { database: number; file: number; blocks: number[]; data: number } {
  const { buffer, offset, length, major } = record;
  const layout = { database: 0, file: 0, blocks: [] as number[], data: offset + length };
  for (let at = offset + RECORD_HEADER; ; ) {
    const id = buffer.readUInt8(at++);
    if (id >= 254) {
      layout.data -= id === 255 ? buffer.readUInt8(at) : buffer.readUInt32LE(at);
      return layout;
    }
    if (id >= 252) {
      at += id === 253 ? 2 : 4; // replication origin, top-level transaction
      continue;
    }
    const flags = buffer.readUInt8(at);
    at += 3;
    if (flags & BLOCK.hasImage) {
      const image = buffer.readUInt8(at + 4);
      const compressedWithHole = image & 0x01 && image & (major >= 15 ? 0x1c : 0x02);
      at += compressedWithHole ? 7 : 5;
    }
    if (!(flags & BLOCK.sameFile)) {
      layout.database = buffer.readUInt32LE(at + 4);
      layout.file = buffer.readUInt32LE(at + 8);
      at += 12;
    }
    layout.blocks[id] = buffer.readUInt32LE(at);
    at += 4;
  }
}
