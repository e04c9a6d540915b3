import { longAt, wordAt } from "./files.ts";
import type { TableFiles } from "./job.ts";
import { BadRow, precedes, type Transactions } from "./transactions.ts";

/** Where the fields of a row version's header lie. */
export const [XMIN, XMAX, NEXT_SLOT, INFOMASK2, INFOMASK, ROW_HEADER_BYTES] = [0, 4, 16, 18, 20, 23];
export const [HOT_UPDATED, HEAP_ONLY] = [0x4000, 0x8000];
const [KEY_SHARE_LOCK, EXCLUSIVE_LOCK, LOCK_ONLY] = [0x10, 0x40, 0x80];
const [XMIN_COMMITTED, XMIN_INVALID, XMAX_COMMITTED, XMAX_INVALID, XMAX_IS_MULTI] = [
  0x100, 0x200, 0x400, 0x800, 0x1000,
];
const XMIN_FROZEN = XMIN_COMMITTED | XMIN_INVALID;
const FIRST_NORMAL_XID = 3;

/** Decides, as the server would, which row versions are visible, and holds their hint bits against the commit log. */
export class RowVersions {
  constructor(
    private readonly table: Pick<TableFiles, "frozenXid" | "oldestMultixact">,
    private readonly transactions: Transactions,
  ) {}

  /** `row` is a place in the pages that were read last. Throws `BadRow`. */
  isVisible(row: number): boolean {
    const mask = wordAt(row + INFOMASK);
    const xminHint = mask & XMIN_FROZEN;
    if (xminHint !== XMIN_FROZEN) {
      const hint = xminHint === 0 ? undefined : xminHint === XMIN_COMMITTED;
      if (!this.didCommit(longAt(row + XMIN), hint)) return false;
    }
    const xmax = longAt(row + XMAX);
    if (xmax === 0) return true;
    if (mask & XMAX_IS_MULTI) return !this.transactions.didCommit(this.updaterOf(row));
    if (onlyLocks(mask)) return true;
    return !this.didCommit(xmax, mask & (XMAX_COMMITTED | XMAX_INVALID) ? !(mask & XMAX_INVALID) : undefined);
  }

  /** The transaction that replaced or deleted it, or may yet; otherwise 0. */
  updaterOf(row: number): number {
    const [mask, xmax] = [wordAt(row + INFOMASK), longAt(row + XMAX)];
    if (mask & XMAX_INVALID) return 0;
    if (!(mask & XMAX_IS_MULTI)) return onlyLocks(mask) ? 0 : xmax;
    // pg_upgrade from 9.2 left locks whose multixacts mean nothing, and marks no strength on them.
    const isForgotten = precedes(xmax, this.table.oldestMultixact) || !(mask & (KEY_SHARE_LOCK | EXCLUSIVE_LOCK));
    return onlyLocks(mask) && isForgotten ? 0 : this.transactions.updaterIn(xmax, onlyLocks(mask));
  }

  private didCommit(xid: number, hint: boolean | undefined): boolean {
    if (hint !== undefined && (xid < FIRST_NORMAL_XID || precedes(xid, this.table.frozenXid))) return hint;
    const logged = this.transactions.didCommit(xid);
    if (hint === undefined || hint === logged) return logged;
    const [marked, fate] = hint ? ["committed", "did not commit"] : ["rolled back", "committed"];
    throw new BadRow(`marks the transaction ${xid} as ${marked}, but the commit log says that it ${fate}`);
  }
}

export function isFrozen(row: number): boolean {
  return (wordAt(row + INFOMASK) & XMIN_FROZEN) === XMIN_FROZEN || longAt(row + XMIN) < FIRST_NORMAL_XID;
}

function onlyLocks(mask: number): boolean {
  return (mask & LOCK_ONLY) !== 0 || (mask & (XMAX_IS_MULTI | KEY_SHARE_LOCK | EXCLUSIVE_LOCK)) === EXCLUSIVE_LOCK;
}
