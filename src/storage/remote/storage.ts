import { setMaxListeners } from "node:events";
import { Readable } from "node:stream";
import type { Bucket } from "../s3/bucket.ts";
import { listDeletions, listObjects } from "../s3/listing.ts";
import type { DeletedObject, FileFacts, Storage, StorageEntry } from "../storage.ts";
import { Downloader } from "./download.ts";

export class S3Storage implements Storage {
  readonly remote = true;
  private readonly downloader: Downloader;

  constructor(
    readonly location: string,
    private readonly bucket: Bucket,
  ) {
    this.downloader = new Downloader(bucket);
  }

  async list(folder: string, signal: AbortSignal): Promise<StorageEntry[] | null> {
    const entries: StorageEntry[] = [];
    for await (const { files, folders } of listObjects(this.bucket, startOf(folder), signal, { Delimiter: "/" }))
      entries.push(...folders, ...files.map(({ path, kind }) => ({ path, kind })));
    if (entries.length === 0 && this.bucket.keyOf(folder) !== "") return null;
    // Consoles mark a folder with an empty object of its own name.
    return entries.filter(({ path }) => path !== folder);
  }

  async *walk(folder: string, signal: AbortSignal): AsyncGenerator<(StorageEntry & FileFacts)[]> {
    const pages = listObjects(this.bucket, startOf(folder), signal);
    for (let coming = pages.next(); ; ) {
      const { done, value } = await coming;
      if (done) return;
      // The next page travels while the caller works on this one; its failure is thrown when its turn comes.
      coming = pages.next();
      coming.catch(() => {});
      yield value.files.filter(({ path }) => path !== folder);
    }
  }

  walkNames(folder: string, signal: AbortSignal): AsyncIterable<StorageEntry[]> {
    return this.walk(folder, signal);
  }

  walkDeletions(folder: string, signal: AbortSignal): AsyncIterable<DeletedObject[]> {
    return listDeletions(this.bucket, startOf(folder), signal);
  }

  /** By listing, because HEAD gives the same bare 404 for a missing key, a missing bucket and a lost proxy. */
  async stat(path: string, signal: AbortSignal): Promise<FileFacts | null> {
    for await (const { files } of listObjects(this.bucket, path, signal, { MaxKeys: 1 })) {
      const [first] = files;
      if (!first) continue;
      const { size, modifiedAt, etag } = first;
      return first.path === path && first.kind === "file" ? { size, modifiedAt, etag } : null;
    }
    return null;
  }

  read(path: string, signal: AbortSignal): Readable {
    // A stream that is given up ends its requests at once, rather than when they come back.
    const stop = new AbortController();
    const abort = (): void => stop.abort(signal.reason);
    setMaxListeners(0, signal);
    const chunks = this.downloader.chunks(path, stop.signal);
    return new Readable({
      highWaterMark: 0,
      read(): void {
        signal.addEventListener("abort", abort);
        if (signal.aborted) abort();
        chunks.next().then(
          ({ done, value }) => this.push(done ? null : value),
          (error) => this.destroy(error),
        );
      },
      destroy(error, done): void {
        signal.removeEventListener("abort", abort);
        stop.abort();
        chunks.return(undefined).then(() => done(error), done);
      },
    });
  }

  counters(): { retries: number; hedges: number } {
    return this.bucket.resilience.counters();
  }

  close(): void {
    this.bucket.close();
  }
}

function startOf(folder: string): string {
  return folder === "" ? "" : `${folder}/`;
}
