import { DrillError, type FailureCode } from "../../core/errors.ts";
import { formatLsn } from "../../core/lsn.ts";
import { formatTime, type Micros } from "../../core/time.ts";
import type { Drill } from "../../drill/file/schema.ts";
import type { RunLifecycle } from "../../drill/lifecycle.ts";
import { onBestMirror } from "../../drill/mirrors/best-mirror.ts";
import { ProductionOnlooker } from "../../drill/production/onlooker.ts";
import { hintFor } from "../../drill/report/hints.ts";
import type { ReplayedServer } from "../../recovery/physical/cluster.ts";
import type { StopCondition, StopPoint } from "../../recovery/physical/stop.ts";
import type { TableChange } from "../../result/incident.ts";
import { requirePhysical } from "../../sources/registry.ts";
import { nextXidOf, RM_STORAGE, xidPrecedes } from "../../wal/activity.ts";
import { isCommit, timeOf } from "../../wal/contents.ts";
import { readWal, type WalHistory } from "../../wal/follow.ts";
import type { WalRecord } from "../../wal/record.ts";
import { changesOf } from "../changes.ts";
import { type Commit, commitAt, findBeginning, isBeyond } from "../commits.ts";
import { IncidentRun } from "../incident-run.ts";
import { PROVED_READS } from "../partial/selection.ts";
import { PendingFiles } from "../pending-files.ts";
import { type Bounds, planRange, type Range, restoreRange } from "../range.ts";
import { OpenTransactions } from "../transaction-writes.ts";
import { viewAt } from "../view.ts";
import { RangeCatalog } from "./catalog.ts";

export interface TransactionFilter extends Bounds {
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

/** Hands over the commits of a range that touched the tables, in order. Returns what to say of the mirror and of production. */
export async function listTransactions(
  lifecycle: RunLifecycle,
  drill: Drill,
  filter: TransactionFilter & { mirror?: number },
  take: (transaction: Transaction) => void,
): Promise<{ aboutMirror: string | undefined; warnings: string[] }> {
  requirePhysical(drill.source, "transactions");
  const { to: target, from, mirror } = filter;
  let hasListed = false;
  const wish = { target, mirror, looksBack: from !== undefined, mayStartOver: () => !hasListed };
  const takeAndNote = (transaction: Transaction): void => {
    hasListed = true;
    take(transaction);
  };
  const outputs = new PendingFiles(lifecycle.run.outDir, lifecycle.watchdog.signal);
  const onlooker = new ProductionOnlooker(lifecycle, drill);
  const { result } = await onBestMirror(lifecycle, drill, wish, (repository) => {
    const incident = new IncidentRun(repository, target, outputs);
    return incident.attempt(() => listFromMirror(incident, filter, takeAndNote));
  });
  const { failure, assumptions } = result;
  lifecycle.run.signal.throwIfAborted();
  if (failure)
    throw new DrillError(
      failure.code as FailureCode,
      failure.message,
      hintFor(failure, { kind: "transactions", assumptions }),
    );
  return {
    aboutMirror: assumptions?.find(({ id }) => id === "mirror-chosen")?.text,
    warnings: (await onlooker.warnings(result)).map(({ text }) => text),
  };
}

async function listFromMirror(
  incident: IncidentRun,
  filter: TransactionFilter,
  take: (transaction: Transaction) => void,
): Promise<void> {
  const range = await planRange(incident, { ...filter, from: filter.from && justBefore(filter.from) });
  const { wal, catalog, first, last, oldestXid } = await incident.onPartOfCluster({ ...PROVED_READS, tables: [] }, () =>
    readCatalogs(incident, range, filter),
  );
  catalog.requireTables();
  if (!last) return;
  const { from, missing } = await findBeginning(wal, oldestXid, first.end);

  const transactions = new OpenTransactions();
  let firstWhole: number | null = null;
  const visit = (record: WalRecord): boolean => {
    firstWhole ??= nextXidOf(record);
    const work = transactions.note(record);
    if (!work || !isCommit(record) || record.end <= first.end) return false;
    const tables = changesOf(work, catalog.names, catalog.unitOf);
    if (tables.length > 0) {
      const commit = commitAt(record);
      take(describe(commit, tables, missing && (firstWhole === null || xidPrecedes(commit.xid, firstWhole))));
    }
    return record.end >= last.after.end;
  };
  await readWal(wal, { from, rmids: OpenTransactions.rmids, visit });
}

interface RangeSurvey {
  pauses: StopPoint[];
  last: Commit | undefined;
  oldestXid: number;
  newest: Micros;
}

/** The counts come from the WAL; the copy is needed only to name its files. */
async function readCatalogs(
  incident: IncidentRun,
  range: Range,
  filter: TransactionFilter,
): Promise<RangeSurvey & { wal: WalHistory; catalog: RangeCatalog; first: StopPoint }> {
  const { copy, context, start } = await restoreRange(incident, range);
  const catalog = new RangeCatalog(filter, incident.partial, context.watchdog.signal);
  const read = (replayed: ReplayedServer): Promise<StopPoint> => catalog.read(replayed);
  const first = await viewAt(copy, start, read);
  const { until } = range.plan;
  const survey = await context.watchdog.race(surveyRange(context.prefetcher, first, until));
  for (const stop of survey.pauses) await viewAt(copy, () => stop, read);
  await copy.discard();
  if (until.kind === "time" && survey.newest < until.time)
    incident.note(
      "warn",
      `The archive ends at ${formatTime(survey.newest)}, before --to; later commits cannot be listed.`,
    );
  return { ...survey, wal: context.prefetcher, catalog, first };
}

/** A recovery to a time includes a commit at that very time, and so must a listing from it. */
function justBefore(from: NonNullable<Bounds["from"]>): Bounds["from"] {
  return from.kind === "time" ? { ...from, time: from.time - 1 } : from;
}

/** The fewest points at which catalogs must be read to name every file: before a new file goes, and at the end. */
async function surveyRange(wal: WalHistory, first: StopPoint, until: StopCondition): Promise<RangeSurvey> {
  const transactions = new OpenTransactions();
  const pauses: StopPoint[] = [];
  const unnamed = new Set<number>();
  let last: Commit | undefined;
  let oldestXid = 0;
  let newest = first.lastTime ?? 0;
  const visit = (record: WalRecord): boolean => {
    newest = Math.max(newest, timeOf(record) ?? 0);
    const work = transactions.note(record);
    if (!work || !isCommit(record) || record.end <= first.end) return false;
    if (isBeyond(until, record)) return true;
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
  return { pauses: last ? [...pauses, last.after] : [], last, oldestXid, newest };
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
