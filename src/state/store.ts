import { join } from "node:path";
import * as z from "zod";
import { DrillError, keepThrown, messageOf } from "../core/errors.ts";
import { type KeptDrill, placesOf } from "../evidence/history/recent.ts";
import { folderName } from "../result/files.ts";
import { newestInBucket, putInBucket, readFromBucket } from "./in-bucket.ts";
import { putOnDisk, readFromDisk } from "./on-disk.ts";

/** Begins with a dot, so whatever reads runs or deletes them passes over it. */
const STATE_FOLDER = ".state";
const FORMAT = 1;

const envelopeSchema = z.object({ format: z.number(), revision: z.number().int(), value: z.unknown() });
type StoredDocument = z.infer<typeof envelopeSchema> & { where: string };

/** This machine has no copy, and the bucket, which may be write-only, would not say whether it has one. */
export class StateOutOfReach extends DrillError {
  constructor(cause: DrillError) {
    const hint = `Let this runner list and read what it uploads, or keep its history.dir between runs. ${cause.hint}`;
    super("store-unavailable", `What earlier runs found cannot be read: ${cause.message}`, hint, { cause });
  }
}

/**
 * A document that outlives a drill's runs: the newer of the copies beside its history and in its `upload` bucket.
 * Null only if neither has one. A bucket that cannot be listed leaves this machine's copy, or else `StateOutOfReach`.
 */
export async function readState<T>(
  drill: KeptDrill,
  name: string,
  schema: z.ZodType<T>,
  signal: AbortSignal,
): Promise<T | null> {
  const { file, url } = homesOf(drill, name);
  let newest = await documentOnDisk(file);
  const uploaded = url ? await newestInBucket(url, signal).catch(keepThrown(DrillError)) : null;
  if (uploaded instanceof DrillError) {
    if (!newest) throw new StateOutOfReach(uploaded);
  } else if (uploaded && uploaded.revision > (newest?.revision ?? 0)) {
    newest = parseDocument(await readFromBucket(uploaded, signal), `${uploaded.url}/${uploaded.key}`);
  }
  if (!newest) return null;
  const parsed = schema.safeParse(newest.value);
  if (!parsed.success) throw damaged(newest.where);
  return parsed.data;
}

/** Replaces the document whole. If either copy cannot be written it throws, but only after it has tried the other. */
export async function writeState(drill: KeptDrill, name: string, value: unknown, signal: AbortSignal): Promise<void> {
  const { file, url } = homesOf(drill, name);
  const known = await Promise.all([
    documentOnDisk(file).catch(keepThrown(DrillError)),
    url ? newestInBucket(url, signal).catch(keepThrown(DrillError)) : null,
  ]);
  // The clock orders writers that cannot see each other; counting on keeps one that is behind from being ignored.
  const revisions = known.map((copy) => (copy && "revision" in copy ? copy.revision + 1 : 0));
  const revision = Math.max(Date.now(), ...revisions);
  const text = `${JSON.stringify({ format: FORMAT, revision, value })}\n`;
  const writes = await Promise.allSettled([putOnDisk(file, text), url && putInBucket(url, revision, text, signal)]);
  signal.throwIfAborted();
  for (const write of writes) if (write.status === "rejected") throw unkept(write.reason);
}

/** Where a drill's state lies on this machine. */
export function stateFolderOf(drill: KeptDrill): string {
  return join(placesOf(drill).local, STATE_FOLDER);
}

function homesOf(drill: KeptDrill, name: string): { file: string; url: string | undefined } {
  const { uploaded } = placesOf(drill);
  return {
    file: join(stateFolderOf(drill), `${folderName(name)}.json`),
    url: uploaded && `${uploaded}/${STATE_FOLDER}/${folderName(name)}`,
  };
}

async function documentOnDisk(file: string): Promise<StoredDocument | null> {
  const text = await readFromDisk(file);
  return text === null ? null : parseDocument(text, file);
}

function parseDocument(text: string, where: string): StoredDocument {
  let envelope: z.infer<typeof envelopeSchema>;
  try {
    envelope = envelopeSchema.parse(JSON.parse(text));
  } catch {
    // The parser's own message quotes the file, which may be anything.
    throw damaged(where);
  }
  if (envelope.format > FORMAT)
    throw new DrillError("store-unavailable", `${where} is from a newer pgrehearse.`, "Upgrade to read it.");
  return { ...envelope, where };
}

function damaged(where: string): DrillError {
  const hint = "Put back a sound copy, or delete it. This says nothing bad about the backup.";
  return new DrillError("store-unavailable", `${where} is damaged.`, hint);
}

function unkept(cause: unknown): DrillError {
  const hint = cause instanceof DrillError ? cause.hint : "Check that history.dir is writable and has room.";
  return new DrillError("store-unavailable", `The drill's state was not kept: ${messageOf(cause)}`, hint, { cause });
}
