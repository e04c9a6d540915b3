import { MessageChannel } from "node:worker_threads";

/** Smaller buffers may be Node's shared pool, and are no burden anyway. */
const LARGE_BYTES = 128 * 1024;

/** What is transferred to a closed port is freed on the spot. */
const { port1: nowhere } = new MessageChannel();
nowhere.close();

/**
 * Frees each large chunk once the next is asked for, so a consumer must keep none. Left to the garbage collector, every
 * 64 MB of them forces a full collection, which takes longer than inflating them did.
 */
export async function* freeAfterUse(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  for await (const chunk of chunks) {
    yield chunk;
    const { buffer, byteOffset, length } = chunk;
    // Until a chunk reaches the end of its buffer, zlib may be filling the rest.
    const last = byteOffset + length === buffer.byteLength;
    if (last && buffer.byteLength >= LARGE_BYTES) nowhere.postMessage(null, [buffer as ArrayBuffer]);
  }
}
