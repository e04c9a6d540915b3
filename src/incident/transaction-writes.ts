import { createdFile, exclusiveLocks, RM_STANDBY, RM_STORAGE } from "../wal/activity.ts";
import { endsTransaction, parseOutcome } from "../wal/contents.ts";
import { RM_HEAP, RM_HEAP2, type RowChange, rowChangeOf } from "../wal/heap.ts";
import type { WalRecord } from "../wal/record.ts";

/** What one transaction did to one relation. Rows go by its file node, locks by its OID; the two start out equal. */
export interface RelationWrites {
  database: number;
  id: number;
  inserted: number;
  updated: number;
  deleted: number;
  /** Rows that left for another partition. */
  moved: number;
  /** If the file is a table's rewritten self: how many of the inserts only copied its rows. */
  copied: number;
  created: boolean;
  locked: boolean;
}

/** All that a transaction did, with its subtransactions except those rolled back. */
export interface TransactionWrites {
  /** Its own id and those of the subtransactions. */
  xids: number[];
  /** Zero if it wrote only to shared catalogs. */
  database: number;
  tallies: RelationWrites[];
  droppedFiles: number[];
}

/** Adds up the work of transactions in flight. */
export class OpenTransactions {
  /** The resource managers whose records it must be shown. */
  static readonly rmids = [RM_HEAP, RM_HEAP2, RM_STORAGE, RM_STANDBY];
  private readonly open = new Map<number, Map<number, RelationWrites>>();
  /** By xid: the new files that it has inserted into since its last update. */
  private readonly filling = new Map<number, Set<RelationWrites>>();

  constructor(private readonly onRows?: (xid: number, change: RowChange) => void) {}

  /** Returns a transaction's work at the record that ends it, be that a commit or an abort. */
  note(record: WalRecord): TransactionWrites | undefined {
    if (record.rmid === RM_HEAP || record.rmid === RM_HEAP2) {
      const change = rowChangeOf(record);
      if (change?.database) this.count(record.xid, change);
      return undefined;
    }
    if (endsTransaction(record)) return this.close(record);
    const created = createdFile(record);
    if (created?.database && record.xid) this.tally(record.xid, created.database, created.file).created = true;
    for (const { xid, database, relation } of exclusiveLocks(record)) {
      if (database) this.tally(xid, database, relation).locked = true;
    }
    return undefined;
  }

  private count(xid: number, change: RowChange): void {
    const tally = this.tally(xid, change.database, change.file);
    if (change.kind === "insert") {
      tally.inserted += change.added.length;
      if (tally.created) this.filling.set(xid, (this.filling.get(xid) ?? new Set()).add(tally));
    } else if (change.kind === "withdraw") tally.inserted--;
    else if (change.kind === "delete") tally.deleted++;
    else if (change.kind === "move") tally.moved++;
    else {
      tally.updated++;
      // A rewrite only inserts until it swaps the files, which updates pg_class.
      for (const each of this.filling.get(xid) ?? []) each.copied ||= each.inserted;
      this.filling.delete(xid);
    }
    this.onRows?.(xid, change);
  }

  private tally(xid: number, database: number, id: number): RelationWrites {
    const tallies = this.open.get(xid);
    const known = tallies?.get(id);
    if (known) return known;
    const tally = blankTally(database, id);
    this.open.set(xid, (tallies ?? new Map()).set(id, tally));
    return tally;
  }

  private close(record: WalRecord): TransactionWrites {
    const { xid, subtransactions, droppedFiles } = parseOutcome(record);
    const xids = [xid].concat(subtransactions);
    const sum = new Map<number, RelationWrites>();
    for (const each of xids) {
      addTallies(sum, this.open.get(each)?.values() ?? []);
      this.filling.delete(each);
      this.open.delete(each);
    }
    const tallies = [...sum.values()];
    return { xids, database: tallies[0]?.database ?? 0, tallies, droppedFiles };
  }
}

function blankTally(database: number, id: number): RelationWrites {
  return { database, id, inserted: 0, updated: 0, deleted: 0, moved: 0, copied: 0, created: false, locked: false };
}

/** Adds tallies of one database into a sum that is kept by id. */
export function addTallies(sum: Map<number, RelationWrites>, tallies: Iterable<RelationWrites>): void {
  for (const tally of tallies) {
    const total = sum.get(tally.id) ?? blankTally(tally.database, tally.id);
    sum.set(tally.id, total);
    total.inserted += tally.inserted;
    total.updated += tally.updated;
    total.deleted += tally.deleted;
    total.moved += tally.moved;
    total.copied += tally.copied;
    total.created ||= tally.created;
    total.locked ||= tally.locked;
  }
}
