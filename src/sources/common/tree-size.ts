import { DiskStorage } from "../../storage/disk.ts";
import type { Storage } from "../../storage/storage.ts";

/** The bytes of all files below a folder. */
export async function sizeBelow(storage: Storage, folder: string, signal: AbortSignal): Promise<number> {
  let bytes = 0;
  for await (const page of storage.walk(folder, signal)) {
    for (const { kind, size } of page) if (kind === "file") bytes += size;
  }
  return bytes;
}

export function sizeOfTree(folder: string, signal: AbortSignal): Promise<number> {
  return sizeBelow(new DiskStorage(folder), "", signal);
}
