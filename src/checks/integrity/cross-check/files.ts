import { closeSync, fstatSync, readSync, type Stats } from "node:fs";
import { crc32c } from "../../../core/crc32c.ts";
import { HostFiles } from "./host-files.ts";
import { type FileContents, type FileRange, type ScanJob, type ScanPosition, STRETCH_PAGES } from "./job.ts";

/** Small enough to stay in the processor's cache between the read and the scan. */
const CHUNK_BYTES = 256 * 1024;
/** Each request to the server is a round trip, so it brings more. */
const SERVER_BYTES = 16 * CHUNK_BYTES;

/** The pages that were read last, as bytes, 16-bit words and 32-bit words. */
export const BYTES: Uint8Array = new Uint8Array(CHUNK_BYTES);
const WORDS = new Uint16Array(BYTES.buffer);
const LONGS = new Uint32Array(BYTES.buffer);

export function wordAt(at: number): number {
  return WORDS[at >> 1] as number;
}

export function longAt(at: number): number {
  return LONGS[at >> 2] as number;
}

/** A block number is stored as two words, the high one first. */
export function blockAt(at: number): number {
  return wordAt(at) * 0x10000 + wordAt(at + 2);
}

/** The copy's files: read directly where the runner can reach them, and otherwise through the server. */
export class CopyFiles {
  /** The size and checksum of each fork that `eachPage` has read, if the job needs fingerprints. */
  readonly checksums: string[] = [];
  private readonly host: HostFiles | undefined;
  private readonly fetched = new Map<string, Uint8Array | null>();

  constructor(
    private readonly job: ScanJob,
    private readonly askServer: (ranges: FileRange[]) => FileContents,
    private readonly endStretch: (position: ScanPosition) => void,
  ) {
    this.host = job.host && new HostFiles(job.host);
    if (!this.host) this.fetchBeginnings();
  }

  /**
   * Calls `visit` for each page of a relation's fork, with its place in `BYTES`. Every page that is scanned passes
   * here once. As for the server, a short segment is the last. Returns the number of pages, or null without a file.
   */
  eachPage(path: string, visit: (page: number, block: number) => void): number | null {
    const { pageBytes, segmentPages } = this.job.cluster;
    let block = 0;
    let checksum = 0;
    for (let segment = 0; block === segment * segmentPages; segment++) {
      const end = block + segmentPages;
      const exists = this.eachChunk(segmentPath(path, segment), (bytes) => {
        if (this.job.needsFingerprints) checksum = crc32c(BYTES.subarray(0, bytes), checksum);
        for (let page = 0; page + pageBytes <= bytes && block < end; page += pageBytes) {
          visit(page, block++);
          if (block % STRETCH_PAGES === 0) this.endStretch({ path, pages: block });
        }
      });
      if (!exists && segment === 0) return null;
    }
    if (this.job.needsFingerprints) this.checksums.push(`${block}:${checksum}`);
    return block;
  }

  /** Up to that many bytes from the start of a file, in memory of their own. Empty if there is no such file. */
  read(path: string, bytes: number): Uint8Array {
    const file = this.host?.open(path) ?? "out of reach";
    if (file === "absent") return new Uint8Array();
    if (file === "out of reach") return this.askServer([{ path, offset: 0, bytes }])[0] ?? new Uint8Array();
    try {
      const content = new Uint8Array(bytes);
      return content.subarray(0, fill(file, content));
    } finally {
      closeSync(file);
    }
  }

  /** The files of a relation's fork. None if the runner cannot reach them all. */
  segmentsOf(path: string): Stats[] {
    const segments: Stats[] = [];
    for (;;) {
      const file = this.host?.open(segmentPath(path, segments.length)) ?? "out of reach";
      if (typeof file !== "number") return file === "absent" ? segments : [];
      try {
        segments.push(fstatSync(file));
      } finally {
        closeSync(file);
      }
    }
  }

  close(): void {
    this.host?.close();
  }

  private eachChunk(path: string, visit: (bytes: number) => void): boolean {
    const file = this.host?.open(path) ?? "out of reach";
    if (file === "absent") return false;
    if (file === "out of reach") return this.eachChunkFromServer(path, visit);
    try {
      for (let bytes = CHUNK_BYTES; bytes === CHUNK_BYTES; ) {
        bytes = fill(file, BYTES);
        visit(bytes);
      }
      return true;
    } finally {
      closeSync(file);
    }
  }

  private eachChunkFromServer(path: string, visit: (bytes: number) => void): boolean {
    for (let offset = 0; ; offset += SERVER_BYTES) {
      const isFetched = offset === 0 && this.fetched.has(path);
      const content = isFetched ? this.fetched.get(path) : this.askServer([{ path, offset, bytes: SERVER_BYTES }])[0];
      this.fetched.delete(path);
      if (!content) return offset > 0;
      for (let at = 0; at < content.length; at += CHUNK_BYTES) {
        const chunk = content.subarray(at, at + CHUNK_BYTES);
        BYTES.set(chunk);
        visit(chunk.length);
      }
      if (content.length < SERVER_BYTES) return true;
    }
  }

  /** One round trip serves a whole batch of small tables. */
  private fetchBeginnings(): void {
    const paths = this.job.tables.flatMap(({ path, hasVisibilityMap, indexes }) => [
      path,
      ...(hasVisibilityMap ? [`${path}_vm`] : []),
      ...indexes.map((index) => index.path),
    ]);
    for (const { path, isHeap } of this.job.digests?.relations ?? [])
      paths.push(path, ...(isHeap ? [`${path}_vm`] : []));
    const contents = this.askServer(paths.map((path) => ({ path, offset: 0, bytes: SERVER_BYTES })));
    for (const [n, path] of paths.entries()) this.fetched.set(path, contents[n] ?? null);
  }
}

function segmentPath(path: string, segment: number): string {
  return segment === 0 ? path : `${path}.${segment}`;
}

function fill(file: number, into: Uint8Array): number {
  let filled = 0;
  while (filled < into.length) {
    const bytes = readSync(file, into, filled, into.length - filled, null);
    if (bytes === 0) break;
    filled += bytes;
  }
  return filled;
}
