import { readSync } from "node:fs";
import { writeAllSync } from "../../../core/write-all.ts";
import { type ChecksumAlgorithm, startChecksum } from "../../manifest/checksum.ts";
import { UncachedOutlet } from "./uncached.ts";

/** Small enough to stay in the processor's cache between the read, the checksum and the write. */
const CHUNK_BYTES = 256 * 1024;

/** The places in a job's `gauges`. */
export const [BYTES_READ, IS_STOPPED] = [0, 1];

/** Bytes to move between two descriptors, which all threads share. */
export interface PumpJob {
  from: number;
  /** Null only takes the checksum. */
  to: number | null;
  /** The same file as `to`, from `openUncached`. */
  uncached?: number | null;
  head: Uint8Array;
  /** Shared memory that takes the place of the thread's own buffer, for a caller that wants to see the bytes. */
  into?: Uint8Array;
  /** With the head. */
  mostBytes: number;
  algorithm: ChecksumAlgorithm | null;
  /** In shared memory. */
  gauges: BigInt64Array;
}

export interface Pumped {
  size: number;
  checksum: string;
}

/** An error loses its code on the way to another thread, so the fields travel instead. */
export type PumpAnswer = Pumped | { failure: Pick<NodeJS.ErrnoException, "message" | "code" | "syscall"> };

/** Where the bytes go: its `buffer` is filled, and then written. */
type Outlet = Pick<UncachedOutlet, "buffer"> & { write(length: number): Promise<void> | void; end?(): Promise<void> };

const ownBuffer = Buffer.allocUnsafe(CHUNK_BYTES);

/** Keeps its thread until the job is done or stopped, or its source ends. */
export async function runJob(job: PumpJob): Promise<Pumped> {
  const { from, head, mostBytes, algorithm, gauges } = job;
  const outlet = outletOf(job);
  const checksum = algorithm && startChecksum(algorithm);
  let size = 0;
  outlet.buffer.set(head);
  checksum?.update(outlet.buffer.subarray(0, head.length));
  try {
    for (let filled = head.length; size < mostBytes && !Atomics.load(gauges, IS_STOPPED); filled = 0) {
      const { buffer } = outlet;
      const wanted = Math.min(buffer.length, mostBytes - size);
      while (filled < wanted) {
        const length = readSync(from, buffer, filled, Math.min(wanted - filled, CHUNK_BYTES), null);
        if (length === 0) break;
        checksum?.update(buffer.subarray(filled, filled + length));
        filled += length;
        Atomics.add(gauges, BYTES_READ, BigInt(length));
      }
      await outlet.write(filled);
      size += filled;
      if (filled < wanted) break;
    }
  } finally {
    await outlet.end?.();
  }
  return { size, checksum: checksum?.digest("hex") ?? "" };
}

function outletOf({ to, uncached = null, into }: PumpJob): Outlet {
  if (to !== null && uncached !== null) return new UncachedOutlet(uncached, to);
  const buffer = into ? Buffer.from(into.buffer) : ownBuffer;
  return { buffer, write: (length) => (to === null ? undefined : writeAllSync(to, buffer.subarray(0, length))) };
}
