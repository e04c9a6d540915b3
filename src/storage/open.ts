import { withScope } from "../core/scope.ts";
import { DiskStorage } from "./disk.ts";
import { parseBucketUrl } from "./location.ts";
import type { Storage } from "./storage.ts";

/** A path or a bucket's URL. It reads nothing yet. */
export async function openStorage(location: string): Promise<Storage> {
  const bucket = parseBucketUrl(location);
  return bucket ? (await import("./remote/storage.ts")).openRemoteStorage(bucket) : new DiskStorage(location);
}

export function withStorage<T>(location: string, work: (storage: Storage) => Promise<T>): Promise<T> {
  return withScope(async (scope) => {
    const storage = await openStorage(location);
    scope.defer(() => storage.close());
    return work(storage);
  });
}
