import { DiskStorage } from "./disk.ts";
import type { Storage } from "./storage.ts";

/** A path or an s3:// URL. It reads nothing yet. */
export async function openStorage(location: string): Promise<Storage> {
  return new DiskStorage(location);
}
