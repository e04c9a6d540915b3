const CHUNK_BLOCKS = 256;
const SLOT_BYTES = CHUNK_BLOCKS / 8;
/** More than the largest page has. */
const MOST_SLOTS = 2048;

/** A set of places in a relation, in about a bit for each row of the parts in which it has any. */
export class PlaceSet {
  /** For each slot up to the highest, a bit for each block. */
  private readonly chunks = new Map<number, Uint8Array>();

  /** Places beyond that many pages are left out, so that a damaged pointer takes no memory. */
  constructor(private readonly pages: number) {}

  add(block: number, slot = 0): void {
    if (block >= this.pages || slot >= MOST_SLOTS) return;
    const number = Math.floor(block / CHUNK_BLOCKS);
    const at = byteOf(block, slot);
    let chunk = this.chunks.get(number);
    if (!chunk || at >= chunk.length) {
      const longer = new Uint8Array((slot + 16) * SLOT_BYTES);
      if (chunk) longer.set(chunk);
      this.chunks.set(number, longer);
      chunk = longer;
    }
    (chunk[at] as number) |= 1 << (block & 7);
  }

  has(block: number, slot = 0): boolean {
    const byte = this.chunks.get(Math.floor(block / CHUNK_BLOCKS))?.[byteOf(block, slot)] ?? 0;
    return (byte & (1 << (block & 7))) !== 0;
  }
}

function byteOf(block: number, slot: number): number {
  return slot * SLOT_BYTES + ((block % CHUNK_BLOCKS) >> 3);
}
