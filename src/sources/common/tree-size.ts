import { DiskStorage } from "../../storage/disk.ts";

/** The bytes of all files below a local folder. */
export async function sizeOfTree(folder: string, signal: AbortSignal): Promise<number> {
  let bytes = 0;
  for await (const page of new DiskStorage(folder).walk("", signal)) {
    for (const { kind, size } of page) if (kind === "file") bytes += size;
  }
  return bytes;
}
