import type { HostView } from "../../../sandbox/sandbox.ts";

/** The access methods whose entries can be read from their files. */
export type IndexMethod = "btree" | "hash" | "gist" | "spgist" | "gin";

export interface IndexFiles {
  oid: number;
  /** Of its first file, in the data directory. */
  path: string;
  pages: number;
  method: IndexMethod;
  /** Which rows belong in it is for the server to say: it has a predicate, or leaves out NULLs. */
  isSelective: boolean;
  /** Its condition calls a user's function, which may have been replaced since the index was built. */
  trustsFunction: boolean;
  /** Its order, its expressions or its condition may depend on a collation that has another version here. */
  isDrifted: boolean;
  /** Its condition may. */
  isSelectionDrifted: boolean;
  /** Of a B-tree, the numbers of the table's columns that it holds, up to its first expression. */
  columns: number[];
  /** How many of its columns are keys, and not just included. */
  keyCount: number;
  hasExpressions: boolean;
  isUnique: boolean;
}

/** A BRIN index of every row, with the least and greatest values of columns that sort as integers do. */
export interface BrinFiles {
  oid: number;
  path: string;
  columns: number[];
}

/** One table, TOAST table or materialized view, with all that it is held against. */
export interface TableFiles {
  oid: number;
  path: string;
  /** As listed, which is only an estimate of the work. */
  pages: number;
  hasVisibilityMap: boolean;
  /** The OID of its TOAST table, or 0. */
  toast: number;
  /** No row may need the commit log, or a multixact, from before these. */
  frozenXid: number;
  oldestMultixact: number;
  /** For each column its `attlen`, `attalign` and `atthasmissing`, such as `4if -1it`. Null without pages or indexes. */
  layout: string | null;
  indexes: IndexFiles[];
  brins: BrinFiles[];
  /** Its other indexes, whose keys no scan can compare. */
  opaque: number[];
  /** The indexes to search for their own rows, once the files are found sound: a search of a damaged one may never end. */
  searched: number[];
}

/** How the cluster was built, and where its counters stood at the checkpoint that flushed its files. */
export interface ClusterState {
  pageBytes: number;
  segmentPages: number;
  oldestXid: number;
  nextXid: number;
  nextMultixact: number;
  nextMemberOffset: number;
}

/** The files of pg_xact, in memory that all threads share. */
export interface SharedCommitLog {
  firstSegment: number;
  /** By file from that one on, how much of it is in `content`. */
  lengths: Int32Array;
  content: Uint8Array;
}

/** A relation of any kind whose contents are to be summed up. */
export interface DigestedFiles extends Pick<TableFiles, "path" | "frozenXid" | "oldestMultixact"> {
  isHeap: boolean;
}

export interface DigestRequest {
  relations: DigestedFiles[];
  /** Where replay ended. */
  stop: bigint;
}

export interface RelationDigest {
  /** The sum of its pages' positions in the WAL. Null if the copy has changed one of them since the stop. */
  positions: bigint | null;
  /** Of a table's visible rows. Null for what has none, or has them in a form that we do not read. */
  rows: string | null;
  /** Of all its row versions, with their transactions. The copy may have pruned them if `positions` is null. */
  versions: number;
  /** Of its visibility map. */
  map: number;
}

export interface ScanJob {
  cluster: ClusterState;
  commitLog: SharedCommitLog;
  /** Where the runner sees the data directory, if it does. */
  host?: HostView & { dataDirName: string };
  tables: TableFiles[];
  needsFingerprints: boolean;
  /** For each table, a scan at an earlier target, which stands if its stamp does. */
  earlier?: (TableScan | undefined)[];
  /** In place of `tables`. */
  digests?: DigestRequest;
  /** Shared with the thread, which sleeps on it until it has its answer. */
  isAnswered: Int32Array;
}

export interface Contradiction {
  /** The table or index to name. */
  oid: number;
  problem: string;
  /** The index that shows it, whose name completes the sentence. */
  witness?: number;
}

/** A row adds the square of `16 * block + slot % 16` to a digest, modulo this prime. */
export const DIGEST_PRIME = 65_521;

/** The greatest value that a column has in a visible row, supposing that it is an integer. */
export interface GreatestValue {
  column: number;
  value: number;
}

export interface TableScan {
  contradictions: Contradiction[];
  /** For each selective index, how many of the table's visible rows it has, and a sum that tells which. */
  coverage: { index: IndexFiles; rows: number; digest: number }[];
  /** The B-trees that seem to hold other keys than their rows, and those whose pages seem not to fit together. */
  oddKeys: IndexFiles[];
  oddLinks: IndexFiles[];
  /** The OIDs of the indexes some of whose keys were not compared. */
  uncompared: number[];
  /** Of the columns that begin a B-tree of every row. */
  greatest: GreatestValue[];
  /** How many rows are visible, if the table could be read to its end. */
  rows?: number;
  /** Of every byte that was read, and of the transactions that its rows name and that have not committed. */
  fingerprint?: string;
  /** Set if the same stamp at a later target means the same scan. */
  stamp?: string;
}

export interface FileRange {
  path: string;
  offset: number;
  bytes: number;
}

/** 64 MB of a large table is one probe, so that every core can take a share of it while that is still cached. */
export const STRETCH_PAGES = 8192;

/** A scan has read this many pages of a file, which end a stretch. */
export interface ScanPosition {
  path: string;
  pages: number;
}

/** A thread's request for what it cannot open itself or for leave to read on, or its answer. */
export type ThreadMessage =
  { ranges: FileRange[] } | { position: ScanPosition } | { results: TableScan[] | RelationDigest[] };

/** For each range its bytes, or null if there is no such file. */
export type FileContents = (Uint8Array | null)[];
