import { parseBucketUrl } from "./location.ts";
import { openBucket } from "./remote/bucket.ts";
import type { UploadedFile } from "./remote/driver.ts";

/** The only way to write to a bucket. It is apart from `Storage`, so that what reads a repository cannot write. */
export interface Uploader {
  put(name: string, file: UploadedFile, signal: AbortSignal): Promise<void>;
  close(): void;
}

export async function openUploader(url: string): Promise<Uploader> {
  const location = parseBucketUrl(url);
  if (!location) throw new Error(`${url} is not a bucket's URL.`);
  const { driver, resilience, keyOf, urlOf } = await openBucket(location);
  return {
    put: (name, file, signal) => resilience.write(urlOf(name), signal, (lane) => driver.put(keyOf(name), file, lane)),
    close: () => driver.close(),
  };
}
