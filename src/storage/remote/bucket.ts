import type { BucketLocation } from "../location.ts";
import type { BucketDriver } from "./driver.ts";
import { Resilience, type ResilienceLimits } from "./resilience.ts";

/** A prefix in a bucket. Send every request of `driver` through `resilience`. */
export interface Bucket {
  driver: BucketDriver;
  resilience: Resilience;
  keyOf(path: string): string;
  urlOf(path: string): string;
}

export async function openBucket(
  { store, bucket, prefix }: BucketLocation,
  limits?: ResilienceLimits,
): Promise<Bucket> {
  const driver = await store.connect(bucket);
  return {
    driver,
    resilience: new Resilience(driver.explain, limits),
    keyOf: (path) => prefix + path,
    urlOf: (path) => `${store.scheme}://${bucket}/${prefix}${path}`,
  };
}
