import { UsageError } from "../../core/errors.ts";
import type { Lsn } from "../../core/lsn.ts";
import { xidPrecedes } from "../../wal/activity.ts";
import { isCommit } from "../../wal/contents.ts";
import { readWal, type WalHistory } from "../../wal/follow.ts";
import type { WalRecord } from "../../wal/record.ts";
import { type Commit, commitAt, findBeginning } from "../commits.ts";
import { addTallies, OpenTransactions, type RelationWrites, type TransactionWrites } from "../transaction-writes.ts";
import { type Culprit, notInHistory } from "./culprits.ts";
import { type RowVersions, VersionLog } from "./versions.ts";

/** Stands for a change to any table as a whole; no file has this number. */
const STRUCTURAL = 0;

export interface DamagingCommit {
  commit: Commit;
  work: TransactionWrites;
  versions: RowVersions;
}

/** What the WAL says of the damage and of everything since. */
export interface DamageTrace {
  database: number;
  /** Where a checkpoint before the damage began. */
  checkpoint: Lsn;
  /** Culprits with nobody else's commit to their tables between them; the two states around each differ by damage alone. */
  steps: DamagingCommit[][];
  /** Some culprit began before the archive does, so its tables must be compared whole. */
  blind: boolean;
  /** By each file that replaced another: the tables that its transaction locked. The backup's catalog knows only those. */
  replacements: Map<number, number[]>;
  later: {
    commits: number;
    /** The oldest of their ids. */
    oldestXid?: number;
    /** By database, then by file. */
    tallies: Map<number, Map<number, RelationWrites>>;
    /** Those that replaced files, with how many steps came before each. */
    structural: { commit: Commit; work: TransactionWrites; afterSteps: number }[];
  };
}

export async function traceDamage(
  wal: WalHistory,
  culprits: readonly Culprit[],
  backupStart: Lsn,
): Promise<DamageTrace> {
  const oldest = culprits.reduce((a, b) => (xidPrecedes(b.xid, a.xid) ? b : a));
  const { from, missing } = await findBeginning(wal, oldest.xid, oldest.lsn);
  const tracer = new DamageTracer(culprits, missing, backupStart);
  const visit = (record: WalRecord): boolean => {
    tracer.visit(record);
    return false;
  };
  await readWal(wal, { from: from < backupStart ? from : backupStart, rmids: OpenTransactions.rmids, visit });
  if (tracer.awaited.size > 0) throw notInHistory([...tracer.awaited.keys()]);
  return tracer.trace;
}

class DamageTracer {
  readonly trace: DamageTrace;
  readonly awaited: Map<number, Lsn>;
  private readonly log: VersionLog;
  private readonly transactions = new OpenTransactions((xid, change) => this.log.note(xid, change));
  /** The files and relations that the open step's culprits touched, and those that others did since it began. */
  private ours = new Set<number>();
  private theirs = new Set<number>();

  constructor(culprits: readonly Culprit[], blind: boolean, checkpoint: Lsn) {
    this.trace = {
      database: 0,
      checkpoint,
      steps: [],
      blind,
      replacements: new Map(),
      later: { commits: 0, tallies: new Map(), structural: [] },
    };
    this.awaited = new Map(culprits.map(({ xid, lsn }) => [xid, lsn]));
    this.log = new VersionLog(culprits);
  }

  visit(record: WalRecord): void {
    const work = this.transactions.note(record);
    if (!work || !isCommit(record)) return;
    const [xid = 0] = work.xids;
    if (this.awaited.size > 0 && work.droppedFiles.length > 0) {
      const tables = work.tallies.filter(({ locked }) => locked).map(({ id }) => id);
      for (const { id, created } of work.tallies) if (created) this.trace.replacements.set(id, tables);
    }
    if (this.awaited.get(xid) === record.start) {
      this.awaited.delete(xid);
      this.addDamagingCommit({ commit: commitAt(record), work, versions: this.log.of(xid) });
    } else if (this.trace.steps.length > 0) this.addLater(record, work);
  }

  private addDamagingCommit(damaging: DamagingCommit): void {
    const { trace } = this;
    const { database, tallies } = damaging.work;
    if (database && trace.database && database !== trace.database) {
      throw new UsageError(
        `--xid: transaction ${damaging.commit.xid} wrote to another database than those before it; salvage each database on its own.`,
      );
    }
    trace.database ||= database;
    const ids = tallies.map(({ id }) => id);
    const open = trace.steps.at(-1);
    const interleaved = this.theirs.has(STRUCTURAL) || [...this.ours, ...ids].some((id) => this.theirs.has(id));
    if (open && !interleaved) open.push(damaging);
    else {
      trace.steps.push([damaging]);
      [this.ours, this.theirs] = [new Set(), new Set()];
    }
    for (const id of ids) this.ours.add(id);
  }

  private addLater(record: WalRecord, work: TransactionWrites): void {
    const { later, steps } = this.trace;
    const sum = later.tallies.get(work.database) ?? new Map();
    later.tallies.set(work.database, sum);
    later.commits++;
    const [xid = 0] = work.xids;
    if (later.oldestXid === undefined || xidPrecedes(xid, later.oldestXid)) later.oldestXid = xid;
    addTallies(sum, work.tallies);
    for (const { id, locked } of this.awaited.size > 0 ? work.tallies : []) this.theirs.add(locked ? STRUCTURAL : id);
    if (work.droppedFiles.length > 0)
      later.structural.push({ commit: commitAt(record), work, afterSteps: steps.length });
  }
}
