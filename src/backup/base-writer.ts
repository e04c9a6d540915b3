import type { Backup } from "./catalogue.ts";
import type { EarlierFiles } from "./resume/earlier-files.ts";
import type { KeptDownloads } from "./resume/kept-downloads.ts";

export interface BaseDestination {
  /** Exists and is empty. */
  dataDir: string;
  /** The empty folder for a tablespace's contents (`PG_15_…/…`), made on first use. */
  tablespaceDir(oid: string): string;
  /** Empty, on the same disk as `dataDir`, and removed afterwards: room for an incremental chain's parts. */
  scratchDir: string;
  /** Called often while bytes move; silence is taken for a stall. */
  onProgress(doneBytes: number, totalBytes: number | null): void;
  /** Runs a PostgreSQL program of the backup's version, such as pg_combinebackup, in a sandbox; see `ToolRunner`. */
  runTool: ToolRunner;
  /** If set, only the files with these paths in a data directory are written and verified. */
  wants?(path: string): boolean;
  /** What an interrupted restore left. A writer that cannot prove such files discards them first, to make room. */
  earlier?: EarlierFiles;
  /** For a restore that may have to be resumed. */
  downloads?: KeptDownloads;
  /** How much of what is written the page cache can hold. */
  cacheBytes?: number;
  signal: AbortSignal;
}

/**
 * Hands `folder`, which lies under `scratchDir`, to the sandbox, runs the program there with the folder as its working
 * directory, and takes the folder back. Arguments and links must be relative to it. Returns how the program ended.
 */
export type ToolRunner = (folder: string, argv: readonly string[]) => Promise<{ exitCode: number; output: string }>;

export interface FileVerification {
  /** Such as "backup_manifest (CRC32C)". */
  against: string;
  /** Otherwise it has only names, or sizes. */
  hasChecksums: boolean;
  /** How many of the wanted files that lists, and how many were read and matched it. Null if no count was kept. */
  files: { listed: number; matched: number } | null;
}

export interface WrittenBase {
  /** Read from the repository, as stored. */
  storedBytes: number | null;
  restoredBytes: number;
  /** Files share their blocks with the repository's, so no time went into writing them. */
  isCloned?: true;
  /** Null if nothing records what the files should be. */
  verified: FileVerification | null;
  /** Each tablespace written, with its path in production where known. */
  tablespaces: { oid: string; location: string | null }[];
}

/** The part of a source that recovery needs besides its WAL. */
export interface BaseWriter {
  /** Set if it cannot heed `wants`, to the reason. */
  readonly writesWholeBecause?: string;
  /**
   * Writes and verifies a base backup, in one pass, with any WAL it carries in `pg_wal`. It leaves no symbolic link:
   * recovery links the tablespaces itself. It does not sync. Throws `backup-damaged` naming the file, or
   * `source-unavailable`; when it settles, nothing is still writing.
   */
  writeBase(backup: Backup, destination: BaseDestination): Promise<WrittenBase>;
}

/** They may be empty in a backup, so a bucket and some tools lose them; PostgreSQL's programs need them. */
export const EMPTY_FOLDERS: readonly string[] = `pg_commit_ts pg_dynshmem pg_logical/mappings pg_logical/snapshots
  pg_multixact/members pg_multixact/offsets pg_notify pg_replslot pg_serial pg_snapshots pg_stat pg_stat_tmp pg_subtrans
  pg_tblspc pg_twophase pg_wal/archive_status`.split(/\s+/);
