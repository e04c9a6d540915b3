import type { WalRecord } from "./record.ts";

export const RM_STORAGE = 2;
export const RM_STANDBY = 8;

const CREATE_FILE = 0x10;
const STANDBY = { lock: 0x00, running: 0x10 } as const;

/** The relation file whose main fork this record makes. */
export function createdFile(record: WalRecord): { database: number; file: number } | null {
  if (record.rmid !== RM_STORAGE || record.info !== CREATE_FILE) return null;
  const field = fieldsOf(record);
  return field(3) === 0 ? { database: field(1), file: field(2) } : null;
}

/** ACCESS EXCLUSIVE locks, which are logged for the sake of standbys. */
export function exclusiveLocks(record: WalRecord): { xid: number; database: number; relation: number }[] {
  if (record.rmid !== RM_STANDBY || record.info !== STANDBY.lock) return [];
  const field = fieldsOf(record);
  return Array.from({ length: field(0) }, (_, n) => ({
    xid: field(3 * n + 1),
    database: field(3 * n + 2),
    relation: field(3 * n + 3),
  }));
}

/** From a list of running transactions: no transaction with this id or a later one has written anything yet. */
export function nextXidOf(record: WalRecord): number | null {
  return record.rmid === RM_STANDBY && record.info === STANDBY.running ? fieldsOf(record)(3) : null;
}

/** The whole of that list, without subtransactions. Prepared transactions are in it. */
export function runningTransactions(record: WalRecord): { nextXid: number; open: number[] } | null {
  const nextXid = nextXidOf(record);
  if (nextXid === null) return null;
  const field = fieldsOf(record);
  return { nextXid, open: Array.from({ length: field(0) }, (_, n) => field(6 + n)) };
}

/** Ids wrap around, so they are compared on a circle. */
export function xidPrecedes(a: number, b: number): boolean {
  return ((a - b) | 0) < 0;
}

function fieldsOf(record: WalRecord): (index: number) => number {
  const at = record.dataOffset();
  return (index) => record.buffer.readUInt32LE(at + 4 * index);
}
