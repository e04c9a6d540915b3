import { randomBytes } from "node:crypto";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text as readText } from "node:stream/consumers";
import { DrillError } from "../core/errors.ts";
import { withScope } from "../core/scope.ts";
import { withStorage } from "../storage/open.ts";

/** Keys count down from here, so that the newest revision is on a listing's first page however many there are. */
const LAST_REVISION = 999_999_999_999_999;
const REVISION_KEY = /^(\d{15})-(\d+)-[0-9a-f]{8}\.json$/;
/** A runner that may only write never merges with the bucket. */
const MOST_UNMERGED = 20;

interface Revision {
  revision: number;
  /** The newest in the bucket that its writer had read. */
  merged: number;
}

export type UploadedRevision = Revision & { url: string; key: string };

/** The newest revision of the document at `url`, and then those that no later writer had read. */
export function listUnmerged(url: string, signal: AbortSignal): Promise<UploadedRevision[]> {
  return withStorage(url, async (storage) => {
    const unmerged: UploadedRevision[] = [];
    for await (const page of storage.walkNames("", signal)) {
      for (const { path: key } of page) {
        const [, countdown, merged] = REVISION_KEY.exec(key) ?? [];
        if (!countdown) continue;
        const revision = LAST_REVISION - Number(countdown);
        if (unmerged.length === MOST_UNMERGED || unmerged.some((later) => later.merged >= revision)) return unmerged;
        unmerged.push({ url, key, revision, merged: Number(merged) });
      }
    }
    return unmerged;
  });
}

export function readFromBucket({ url, key }: UploadedRevision, signal: AbortSignal): Promise<string> {
  return withStorage(url, (storage) => readText(storage.read(key, signal))).catch((cause) => {
    throw cause instanceof DrillError
      ? new DrillError("store-unavailable", cause.message, cause.hint, { cause })
      : cause;
  });
}

/** Each revision is a new object, because a locked bucket, or a role that may only create, refuses to replace one. */
export function putInBucket(
  url: string,
  { revision, merged }: Revision,
  text: string,
  signal: AbortSignal,
): Promise<void> {
  return withScope(async (scope) => {
    const uploader = await (await import("../storage/uploader.ts")).openUploader(url);
    scope.defer(() => uploader.close());
    const folder = await mkdtemp(join(tmpdir(), "pgrehearse-upload-"));
    scope.defer(() => rm(folder, { recursive: true }));
    const key = `${LAST_REVISION - revision}-${merged}-${randomBytes(4).toString("hex")}.json`;
    await writeFile(join(folder, key), text);
    await uploader.put(key, { path: join(folder, key), contentType: "application/json" }, signal);
  });
}
