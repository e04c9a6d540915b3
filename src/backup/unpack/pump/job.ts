import { readSync } from "node:fs";
import { writeAllSync } from "../../../core/write-all.ts";
import { type ChecksumAlgorithm, startChecksum } from "../../manifest/checksum.ts";

/** Small enough to stay in the processor's cache between the read, the checksum and the write. */
const CHUNK_BYTES = 256 * 1024;

/** The places in a job's `gauges`. */
export const [BYTES_READ, IS_STOPPED] = [0, 1];

/** Bytes to move between two descriptors, which all threads share. */
export interface PumpJob {
  from: number;
  /** Null only takes the checksum. */
  to: number | null;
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

const ownBuffer = Buffer.allocUnsafe(CHUNK_BYTES);

/** Blocks until the job is done or stopped, or its source ends. */
export function runJob({ from, to, head, into, mostBytes, algorithm, gauges }: PumpJob): Pumped {
  const buffer = into ? Buffer.from(into.buffer) : ownBuffer;
  const checksum = algorithm && startChecksum(algorithm);
  let size = 0;
  buffer.set(head);
  for (let filled = head.length; size < mostBytes && !Atomics.load(gauges, IS_STOPPED); filled = 0) {
    const wanted = Math.min(buffer.length, mostBytes - size);
    while (filled < wanted) {
      const length = readSync(from, buffer, filled, wanted - filled, null);
      if (length === 0) break;
      filled += length;
      Atomics.add(gauges, BYTES_READ, BigInt(length));
    }
    checksum?.update(buffer.subarray(0, filled));
    if (to !== null) writeAllSync(to, buffer.subarray(0, filled));
    size += filled;
    if (filled < wanted) break;
  }
  return { size, checksum: checksum?.digest("hex") ?? "" };
}
