import type { Lsn } from "../core/lsn.ts";
import { RM_STANDBY, runningTransactions } from "../wal/activity.ts";
import { endsTransaction, parseOutcome } from "../wal/contents.ts";
import { readWal, type WalHistory } from "../wal/follow.ts";
import { RECORD_HEADER, type WalRecord } from "../wal/record.ts";
import type { SegmentSpan } from "../wal/route.ts";
import type { Transactions } from "./answer.ts";

const EPOCH = 2n ** 32n;
const FIRST_NORMAL_XID = 3n;

/** Less WAL than this cannot hold half an epoch of transactions, so 32-bit ids on its two sides compare. */
export const COMPARABLE_WAL_BYTES: bigint = (EPOCH / 2n) * BigInt(RECORD_HEADER);

/** Which transactions had ended where the archive does, by 32-bit ids. */
export interface ArchivedTransactions {
  /** From its last list of running transactions: all before `nextXid` had ended, but for those `open`. */
  nextXid: number;
  open: readonly number[];
  /** Those whose commit or abort was read, with their subtransactions. */
  ended: ReadonlySet<number>;
}

/**
 * Reads back to the last list of running transactions. A primary logs one at each checkpoint, and every 15 seconds
 * while it is busy. A shutdown checkpoint would not do, since it leaves out prepared transactions. Records from
 * `until` on are not production's. Null if the range has no such list.
 */
export async function readArchivedTransactions(
  history: WalHistory,
  range: SegmentSpan,
  until: Lsn,
): Promise<(ArchivedTransactions & { end: Lsn }) | null> {
  for (let length = 1; range.first <= range.last; length *= 4) {
    const first = Math.max(range.first, range.last - length + 1);
    const ended = new Set<number>();
    let running = null as ReturnType<typeof runningTransactions>;
    let end = 0n;
    const visit = (record: WalRecord): boolean => {
      if (record.start >= until) return true;
      end = record.end;
      if (record.rmid !== RM_STANDBY && !endsTransaction(record)) return false;
      if (!record.isIntact()) throw new Error("a record fails its checksum");
      running = runningTransactions(record) ?? running;
      if (!endsTransaction(record)) return false;
      const { xid, subtransactions } = parseOutcome(record);
      for (const each of [xid, ...subtransactions]) ended.add(each);
      return false;
    };
    const from = history.route.geometry.startOf(first);
    await readWal(history, { from, visit, rmids: [RM_STANDBY] }, { last: range.last });
    if (running) return { ...running, ended, end };
    if (first === range.first) break;
  }
  return null;
}

/**
 * How many transactions production has committed and the archive has not. It is never too low, and so zero is proof.
 * A savepoint that wrote counts as one, and so does a rollback that is too old for production to have been asked about.
 */
export function countBehind(
  { xmax, uncommitted }: Transactions,
  { nextXid, open, ended }: ArchivedTransactions,
): number {
  const withEpoch = (xid: number): bigint => xmax + BigInt.asIntN(32, BigInt(xid) - xmax);
  const next = withEpoch(nextXid);
  const notLost = new Set([...uncommitted, ...[...ended].map(withEpoch)]);
  const lastEpoch = xmax - (xmax % EPOCH);
  for (let special = 0n; special < FIRST_NORMAL_XID; special++) notLost.add(lastEpoch + special);
  const begunSince = next < xmax ? Number(xmax - next) : 0;
  const ofThoseNotLost = [...notLost].filter((xid) => xid >= next && xid < xmax).length;
  const finishedSince = open.map(withEpoch).filter((xid) => xid < xmax && !notLost.has(xid)).length;
  return begunSince - ofThoseNotLost + finishedSince;
}
