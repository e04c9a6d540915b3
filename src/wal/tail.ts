import { readSync } from "node:fs";
import type { Lsn } from "../core/lsn.ts";
import { PAGE_BYTES, WINDOW_BYTES } from "./page.ts";
import { RECORD_HEADER } from "./record.ts";

const ZEROS = Buffer.alloc(PAGE_BYTES);

const isZero = (bytes: Buffer): boolean => bytes.equals(ZEROS.subarray(0, bytes.length));

/**
 * Whether a segment was simply never written from this offset on, as opposed to damaged there.
 * Unwritten pages are zeros, or left over from the file's earlier life at a lower address.
 */
export function isUnwrittenFrom(file: number, offset: number, address: Lsn, segmentBytes: number): boolean {
  const buffer = Buffer.alloc(WINDOW_BYTES);
  const firstPage = offset - (offset % PAGE_BYTES);
  for (let window = firstPage; ; window += WINDOW_BYTES) {
    const bytesRead = readSync(file, buffer, 0, WINDOW_BYTES, window);
    for (let at = 0; at + RECORD_HEADER <= bytesRead; at += PAGE_BYTES) {
      const page = buffer.subarray(at, Math.min(at + PAGE_BYTES, bytesRead));
      const here = address + BigInt(window + at);
      const written = page.readBigUInt64LE(8);
      if (window + at > firstPage) {
        if (written === here) return false;
      } else if (offset > firstPage) {
        if (!isZero(page.subarray(offset - firstPage))) return false;
      } else if (!isZero(page) && !(written < here && (here - written) % BigInt(segmentBytes) === 0n)) {
        return false;
      }
    }
    if (bytesRead < WINDOW_BYTES) return true;
  }
}

/**
 * A damaged length can make a record on a segment's last page seem to run on into the next, which may never come.
 * A later record on that page that points back at it gives this away.
 */
export function hidesLaterRecord(file: number, offset: number, address: Lsn): boolean {
  if (offset < 0) return false;
  const buffer = Buffer.alloc(PAGE_BYTES);
  const bytesRead = readSync(file, buffer, 0, PAGE_BYTES - (offset % PAGE_BYTES), offset);
  for (let at = RECORD_HEADER; at + RECORD_HEADER <= bytesRead; at += 8) {
    if (buffer.readBigUInt64LE(at + 8) === address + BigInt(offset)) return true;
  }
  return false;
}
