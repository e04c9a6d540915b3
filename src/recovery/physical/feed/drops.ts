import type { Lsn } from "../../../core/lsn.ts";
import { endedXid, endsTransaction, isCommit, isPrepare, isXlog, XLOG } from "../../../wal/contents.ts";
import { deletedPageOf, sharedPageUpdatedInPlace } from "../../../wal/heap.ts";
import { RM, type WalRecord } from "../../../wal/record.ts";
import type { StopPoint } from "../stop.ts";

const DROP_TABLESPACE = 0x10;
/** DROP DATABASE deletes the row straight after marking it, so not much WAL can come between. */
const DELETE_WITHIN_BYTES = 2n ** 20n;

/** A command that has begun to destroy something, and has not committed yet. */
export interface OpenDrop {
  /** Null while it is not known whether, or by whom, a database is being dropped. */
  xid: number | null;
  /** The last point at which nothing of it has taken effect. */
  before: StopPoint;
  /** Another transaction has committed since, so that stopping before the drop would lose that one. */
  isOvertaken: boolean;
}

/**
 * DROP DATABASE marks its row invalid and removes the files, and DROP TABLESPACE its folder, in records that precede
 * the commit and that no rollback undoes. Replay that stops between the two leaves the thing neither there nor gone.
 */
export class DropTracker {
  /** Oldest first. */
  open: OpenDrop[] = [];
  private marked: { page: string; drop: OpenDrop } | undefined;

  /** While this is set, every record is of interest. */
  get watchFrom(): Lsn | null {
    return this.marked?.drop.before.end ?? null;
  }

  /** `pointBefore` is asked only for a record that begins a drop. */
  note(record: WalRecord, pointBefore: () => StopPoint | null): void {
    if (this.marked) this.followMark(record, this.marked);
    if (this.open.length > 0) this.noteEnds(record);
    const page = sharedPageUpdatedInPlace(record);
    const removes = removesFiles(record) && record.xid !== 0 && !this.open.some(({ xid }) => xid === record.xid);
    const before = page !== null || removes ? pointBefore() : null;
    if (!before) return;
    const drop = { xid: removes ? record.xid : null, before, isOvertaken: false };
    if (page !== null) this.forgetMark();
    if (page !== null) this.marked = { page, drop };
    this.open.push(drop);
  }

  /** VACUUM updates pg_database in place too, but then deletes no row of it. */
  private followMark(record: WalRecord, { page, drop }: { page: string; drop: OpenDrop }): void {
    if (deletedPageOf(record) === page) drop.xid = record.xid;
    if (drop.xid !== null || record.end > drop.before.end + DELETE_WITHIN_BYTES) this.forgetMark();
  }

  private forgetMark(): void {
    this.open = this.open.filter(({ xid }) => xid !== null);
    this.marked = undefined;
  }

  private noteEnds(record: WalRecord): void {
    // A restart ends every transaction that was running.
    if (isXlog(record, XLOG.shutdownCheckpoint) || isXlog(record, XLOG.endOfRecovery)) this.open = [];
    if (endsTransaction(record)) this.open = this.open.filter(({ xid }) => xid !== endedXid(record));
    if (isCommit(record) || isPrepare(record)) for (const drop of this.open) drop.isOvertaken = true;
  }
}

function removesFiles({ rmid, info, major }: WalRecord): boolean {
  if (rmid === RM.database) return info === (major >= 15 ? 0x20 : 0x10);
  return rmid === RM.tablespace && info === DROP_TABLESPACE;
}
