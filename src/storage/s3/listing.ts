import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import {
  ListObjectsV2Command,
  type ListObjectsV2CommandInput,
  type ListObjectsV2CommandOutput,
  ListObjectVersionsCommand,
  type ListObjectVersionsCommandOutput,
} from "@aws-sdk/client-s3";
import { microsOf } from "../../core/time.ts";
import type { DeletedObject, FileFacts, StorageEntry } from "../storage.ts";
import type { Bucket } from "./bucket.ts";
import { unavailable } from "./faults.ts";

export interface Page {
  files: (StorageEntry & FileFacts)[];
  /** Only with a delimiter. */
  folders: StorageEntry[];
}

/** Lists what starts with `start`, a path within the bucket's prefix. */
export async function* listObjects(
  bucket: Bucket,
  start: string,
  signal: AbortSignal,
  options: Pick<ListObjectsV2CommandInput, "Delimiter" | "MaxKeys"> = {},
): AsyncGenerator<Page> {
  const input = { Bucket: bucket.name, Prefix: bucket.keyOf(start), EncodingType: "url" as const, ...options };
  const ask = (ContinuationToken: string | undefined): Promise<ListObjectsV2CommandOutput> =>
    bucket.resilience.read(bucket.urlOf(start), signal, (abortSignal) => {
      const command = new ListObjectsV2Command({ ...input, ContinuationToken });
      command.middlewareStack.add(requireEnding("</ListBucketResult>"), { step: "deserialize", priority: "low" });
      return bucket.client.send(command, { abortSignal });
    });
  for (let token: string | undefined; ; ) {
    const answer = await ask(token);
    yield pageOf(bucket, answer);
    if (!answer.IsTruncated) return;
    token = requireNew(answer.NextContinuationToken, token, bucket.urlOf(start));
  }
}

export async function* listDeletions(
  bucket: Bucket,
  start: string,
  signal: AbortSignal,
): AsyncGenerator<DeletedObject[]> {
  const input = { Bucket: bucket.name, Prefix: bucket.keyOf(start) };
  const ask = (after?: ListObjectVersionsCommandOutput): Promise<ListObjectVersionsCommandOutput> =>
    bucket.resilience.read(bucket.urlOf(start), signal, (abortSignal) => {
      const markers = { KeyMarker: after?.NextKeyMarker, VersionIdMarker: after?.NextVersionIdMarker };
      const command = new ListObjectVersionsCommand({ ...input, ...markers });
      command.middlewareStack.add(requireEnding("</ListVersionsResult>"), { step: "deserialize", priority: "low" });
      return bucket.client.send(command, { abortSignal });
    });
  let marker: string | undefined;
  for (let answer = await ask(); ; answer = await ask(answer)) {
    yield (answer.DeleteMarkers ?? []).flatMap(({ Key, IsLatest, LastModified }) =>
      IsLatest && Key && LastModified
        ? [{ path: Key.slice(bucket.prefix.length), deletedAt: microsOf(LastModified) }]
        : [],
    );
    if (!answer.IsTruncated) return;
    const next = answer.NextKeyMarker && `${answer.NextKeyMarker} ${answer.NextVersionIdMarker}`;
    marker = requireNew(next, marker, bucket.urlOf(start));
  }
}

function pageOf(bucket: Bucket, answer: ListObjectsV2CommandOutput): Page {
  const entryOf = (written = ""): StorageEntry => {
    const key = answer.EncodingType === "url" ? decodeURIComponent(written.replaceAll("+", " ")) : written;
    const isFolder = key.endsWith("/");
    return { path: key.slice(bucket.prefix.length, isFolder ? -1 : undefined), kind: isFolder ? "folder" : "file" };
  };
  return {
    files: (answer.Contents ?? []).map(({ Key, Size = 0, LastModified = new Date(0), ETag }) =>
      Object.assign(entryOf(Key), { size: Size, modifiedAt: microsOf(LastModified), etag: ETag?.replaceAll('"', "") }),
    ),
    folders: (answer.CommonPrefixes ?? []).map(({ Prefix }) => entryOf(Prefix)),
  };
}

function requireNew(next: string | undefined, previous: string | undefined, url: string): string {
  if (next && next !== previous) return next;
  throw unavailable(url, new Error("the store said that the listing goes on, but not where"));
}

/** The SDK reads an empty body or a web page as a listing of nothing, which would pass for proof of absence. */
function requireEnding(tag: string) {
  return <Args, Result extends { response: unknown }>(next: (args: Args) => Promise<Result>) =>
    async (args: Args): Promise<Result> => {
      const result = await next(args);
      const response = result.response as { statusCode: number; body: Readable | Buffer };
      if (response.statusCode >= 300) return result;
      const body = Buffer.isBuffer(response.body) ? response.body : await buffer(response.body);
      response.body = body;
      if (!body.subarray(-64).includes(tag)) throw new Error("the answer is not a whole listing");
      return result;
    };
}
