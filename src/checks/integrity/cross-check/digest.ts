import { BYTES } from "./files.ts";

const UNALIGNED = new DataView(BYTES.buffer);

/** Adds 32 bits to a digest. Two values never lead from one digest to the same next one. */
export function mix(digest: number, value: number): number {
  const product = Math.imul(digest ^ value, 0x85ebca6b);
  const spread = Math.imul(product ^ (product >>> 15), 0xc2b2ae35);
  return spread ^ (spread >>> 13);
}

/** Adds a size, and if that is positive, so many bytes of the pages that were read last. */
export function mixBytes(digest: number, start: number, size: number): number {
  let mixed = mix(digest, size);
  let at = start;
  for (const end = start + size - 3; at < end; at += 4) mixed = mix(mixed, UNALIGNED.getInt32(at, true));
  for (const end = start + size; at < end; at++) mixed = mix(mixed, BYTES[at] as number);
  return mixed;
}
