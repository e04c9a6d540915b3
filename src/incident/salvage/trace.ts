import { UsageError } from "../../core/errors.ts";
import type { Lsn } from "../../core/lsn.ts";
import { xidPrecedes } from "../../wal/activity.ts";
import { isCommit } from "../../wal/contents.ts";
import type { RowChange } from "../../wal/heap.ts";
import type { WalRecord } from "../../wal/record.ts";
import { type Commit, commitAt, findBeginning, readWal, type Wal } from "../commits.ts";
import { addTallies, Ledger, type Tally, type Work } from "../work.ts";
import { type Culprit, notInHistory } from "./culprits.ts";

/** Past this many row versions, tables are compared whole instead, which needs disk rather than memory. */
const MOST_VERSIONS = 2_500_000;
/** Stands for a change to any table as a whole; no file has this number. */
const STRUCTURAL = 0;

/** Row versions of one file, flat to save memory: a tid, then a number that an update's two versions share. */
export interface Versions {
  removed: number[];
  added: number[];
}

export interface Deed {
  commit: Commit;
  work: Work;
  /** By file. Null where they were too many to remember. */
  versions: Map<number, Versions | null>;
}

/** What the WAL says of the damage and of everything since. */
export interface Trace {
  database: number;
  /** Culprits with nobody else's commit to their tables between them; the two states around each differ by damage alone. */
  steps: Deed[][];
  /** Some culprit began before the archive does, so its tables must be compared whole. */
  blind: boolean;
  later: {
    commits: number;
    /** By database, then by file. */
    tallies: Map<number, Map<number, Tally>>;
    /** Those that replaced files, with how many steps came before each. */
    structural: { work: Work; afterSteps: number }[];
  };
}

export async function traceDamage(wal: Wal, culprits: readonly Culprit[], backupStart: Lsn): Promise<Trace> {
  const oldest = culprits.reduce((a, b) => (xidPrecedes(b.xid, a.xid) ? b : a));
  const { from, missing } = await findBeginning(wal, oldest.xid, oldest.lsn);
  const tracer = new Tracer(culprits, missing);
  const visit = (record: WalRecord): boolean => {
    tracer.visit(record);
    return false;
  };
  await readWal(wal, { from: from < backupStart ? from : backupStart, rmids: Ledger.rmids, visit });
  if (tracer.awaited.size > 0) throw notInHistory([...tracer.awaited.keys()]);
  return tracer.trace;
}

class Tracer {
  readonly trace: Trace;
  readonly awaited: Map<number, Lsn>;
  private readonly ledger = new Ledger((xid, change) => this.remember(xid, change));
  /** By each of a culprit's ids. */
  private readonly versions = new Map<number, Deed["versions"]>();
  /** The files and relations that the open step's culprits touched, and those that others did since it began. */
  private ours = new Set<number>();
  private theirs = new Set<number>();
  private remembered = 0;
  /** By xid: the number of the row that last left its partition. The inserts that follow are its TOAST and itself. */
  private readonly moving = new Map<number, number>();

  constructor(culprits: readonly Culprit[], blind: boolean) {
    this.trace = { database: 0, steps: [], blind, later: { commits: 0, tallies: new Map(), structural: [] } };
    this.awaited = new Map(culprits.map(({ xid, lsn }) => [xid, lsn]));
    for (const { xids } of culprits) {
      const own = new Map();
      for (const xid of xids) this.versions.set(xid, own);
    }
  }

  visit(record: WalRecord): void {
    const work = this.ledger.note(record);
    if (!work || !isCommit(record)) return;
    const [xid = 0] = work.xids;
    if (this.awaited.get(xid) === record.start) {
      this.awaited.delete(xid);
      this.addDeed({ commit: commitAt(record), work, versions: this.versions.get(xid) ?? new Map() });
    } else if (this.trace.steps.length > 0) this.addLater(work);
  }

  private remember(xid: number, { kind, file, removed, added }: RowChange): void {
    const files = this.versions.get(xid);
    if (!files || files.get(file) === null) return;
    if (this.remembered > MOST_VERSIONS) return void files.set(file, null);
    const versions = files.get(file) ?? { removed: [], added: [] };
    files.set(file, versions);
    const arriving = kind === "insert" ? this.moving.get(xid) : undefined;
    const pair = kind === "update" || kind === "move" ? this.remembered + 1 : (arriving ?? 0);
    if (kind === "move") this.moving.set(xid, pair);
    if (removed !== null) versions.removed.push(removed, pair);
    for (const tid of added) versions.added.push(tid, pair);
    this.remembered += added.length + (removed === null ? 0 : 1);
  }

  private addDeed(deed: Deed): void {
    const { trace } = this;
    const { database, tallies } = deed.work;
    if (database && trace.database && database !== trace.database) {
      throw new UsageError(
        `--xid: transaction ${deed.commit.xid} wrote to another database than those before it; salvage each database on its own.`,
      );
    }
    trace.database ||= database;
    const ids = tallies.map(({ id }) => id);
    const open = trace.steps.at(-1);
    const interleaved = this.theirs.has(STRUCTURAL) || [...this.ours, ...ids].some((id) => this.theirs.has(id));
    if (open && !interleaved) open.push(deed);
    else {
      trace.steps.push([deed]);
      [this.ours, this.theirs] = [new Set(), new Set()];
    }
    for (const id of ids) this.ours.add(id);
  }

  private addLater(work: Work): void {
    const { later, steps } = this.trace;
    const sum = later.tallies.get(work.database) ?? new Map();
    later.tallies.set(work.database, sum);
    later.commits++;
    addTallies(sum, work.tallies);
    for (const { id, locked } of this.awaited.size > 0 ? work.tallies : []) this.theirs.add(locked ? STRUCTURAL : id);
    if (work.droppedFiles.length > 0) later.structural.push({ work, afterSteps: steps.length });
  }
}
