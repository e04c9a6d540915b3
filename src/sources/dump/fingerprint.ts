import { createHash } from "node:crypto";
import { decompress } from "../../formats/compression/decompress.ts";
import type { Storage } from "../../storage/storage.ts";
import { HEAD_BYTES } from "./identify.ts";

const WHOLE_BYTES = 8 * 2 ** 20;
const [SAMPLES, SAMPLE_BYTES] = [8, 64 * 1024];
/** Since August 2025, pg_dump puts a random key of this length in each script, unless it is given one. */
const RANDOM_KEY = /^\\restrict [A-Za-z\d]{63}\r?$/m;

/**
 * Equal for copies of one dump, however they are compressed. Every dump that is listed gets one, so a large one without
 * a random key is only sampled, as it is stored. Two that agree in all the samples count as one, which errs towards old.
 */
export async function fingerprintOf(
  storage: Storage,
  { path, size }: { path: string; size: number },
  signal: AbortSignal,
): Promise<string> {
  const start = await firstBytes(decompress(storage.read(path, signal)), WHOLE_BYTES);
  const hash = createHash("sha256").update(start);
  if (start.length === WHOLE_BYTES && !RANDOM_KEY.test(start.toString("latin1", 0, HEAD_BYTES))) {
    // From the end, and by a round step, since a gzip header's length depends on the file's name.
    const step = 2 ** Math.floor(Math.log2(size / SAMPLES));
    for (let back = Math.min(SAMPLE_BYTES, step); back < size - step / 2; back += step)
      hash.update(await firstBytes(storage.read(path, signal, size - back), SAMPLE_BYTES));
  }
  return hash.digest("base64url").slice(0, 22);
}

async function firstBytes(chunks: AsyncIterable<Buffer>, most: number): Promise<Buffer> {
  const held: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of chunks) {
    held.push(Buffer.from(chunk));
    bytes += chunk.length;
    if (bytes >= most) break;
  }
  return Buffer.concat(held, Math.min(bytes, most));
}
