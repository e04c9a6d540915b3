import { closeSync, ftruncateSync, openSync } from "node:fs";
import { freeAfterUse } from "../core/free-after-use.ts";
import { writeAllSync } from "../core/write-all.ts";

const ZEROS = Buffer.alloc(64 * 1024);

/** Leaves runs of zeros as holes: a segment closed by `archive_timeout` is a few pages and 16 MB of them. */
export async function writeSparse(path: string, chunks: AsyncIterable<Buffer>): Promise<void> {
  const file = openSync(path, "w", 0o600);
  try {
    let size = 0;
    for await (const chunk of freeAfterUse(chunks)) {
      writeAllSync(file, chunk.subarray(0, lengthWithoutTrailingZeros(chunk)), size);
      size += chunk.length;
    }
    ftruncateSync(file, size);
  } finally {
    closeSync(file);
  }
}

function lengthWithoutTrailingZeros(chunk: Buffer): number {
  let end = chunk.length;
  while (end > 0) {
    const start = Math.max(0, end - ZEROS.length);
    if (chunk.compare(ZEROS, 0, end - start, start, end) !== 0) break;
    end = start;
  }
  return end;
}
