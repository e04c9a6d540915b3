import { type FileBatch, writeBatch } from "./copy-worker/job.ts";
import { writeOnThread } from "./copy-worker/pool.ts";

const BATCH_BYTES = 2 * 2 ** 20;
export const BATCH_FILES = 256;
/** A small cluster is written sooner than a thread starts. */
export const BATCHES_BEFORE_THREADS = 20;
/** Files are made in one folder one at a time, so more threads would only wait for each other. */
const MOST_THREADS = 2;

/** Gathers small files and has other threads write them, in any order. Use it through `inBatches`. */
export class SmallFiles {
  private batch: FileBatch = { files: [], contents: Buffer.alloc(0) };
  private filledBytes = 0;
  private sentBatches = 0;
  private readonly spareBuffers: Uint8Array[] = [];
  private readonly writing = new Set<Promise<void>>();
  private readonly failures: unknown[] = [];

  /** `explain` turns a failure to write into the error to throw. */
  constructor(private readonly explain: (error: unknown) => unknown) {}

  /** Returns the place for the file's content, which must be filled before the next file is added. */
  add(target: string, mode: number, bytes: number): Uint8Array {
    if (this.batch.files.length === BATCH_FILES || this.filledBytes + bytes > BATCH_BYTES) this.send();
    if (this.batch.files.length === 0)
      this.batch.contents = this.spareBuffers.pop() ?? Buffer.from(new SharedArrayBuffer(BATCH_BYTES));
    this.batch.files.push({ target, mode, bytes });
    this.filledBytes += bytes;
    return this.batch.contents.subarray(this.filledBytes - bytes, this.filledBytes);
  }

  async finish(): Promise<void> {
    this.writeHere(this.batch);
    await this.settled();
    this.throwIfFailed();
  }

  /** Waits until no thread is writing. */
  async settled(): Promise<void> {
    await Promise.all(this.writing);
  }

  private send(): void {
    this.throwIfFailed();
    const { batch } = this;
    this.batch = { files: [], contents: Buffer.alloc(0) };
    this.filledBytes = 0;
    // Helping the threads when they are behind also keeps the batches from piling up.
    if (++this.sentBatches <= BATCHES_BEFORE_THREADS || this.writing.size === MOST_THREADS) {
      this.writeHere(batch);
      return;
    }
    const written: Promise<void> = writeOnThread(batch)
      .then(() => void this.spareBuffers.push(batch.contents))
      .catch((error: unknown) => void this.failures.push(this.explain(error)))
      .finally(() => this.writing.delete(written));
    this.writing.add(written);
  }

  private writeHere(batch: FileBatch): void {
    try {
      writeBatch(batch);
    } catch (error) {
      throw this.explain(error);
    }
    this.spareBuffers.push(batch.contents);
  }

  private throwIfFailed(): void {
    if (this.failures.length > 0) throw this.failures[0];
  }
}

/** When it resolves, every file that `gather` added is written. When it rejects, nothing is still writing. */
export async function inBatches(
  explain: (error: unknown) => unknown,
  gather: (files: SmallFiles) => Promise<void>,
): Promise<void> {
  const files = new SmallFiles(explain);
  try {
    await gather(files);
    await files.finish();
  } finally {
    await files.settled();
  }
}
