import { createReadStream } from "node:fs";
import { mkdtemp, readdir, readFile, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PutObjectCommand } from "@aws-sdk/client-s3";
import { inParallel } from "../core/parallel.ts";
import { withScope } from "../core/scope.ts";
import { FILES } from "../result/files.ts";
import { type Bucket, openBucket } from "../storage/s3/bucket.ts";
import { copyShareable, type SealedFolder } from "./seal/share.ts";

/** The SDK cannot send a stream again to follow a bucket to its region, so only a long log is streamed. */
const MAX_BUFFERED_BYTES = 16 * 1024 * 1024;

/** Copies a run's evidence to an s3:// URL. Readers look for report.json, which goes last, so they never see half a run. */
export function upload(sealed: SealedFolder, url: string, signal: AbortSignal): Promise<void> {
  return withScope(async (scope) => {
    const bucket = await openBucket(url);
    scope.defer(() => bucket.close());
    const copy = await mkdtemp(join(tmpdir(), "pgrehearse-upload-"));
    scope.defer(() => rm(copy, { recursive: true }));
    await copyShareable(sealed, copy);
    const others = (await readdir(copy)).filter((name) => name !== FILES.report);
    await inParallel(others, 8, signal, (name, lane) => put(bucket, copy, name, lane));
    await put(bucket, copy, FILES.report, signal);
  });
}

async function put(bucket: Bucket, folder: string, name: string, signal: AbortSignal): Promise<void> {
  const path = join(folder, name);
  const { size } = await stat(path);
  const ContentType = name === FILES.html ? "text/html; charset=utf-8" : undefined;
  const object = { Bucket: bucket.name, Key: bucket.keyOf(name), ContentLength: size, ContentType };
  await bucket.resilience.send(bucket.urlOf(name), signal, async (abortSignal) => {
    const Body = size <= MAX_BUFFERED_BYTES ? await readFile(path) : createReadStream(path);
    await bucket.client.send(new PutObjectCommand({ ...object, Body }), { abortSignal });
  });
}
