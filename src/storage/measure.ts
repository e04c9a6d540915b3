import { setTimeout as sleep } from "node:timers/promises";
import { DrillError } from "../core/errors.ts";
import { DiskStorage } from "./disk.ts";
import type { Storage } from "./storage.ts";

/** Long enough for a running removal to take another file. */
const PAUSE_MS = 200;

/** The bytes of all files below a folder. */
export async function sizeBelow(storage: Storage, folder: string, signal: AbortSignal): Promise<number> {
  let bytes = 0;
  for await (const page of storage.walk(folder, signal)) {
    for (const { kind, size } of page) if (kind === "file") bytes += size;
  }
  return bytes;
}

export async function sizeOfTrees(folders: readonly string[], signal: AbortSignal): Promise<number> {
  let bytes = 0;
  for (const folder of folders) bytes += await sizeBelow(new DiskStorage(folder), "", signal);
  return bytes;
}

/** For progress, while a program writes the folders. Null if one of them is unreadable just now, or on an interruption. */
export function sizeSoFar(folders: readonly string[], signal: AbortSignal): Promise<number | null> {
  return sizeOfTrees(folders, signal).catch((error) => {
    if (signal.aborted || error instanceof DrillError) return null;
    throw error;
  });
}

/** Whether something, such as a retention job, is deleting a folder's files right now. */
export async function isShrinking(storage: Storage, folder: string, signal: AbortSignal): Promise<boolean> {
  const count = async (): Promise<number> => {
    let entries = 0;
    for await (const page of storage.walkNames(folder, signal)) entries += page.length;
    return entries;
  };
  const before = await count();
  await sleep(PAUSE_MS);
  return (await count()) < before;
}
