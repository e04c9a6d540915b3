import { readAtMost } from "../core/bytes.ts";
import { decompress } from "../formats/compression/decompress.ts";
import { MalformedData } from "../formats/malformed.ts";
import type { Storage } from "../storage/storage.ts";

const MAX_TEXT_BYTES = 1024 * 1024;

/** A small file such as a label, decompressed if need be. */
export async function readSmallFile(storage: Storage, path: string, signal: AbortSignal): Promise<Buffer> {
  const content = await readAtMost(decompress(storage.read(path, signal)), MAX_TEXT_BYTES);
  if (!content) throw new MalformedData("it is far too long");
  return content;
}
