import { CheckError } from "../checks/check.ts";
import type { Session } from "../checks/session.ts";
import { findTable } from "../checks/tables.ts";
import { UsageError } from "../core/errors.ts";
import { formatLsn } from "../core/lsn.ts";
import { formatTime } from "../core/time.ts";
import type { Arrival } from "../recovery/copy.ts";
import type { Goal, Stop } from "../recovery/goal.ts";
import type { TableChange } from "../result/incident.ts";
import type { Run } from "../result/run.ts";
import type { Drill } from "../spec/drill.ts";
import { nextXidOf, RM_STORAGE, xidPrecedes } from "../wal/activity.ts";
import { isCommit } from "../wal/contents.ts";
import type { WalRecord } from "../wal/record.ts";
import { changesOf } from "./changes.ts";
import { type Commit, commitAt, findBeginning, isBeyond, readWal, type Wal } from "./commits.ts";
import { Inquiry } from "./inquiry.ts";
import { type Named, Names, type Relation, readRelations, rootOf } from "./names.ts";
import { type Bounds, planRange, restoreRange } from "./range.ts";
import { inDatabase, isMissingDatabase, viewAt } from "./view.ts";
import { Ledger } from "./work.ts";

export interface Listing extends Bounds {
  /** Every table if empty. */
  tables: string[];
  database: string;
}

export interface Transaction {
  xid: string;
  lsn: string;
  committedAt: string;
  /** Over the tables listed. */
  inserted: number;
  updated: number;
  deleted: number;
  tables: TableChange[];
  /** It began before the archive does, so the counts are lower bounds. */
  partial: boolean;
}

/** Hands over the commits of a range that touched the tables, in order, a segment's worth at a time. */
export function listTransactions(
  run: Run,
  drill: Drill,
  listing: Listing,
  take: (transactions: Transaction[]) => Promise<void>,
): Promise<void> {
  const inquiry = new Inquiry(run, drill, listing.to);
  return inquiry.conduct(async () => {
    const range = await planRange(inquiry, { ...listing, from: listing.from && justBefore(listing.from) });
    const { copy, site, start } = await restoreRange(inquiry, range);
    const catalog = new Catalog(listing, site.guard.signal);
    const first = await viewAt(copy, start, (arrival) => catalog.read(arrival));
    const { pauses, last, oldestXid } = await site.guard.race(surveyRange(site.survey, first, range.plan.goal));
    for (const stop of pauses)
      await viewAt(
        copy,
        () => stop,
        (arrival) => catalog.read(arrival),
      );
    await copy.discard();
    run.emit({ type: "phase-ended", phase: "replay" });
    catalog.requireTables();
    if (!last) return;
    const { from, missing } = await findBeginning(site.survey, oldestXid, first.end);

    const ledger = new Ledger();
    const found: Transaction[] = [];
    let firstWhole: number | null = null;
    const visit = (record: WalRecord): boolean => {
      firstWhole ??= nextXidOf(record);
      const work = ledger.note(record);
      if (!work || !isCommit(record) || record.end <= first.end) return false;
      const tables = changesOf(work, catalog.names, catalog.unitOf);
      if (tables.length > 0) {
        const commit = commitAt(record);
        found.push(describe(commit, tables, missing && (firstWhole === null || xidPrecedes(commit.xid, firstWhole))));
      }
      return record.end >= last.after.end;
    };
    const between = (): Promise<void> => take(found.splice(0));
    await readWal(site.survey, { from, rmids: Ledger.rmids, visit }, { between });
  });
}

/** A recovery to a time includes a commit at that very time, and so must a listing from it. */
function justBefore(from: NonNullable<Bounds["from"]>): Bounds["from"] {
  return from.kind === "time" ? { ...from, time: from.time - 1 } : from;
}

/** The fewest points at which catalogs must be read to name every file: before a new file goes, and at the end. */
async function surveyRange(
  wal: Wal,
  first: Stop,
  goal: Goal,
): Promise<{ pauses: Stop[]; last: Commit | undefined; oldestXid: number }> {
  const ledger = new Ledger();
  const pauses: Stop[] = [];
  const unnamed = new Set<number>();
  let last: Commit | undefined;
  let oldestXid = 0;
  const visit = (record: WalRecord): boolean => {
    const work = ledger.note(record);
    if (!work || !isCommit(record) || record.end <= first.end) return false;
    if (isBeyond(goal, record)) return true;
    last = commitAt(record);
    if (oldestXid === 0 || xidPrecedes(last.xid, oldestXid)) oldestXid = last.xid;
    if (work.droppedFiles.some((file) => unnamed.has(file))) {
      pauses.push(last.before);
      unnamed.clear();
    }
    for (const { id } of work.tallies) unnamed.add(id);
    return false;
  };
  await readWal(wal, { from: first.lastRecord, rmids: [RM_STORAGE], visit });
  return { pauses: last ? [...pauses, last.after] : [], last, oldestXid };
}

/** The names of the range's files, and which of them the user asked about. */
class Catalog {
  readonly names = new Names();
  private readonly wanted = new Set<number>();
  /** By the name as written: why it has not been found at any point so far. */
  private readonly misses = new Map<string, string | null>();

  constructor(
    private readonly listing: Listing,
    private readonly signal: AbortSignal,
  ) {}

  readonly unitOf = (relation: Relation): Named | undefined =>
    this.listing.tables.length === 0 ? rootOf(relation) : relation.lineage.find(({ oid }) => this.wanted.has(oid));

  async read({ server, stop }: Arrival): Promise<Stop> {
    const { database } = this.listing;
    try {
      await inDatabase(server, database, this.signal, (session) => this.readIn(session));
      this.misses.set("", null);
    } catch (error) {
      if (!isMissingDatabase(error)) throw error;
      this.miss("", `There is no database "${database}" in this range.`);
    }
    return stop;
  }

  requireTables(): void {
    for (const message of this.misses.values()) if (message) throw new UsageError(message);
  }

  private async readIn(session: Session): Promise<void> {
    const relations = await readRelations(session);
    this.names.add(relations);
    for (const written of this.listing.tables) {
      try {
        const { oid } = await findTable(session, written);
        if (!relations.some((relation) => relation.oid === oid)) {
          throw new CheckError(
            `"${written}" is a view, or an unlogged, foreign or system table, so its changes cannot be listed.`,
          );
        }
        this.wanted.add(oid);
        this.misses.set(written, null);
      } catch (error) {
        if (!(error instanceof CheckError)) throw error;
        this.miss(written, `--table: ${error.message}`);
      }
    }
  }

  private miss(name: string, message: string): void {
    if (this.misses.get(name) !== null) this.misses.set(name, message);
  }
}

function describe({ xid, time, after }: Commit, tables: TableChange[], partial: boolean): Transaction {
  const total = (field: "inserted" | "updated" | "deleted"): number =>
    tables.reduce((sum, table) => sum + table[field], 0);
  return {
    xid: String(xid),
    lsn: formatLsn(after.lastRecord),
    committedAt: formatTime(time),
    inserted: total("inserted"),
    updated: total("updated"),
    deleted: total("deleted"),
    tables,
    partial,
  };
}
