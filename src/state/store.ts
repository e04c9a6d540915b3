import { basename, dirname, join } from "node:path";
import * as z from "zod";
import { DrillError, ifThrown, keepThrown, messageOf } from "../core/errors.ts";
import { type KeptDrill, placesOf } from "../evidence/history/recent.ts";
import { folderName } from "../result/files.ts";
import { listUnmerged, putInBucket, readFromBucket, type UploadedRevision } from "./in-bucket.ts";
import { putOnDisk, readFromDisk } from "./on-disk.ts";

/** Begins with a dot, so whatever reads runs passes over it, and no drill's folder has that name. */
const STATE_FOLDER = ".state";
/** By name, the documents that are past format 1. An earlier pgrehearse then asks for an upgrade, and calls none damaged. */
const FORMATS = new Map([["drift", 2]]);
const NEWEST_FORMAT = Math.max(...FORMATS.values());

const envelopeSchema = z.object({ format: z.number(), revision: z.number().int(), value: z.unknown() });

interface StoredDocument<T> {
  revision: number;
  value: T;
}

/** This machine has no copy, and the bucket, which may be write-only, would not say whether it has one. */
export class StateOutOfReach extends DrillError {
  constructor(cause: DrillError) {
    const hint = `Let this runner list and read what it uploads, or keep its history.dir between runs. ${cause.hint}`;
    super("store-unavailable", `What earlier runs found cannot be read: ${cause.message}`, hint, { cause });
  }
}

class StateNotKept extends DrillError {
  constructor(cause: unknown) {
    const hint = cause instanceof DrillError ? cause.hint : "Check that history.dir is writable and has room.";
    super("store-unavailable", `The drill's state was not kept: ${messageOf(cause)}`, hint, { cause });
  }
}

/** This machine has it, but the bucket does not. */
export class StateNotUploaded extends StateNotKept {}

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
  const local = await documentOnDisk(file, schema);
  const uploaded = url ? await listUnmerged(url, signal).catch(keepThrown(DrillError)) : [];
  if (uploaded instanceof DrillError) {
    if (local) return local.value;
    throw new StateOutOfReach(uploaded);
  }
  const [newest] = uploaded;
  if (!newest || newest.revision <= (local?.revision ?? 0)) return local?.value ?? null;
  return parseDocument(await readFromBucket(newest, signal), urlOf(newest), schema).value;
}

/** What a document's next revision builds on. */
interface KnownRevisions {
  newest: number;
  /** The newest in the bucket that has been taken in, with all before it; 0 if the bucket could not be read. */
  merged: number;
}

export interface StateCopies<T> {
  values: T[];
  /** Of the copies that are there but of no use. */
  damage: DrillError[];
  /** Why there may be more in the bucket. */
  bucketFault: DrillError | null;
  revisions: KnownRevisions;
}

/**
 * For a document whose copies can be merged, so that no runner's findings are lost to another's: this machine's, the
 * bucket's newest, and those that its writer had not seen. Give the result to `writeState`.
 */
export async function readCopies<T>(
  drill: KeptDrill,
  name: string,
  schema: z.ZodType<T>,
  signal: AbortSignal,
): Promise<StateCopies<T>> {
  const { file, url } = homesOf(drill, name);
  const local = await documentOnDisk(file, schema).catch(keepThrown(DrillError));
  const localRevision = local && !(local instanceof DrillError) ? local.revision : 0;
  const found = [local];
  const revisions = { newest: localRevision, merged: 0 };
  const readBucket = async (): Promise<null> => {
    const unmerged = url ? await listUnmerged(url, signal) : [];
    revisions.newest = Math.max(localRevision, unmerged[0]?.revision ?? 0);
    const isOurs = unmerged.length === 1 && unmerged[0]?.revision === localRevision;
    for (const uploaded of isOurs ? [] : unmerged) {
      const text = await readFromBucket(uploaded, signal);
      const parsing = async (): Promise<StoredDocument<T>> => parseDocument(text, urlOf(uploaded), schema);
      found.push(await parsing().catch(keepThrown(DrillError)));
    }
    revisions.merged = unmerged[0]?.revision ?? 0;
    return null;
  };
  const bucketFault = await readBucket().catch(keepThrown(DrillError));
  return {
    values: found.flatMap((copy) => (copy && !(copy instanceof DrillError) ? [copy.value] : [])),
    damage: found.filter((copy) => copy instanceof DrillError),
    bucketFault,
    revisions,
  };
}

/** Replaces the document whole. If either copy cannot be written it throws, but only after it has tried the other. */
export async function writeState(
  drill: KeptDrill,
  name: string,
  value: unknown,
  signal: AbortSignal,
  mergedFrom?: StateCopies<unknown>,
): Promise<void> {
  const { file, url } = homesOf(drill, name);
  const { newest, merged } = mergedFrom?.revisions ?? (await revisionsOf(file, url, signal));
  // The clock orders writers that cannot see each other; counting on keeps one that is behind from being ignored.
  const revision = Math.max(Date.now(), newest + 1);
  const text = `${JSON.stringify({ format: FORMATS.get(name) ?? 1, revision, value })}\n`;
  const [onDisk, inBucket] = await Promise.allSettled([
    putOnDisk(file, text),
    url && putInBucket(url, { revision, merged }, text, signal),
  ]);
  if (onDisk.status === "rejected") throw new StateNotKept(onDisk.reason);
  if (inBucket.status === "fulfilled") return;
  signal.throwIfAborted();
  throw new StateNotUploaded(inBucket.reason);
}

/** Where a drill's state lies on this machine. */
export function stateFolderOf(drill: KeptDrill): string {
  const { local } = placesOf(drill);
  return join(dirname(local), `${STATE_FOLDER}-${basename(local)}`);
}

function homesOf(drill: KeptDrill, name: string): { file: string; url: string | undefined } {
  const { uploaded } = placesOf(drill);
  return {
    file: join(stateFolderOf(drill), `${folderName(name)}.json`),
    url: uploaded && `${uploaded}/${STATE_FOLDER}/${folderName(name)}`,
  };
}

/** A copy that cannot be read is no reason not to write a new one. */
async function revisionsOf(file: string, url: string | undefined, signal: AbortSignal): Promise<KnownRevisions> {
  const local = await documentOnDisk(file, z.unknown()).catch(ifThrown(DrillError, null));
  const [uploaded] = url ? await listUnmerged(url, signal).catch(ifThrown(DrillError, [])) : [];
  const merged = uploaded?.revision ?? 0;
  return { newest: Math.max(local?.revision ?? 0, merged), merged };
}

function urlOf({ url, key }: UploadedRevision): string {
  return `${url}/${key}`;
}

async function documentOnDisk<T>(file: string, schema: z.ZodType<T>): Promise<StoredDocument<T> | null> {
  const text = await readFromDisk(file);
  return text === null ? null : parseDocument(text, file, schema);
}

function parseDocument<T>(text: string, where: string, schema: z.ZodType<T>): StoredDocument<T> {
  let envelope: z.infer<typeof envelopeSchema>;
  try {
    envelope = envelopeSchema.parse(JSON.parse(text));
  } catch {
    // The parser's own message quotes the file, which may be anything.
    throw damaged(where);
  }
  if (envelope.format > NEWEST_FORMAT)
    throw new DrillError("store-unavailable", `${where} is from a newer pgrehearse.`, "Upgrade to read it.");
  const parsed = schema.safeParse(envelope.value);
  if (!parsed.success) throw damaged(where);
  return { revision: envelope.revision, value: parsed.data };
}

/** For damage that shows only when a part of the document is used. */
export function damagedState(drill: KeptDrill, name: string): DrillError {
  const { file, url } = homesOf(drill, name);
  return damaged(url ? `${file}, or its copy under ${url},` : file);
}

function damaged(where: string): DrillError {
  const hint = "Put back a sound copy, or delete it. This says nothing bad about the backup.";
  return new DrillError("store-unavailable", `${where} is damaged.`, hint);
}
