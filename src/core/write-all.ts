import { write, writeSync } from "node:fs";
import { promisify } from "node:util";

const writeOnPool = promisify(write);

/** One write may take only part of the bytes, as when the disk fills. Without `position`, it goes on where the last ended. */
export function writeAllSync(file: number, bytes: Uint8Array, position?: number): void {
  for (let at = 0; at < bytes.length; )
    at += writeSync(file, bytes, at, bytes.length - at, position === undefined ? null : position + at);
}

/** The same on Node's thread pool. */
export async function writeAll(file: number, bytes: Uint8Array, position?: number): Promise<void> {
  for (let at = 0; at < bytes.length; ) {
    const place = position === undefined ? null : position + at;
    at += (await writeOnPool(file, bytes, at, bytes.length - at, place)).bytesWritten;
  }
}
