import type { Lsn } from "../core/lsn.ts";
import type { Micros } from "../core/time.ts";
import type { ProductionSettings } from "../spec/drill.ts";
import type { Installed } from "./installed.ts";

/** Which primary answered, and where it stood. Every time here is by its own clock, as those in its WAL are. */
export interface Primary {
  /** Host and port, for people. */
  address: string;
  systemId: bigint;
  timeline: number;
  /** Such as 15.8. */
  version: string;
  major: number;
  /** Just before anything was read. */
  askedAt: Micros;
  flushedLsn: Lsn;
  /** Whatever lies at or beyond this was written after it was asked. */
  insertLsn: Lsn;
  /** Its configuration sets default_transaction_read_only, which any session can undo. */
  isReadOnlyByDefault: boolean;
}

export interface Archiver {
  /** archive_mode is on or always. */
  isOn: boolean;
  /** A program such as pg_receivewal is connected. */
  isStreamed: boolean;
  /** Any kind of file: a segment, or a .history, .backup or .partial. Null since the figures were reset. */
  lastArchived: { name: string; at: Micros } | null;
  lastFailed: { name: string; at: Micros } | null;
  resetAt: Micros | null;
  /** When the server started or last read its configuration. */
  configuredAt: Micros;
  /** archive_timeout, if production is seen to be keeping to it. No commit in its current segment is much older. */
  switchesEvery?: Micros | null;
  /** The finished segments that it has yet to archive. Undefined if they could not be listed. */
  waiting?: { count: number; oldest: { name: string; since: Micros } | null };
  /** When each of the newest segments in pg_wal was last written to, by name. */
  writtenAt: ReadonlyMap<string, Micros>;
}

/** Transaction ids with their epoch. */
export interface Transactions {
  /** No transaction from this one on had ended. */
  xmax: bigint;
  /** Those before it that were open or prepared, and the recent ones that were rolled back. */
  uncommitted: ReadonlySet<bigint>;
}

export interface ProductionDatabase {
  name: string;
  /** Undefined if that took too long. */
  bytes?: number;
}

/** All that a drill learns from production. What is undefined is named in `unanswered`. */
export interface Production extends Primary {
  /** The one that the URL names. */
  database: string;
  /** Its latest, which after a promotion is still one of the old timeline's. It began at `redo`, in the second `at`. */
  checkpoint: { lsn: Lsn; redo: Lsn; at: Micros };
  archiver: Archiver;
  transactions: Transactions;
  settings?: ProductionSettings;
  databases?: ProductionDatabase[];
  installed: Installed;
  unanswered: string[];
}
