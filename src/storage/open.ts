import { DiskStorage } from "./disk.ts";
import type { Storage } from "./storage.ts";

/** A path or an s3:// URL. It reads nothing yet. */
export async function openStorage(location: string): Promise<Storage> {
  if (!location.startsWith("s3://")) return new DiskStorage(location);
  // The SDK takes longer to load than a small drill's whole listing.
  const [{ openBucket }, { S3Storage }] = await Promise.all([import("./s3/bucket.ts"), import("./remote/storage.ts")]);
  return new S3Storage(location, await openBucket(location));
}
