import { lstat, readdir, readlink, realpath } from "node:fs/promises";
import { basename, dirname, relative } from "node:path";
import type { DeclaredRowSecurity } from "../../backup/dump/dump.ts";
import { backupDamaged, ifUnreadable } from "../../core/errors.ts";
import { MalformedData } from "../../formats/malformed.ts";
import { isFresh, letWriterMove } from "../../storage/being-written.ts";
import { parseBucketUrl } from "../../storage/location.ts";
import { openStorage, withStorage } from "../../storage/open.ts";
import type { Storage } from "../../storage/storage.ts";
import { describeLeftOut } from "../shared/left-out.ts";
import { chooseMirror } from "../shared/mirrors.ts";
import { stampOf } from "../shared/stamps.ts";
import type { DumpRepository, SourceContext } from "../source.ts";
import { fetchDump } from "./fetch.ts";
import { type DumpScan, hasChanged, type StoredDump, scanDumps } from "./scan.ts";

const OWNER_WRITES = 0o200;

export async function openDumps(
  spec: { path: string[]; mirror?: number; timezone?: string } & DeclaredRowSecurity,
  { outages, earlierDumps: earlier }: SourceContext,
): Promise<DumpRepository> {
  const { chosen: location, mirrors, assumptions } = chooseMirror(spec.path, spec.mirror, (path) => path);
  let storage: Storage | undefined;
  let scan: DumpScan | undefined;
  return {
    async listDumps(signal) {
      const only = (await isFile(location, signal)) ? basename(location) : undefined;
      storage = await openStorage(only ? dirname(location) : location, outages);
      scan = await withoutGrowing(storage, await scanDumps(storage, { ...spec, only, earlier }, signal), signal);
      return scan;
    },
    async fetchDump(dump, path, onProgress, signal) {
      const stored = scan?.stored.get(dump.label);
      if (!storage || !stored) throw new Error(`The dump ${dump.label} was not listed.`);
      let done = 0;
      async function* read(file: string, lane: AbortSignal): AsyncGenerator<Buffer> {
        for await (const chunk of (storage as Storage).read(file, lane)) {
          done += chunk.length;
          onProgress(done);
          yield chunk;
        }
      }
      const fetched = await fetchDump(read, dump, stored, path, signal).catch((error: unknown) => {
        throw error instanceof MalformedData
          ? backupDamaged(`The dump ${dump.label} is damaged: ${error.message}.`)
          : error;
      });
      return { ...fetched, declared: spec };
    },
    hasChanged: ({ label }, signal) => hasChanged(storage as Storage, scan?.stored.get(label) as StoredDump, signal),
    stampBackup: async (label) => stampOf(label, scan?.stored.get(label) as StoredDump),
    facts: () => ({
      type: "dump",
      location,
      mirrors,
      remote: parseBucketUrl(location) !== null,
      ...(storage?.counters() ?? { retries: 0, hedges: 0 }),
    }),
    assumptions: () => [...assumptions, ...(scan?.leftOut ?? [])],
    close: async () => storage?.close(),
  };
}

export async function isFile(location: string, signal: AbortSignal): Promise<boolean> {
  if (parseBucketUrl(location)?.prefix === "" || location.endsWith("/")) return false;
  return (await withStorage(dirname(location), (parent) => parent.stat(basename(location), signal))) !== null;
}

/** Leaves out what is still being written, which would look cut short. */
async function withoutGrowing(storage: Storage, scan: DumpScan, signal: AbortSignal): Promise<DumpScan> {
  const listed = [...scan.dumps, ...scan.damaged];
  const storedOf = ({ label }: { label: string }): StoredDump => scan.stored.get(label) as StoredDump;
  const fresh = listed.filter((dump) => isFresh(storedOf(dump).modifiedAt));
  if (fresh.length > 0) await letWriterMove(signal);
  // pg_dump writes nothing while it waits for a lock or reads the catalog.
  const folder = storage.remote || listed.length === 0 ? null : await realpath(storage.location);
  const open = folder === null ? [] : (await filesBeingWritten(folder)).map((path) => relative(folder, path));
  const growing: DumpScan["growing"] = [];
  for (const dump of listed) {
    const stored = storedOf(dump);
    const isOpen = (stored.files ?? [stored.path]).some((path) => open.includes(path));
    if (isOpen || (fresh.includes(dump) && (await hasChanged(storage, stored, signal)))) growing.push(dump);
  }
  const labels = growing.map(({ label }) => label);
  return {
    ...scan,
    dumps: scan.dumps.filter((dump) => !growing.includes(dump)),
    damaged: scan.damaged.filter((dump) => !growing.includes(dump)),
    growing,
    leftOut: [...scan.leftOut, ...describeLeftOut("backup-changing", labels, "they were still being written")],
  };
}

/** The real paths below a folder that a process has open for writing, of the processes that this user may look at. */
async function filesBeingWritten(folder: string): Promise<string[]> {
  const found: string[] = [];
  const processes = (await readdir("/proc").catch(ifUnreadable([]))).filter((name) => /^\d+$/.test(name));
  for (const id of processes) {
    const descriptors = await readdir(`/proc/${id}/fd`).catch(ifUnreadable([]));
    const look = async (link: string): Promise<void> => {
      const path = await readlink(link);
      if (path.startsWith(`${folder}/`) && (await lstat(link)).mode & OWNER_WRITES) found.push(path);
    };
    await Promise.all(descriptors.map((each) => look(`/proc/${id}/fd/${each}`).catch(ifUnreadable(undefined))));
  }
  return found;
}
