import type { Readable } from "node:stream";
import type { Micros } from "../core/time.ts";

export interface Entry {
  /** Relative to the storage's root, with `/` between parts. */
  path: string;
  kind: "file" | "folder" | "link";
}

export interface FileFacts {
  size: number;
  modifiedAt: Micros;
}

/**
 * A folder on disk or a prefix in a bucket. It has no way to write.
 * Absence is only ever proven: any other trouble throws `source-unavailable`.
 */
export interface Storage {
  /** A path or an s3:// URL. */
  readonly location: string;
  readonly remote: boolean;
  /** What is directly in a folder ("" is the root), or null if there is no such folder. */
  list(folder: string, signal: AbortSignal): Promise<Entry[] | null>;
  /** Everything below a folder, a page at a time, in bounded memory. */
  walk(folder: string, signal: AbortSignal): AsyncIterable<(Entry & FileFacts)[]>;
  /** Null if there is no such file. */
  stat(path: string, signal: AbortSignal): Promise<FileFacts | null>;
  read(path: string, signal: AbortSignal): Readable;
  /** Retried and hedged requests so far. */
  counters(): { retries: number; hedges: number };
  close(): void;
}
