import { AsyncLocalStorage } from "node:async_hooks";
import { homedir } from "node:os";
import { resolve } from "node:path";
import * as z from "zod";
import { UsageError } from "../core/errors.ts";
import { parseDuration, parseRate, parseSize, parseThroughput } from "../core/units.ts";
import { BUCKET_URL, parseBucketUrl } from "../storage/location.ts";

/** Keys that hold SQL or a command, where `${…}` belongs to that language and is never expanded. */
export const VERBATIM_KEYS: ReadonlySet<string> = new Set([
  "query",
  "where",
  "pending",
  "reapply",
  "run",
  "listBackups",
  "fetchBackup",
  "listWal",
  "fetchWal",
]);

/** The folder of the file being parsed. */
export const origin = new AsyncLocalStorage<string>();

/** A string that `read` turns into a value; its UsageError becomes the message at that line. */
export function readWith<T>(read: (text: string) => T): z.ZodType<T, string | number> {
  return z.union([z.string(), z.number()]).transform((written, context) => {
    try {
      return read(String(written));
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      context.addIssue(error.message);
      return z.NEVER;
    }
  });
}

function resolvePath(written: string): string {
  return resolve(origin.getStore() ?? ".", written.replace(/^~(?=\/|$)/, homedir()));
}

export const text = z.string().min(1, "must not be empty");
/** Made absolute, relative to the drill file. */
export const path = text.transform(resolvePath);
/** An absolute path or a bucket's URL. */
export const location = text.transform((written, context) => {
  const bucket = parseBucketUrl(written);
  if (bucket) return bucket.url;
  if (/^\w+:\/\//.test(written)) context.addIssue(`must be a path or an ${BUCKET_URL} URL`);
  return resolvePath(written);
});
/** Milliseconds. */
export const duration = readWith(parseDuration);
/** Milliseconds that a timer can hold. */
export const timeLimit = duration.refine((ms) => ms >= 1 && ms < 2 ** 31, "must be between 1ms and 24d");
/** Bytes. */
export const size = readWith(parseSize);
/** Bytes a second. */
export const throughput = readWith(parseThroughput);
/** Events a second. */
export const rate = readWith(parseRate);
/** Also takes digits as text, which is what `${VAR}` yields. */
export const positiveInteger = readWith((written) => {
  if (!/^[1-9]\d{0,14}$/.test(written)) throw new UsageError(`"${written}" is not a whole number above zero`);
  return Number(written);
});
