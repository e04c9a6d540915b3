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
const REVISION_KEY = /^(\d{15})-[0-9a-f]{8}\.json$/;

export interface UploadedRevision {
  url: string;
  key: string;
  revision: number;
}

/** Null if the document at `url` has never been written. */
export function newestInBucket(url: string, signal: AbortSignal): Promise<UploadedRevision | null> {
  return withStorage(url, async (storage) => {
    for await (const page of storage.walkNames("", signal)) {
      const key = page.find(({ path }) => REVISION_KEY.test(path))?.path;
      if (key) return { url, key, revision: LAST_REVISION - Number.parseInt(key, 10) };
    }
    return null;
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
export function putInBucket(url: string, revision: number, text: string, signal: AbortSignal): Promise<void> {
  return withScope(async (scope) => {
    const uploader = await (await import("../storage/uploader.ts")).openUploader(url);
    scope.defer(() => uploader.close());
    const folder = await mkdtemp(join(tmpdir(), "pgrehearse-upload-"));
    scope.defer(() => rm(folder, { recursive: true }));
    const key = `${LAST_REVISION - revision}-${randomBytes(4).toString("hex")}.json`;
    await writeFile(join(folder, key), text);
    await uploader.put(key, { path: join(folder, key), contentType: "application/json" }, signal);
  });
}
