import type { Storage } from "../../storage/storage.ts";
import { Malformed } from "./damage.ts";
import { decompress } from "./decompress.ts";

const MAX_TEXT_BYTES = 1024 * 1024;

/** A small file such as a label, decompressed if need be. */
export async function readSmallFile(storage: Storage, path: string, signal: AbortSignal): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of decompress(storage.read(path, signal))) {
    bytes += chunk.length;
    if (bytes > MAX_TEXT_BYTES) throw new Malformed("it is far too long");
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
