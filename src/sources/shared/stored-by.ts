import { type Micros, ONE_SECOND } from "../../core/time.ts";
import type { FileFacts } from "../../storage/storage.ts";

/** A time by which a file was certainly written. Buckets and some filesystems drop the fraction of a second. */
export function storedBy(facts: Pick<FileFacts, "modifiedAt"> | null): Micros | null {
  if (!facts?.modifiedAt) return null;
  return facts.modifiedAt + (facts.modifiedAt % ONE_SECOND === 0 ? ONE_SECOND : 0);
}
