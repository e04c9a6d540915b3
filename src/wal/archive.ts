import type { Micros } from "../core/time.ts";

/**
 * A repository's WAL, as a source presents it. Files go by PostgreSQL's own names, whatever the tool stores them as:
 * `000000010000000000000003`, `000000010000000000000003.partial`, `00000002.history`.
 */
export interface WalArchive {
  /** How many files one `fetchWal` call should take, and how many calls should run at once, to be fastest. */
  readonly walPace: { batch: number; parallel: number };

  /**
   * Writes each listed file, decompressed and decrypted, as `folder/NAME`; zeros may be left as holes.
   * The listing alone decides what is absent, so a file that cannot be had is an error, never a quiet skip:
   * `wal-corrupt` naming it if its bytes cannot be decoded, `source-unavailable` otherwise.
   */
  fetchWal(names: readonly string[], folder: string, signal: AbortSignal): Promise<void>;

  /**
   * A time by which a listed file was in the archive as it is now; null if unknown. Copying a repository makes it
   * later, so it can show that something happened before, and never that it happened after.
   */
  storedBy?(name: string, signal: AbortSignal): Promise<Micros | null>;

  /** Changes when any of these listed files is written again. A source that cannot tell lacks it. */
  stampWal?(names: readonly string[], signal: AbortSignal): Promise<bigint>;
}

/** A name that belongs in a WAL listing. */
export const WAL_FILE = /^(?:[0-9A-F]{24}(?:\.partial)?|[0-9A-F]{8}\.history)$/;
