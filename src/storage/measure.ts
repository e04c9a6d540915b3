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

/** Shows progress for a program that writes folders in silence. `postpone` skips a look when it has spoken after all. */
export function watchSize(
  folders: readonly string[],
  shortestPauseMs: number,
  onChange: (bytes: number) => void,
): { postpone(): void; stop(): void } {
  const watch = new AbortController();
  let known = 0;
  const look = async (): Promise<void> => {
    const startedAt = performance.now();
    // The program may be in the middle of setting a folder's permissions; the next look will tell.
    const bytes = await sizeOfTrees(folders, watch.signal).catch((error) =>
      watch.signal.aborted || error instanceof DrillError ? known : Promise.reject(error),
    );
    if (watch.signal.aborted) return;
    if (bytes !== known) onChange(bytes);
    known = bytes;
    clearTimeout(timer);
    timer = setTimeout(look, Math.max(shortestPauseMs, 20 * (performance.now() - startedAt)));
  };
  let timer = setTimeout(look, shortestPauseMs);
  return {
    postpone: () => timer.refresh(),
    stop() {
      watch.abort();
      clearTimeout(timer);
    },
  };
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
