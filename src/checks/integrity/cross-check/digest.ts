import { BYTES, longAt } from "./files.ts";

const UNALIGNED = new DataView(BYTES.buffer);

/** Adds 32 bits to a digest. Two values never lead from one digest to the same next one. */
export function mix(digest: number, value: number): number {
  const product = Math.imul(digest ^ value, 0x85ebca6b);
  const spread = Math.imul(product ^ (product >>> 15), 0xc2b2ae35);
  return spread ^ (spread >>> 13);
}

/** Like `mix`, at half the cost. It spreads less, so a digest must pass through `mix` before it is summed. */
function absorb(digest: number, value: number): number {
  const product = Math.imul(digest ^ value, 0x9e3779b1);
  return product ^ (product >>> 15);
}

/** Absorbs a size, and if that is positive, so many bytes of the pages that were read last. */
export function absorbBytes(digest: number, start: number, size: number): number {
  if (size <= 0) return mix(digest + 1, size);
  let absorbed = (digest + size) | 0;
  let at = start;
  for (const end = start + size - 3; at < end; at += 4) absorbed = absorb(absorbed, UNALIGNED.getInt32(at, true));
  for (const end = start + size; at < end; at++) absorbed = absorb(absorbed, BYTES[at] as number);
  return absorbed;
}

/** The same as `absorbBytes(0, start, size)`, for 4 or 8 aligned bytes. */
export function absorbInteger(start: number, size: number): number {
  const low = absorb(size, longAt(start));
  return size === 4 ? low : absorb(low, longAt(start + 4));
}

/** `absorbBytes`, ready to be summed. */
export function mixBytes(digest: number, start: number, size: number): number {
  return mix(absorbBytes(digest, start, size), 0);
}
