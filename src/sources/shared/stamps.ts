import { hash } from "node:crypto";
import { posix } from "node:path";
import type { FileFacts, Storage } from "../../storage/storage.ts";

/** Yields the files below a folder, with paths from the repository's root. */
export type FileWalk = (folder: string, signal: AbortSignal) => AsyncIterable<(FileFacts & { path: string })[]>;

/** It changes when the object is written again. Rot changes nothing that a listing shows. */
export function stampOf(path: string, { size, modifiedAt, contentHash = "" }: FileFacts): bigint {
  return hash("sha256", `${path}\0${size} ${modifiedAt} ${contentHash}`, "buffer").readBigUInt64LE();
}

/** A link stands for the file that it leads to. */
export function walkOf(storage: Storage): FileWalk {
  return async function* (folder, signal) {
    for await (const page of storage.walk(folder, signal)) {
      const files = page.filter(({ kind }) => kind === "file");
      for (const link of page.filter(({ kind }) => kind === "link"))
        files.push({ ...link, ...(await storage.stat(link.path, signal)) });
      yield files;
    }
  };
}

/** Of every file below a folder, in whatever order they are listed. */
export async function stampBelow(walk: FileWalk, folder: string, signal: AbortSignal): Promise<bigint> {
  let stamp = 0n;
  for await (const page of walk(folder, signal)) for (const file of page) stamp ^= stampOf(file.path, file);
  return stamp;
}

/** Lists each folder once, since a request for each file would take minutes in a bucket. */
export class FileStamps {
  private readonly folders = new Map<string, Map<string, bigint>>();

  constructor(private readonly walk: FileWalk) {}

  /** A file that has gone since it was listed counts by its path. */
  async of(paths: readonly string[], signal: AbortSignal): Promise<bigint> {
    let stamp = 0n;
    for (const path of paths) {
      const folder = path.includes("/") ? posix.dirname(path) : "";
      const stamps = this.folders.get(folder) ?? (await this.list(folder, signal));
      stamp ^= stamps.get(path) ?? stampOf(path, { size: -1, modifiedAt: 0 });
    }
    return stamp;
  }

  private async list(folder: string, signal: AbortSignal): Promise<Map<string, bigint>> {
    const stamps = new Map<string, bigint>();
    for await (const page of this.walk(folder, signal))
      for (const file of page) stamps.set(file.path, stampOf(file.path, file));
    this.folders.set(folder, stamps);
    return stamps;
  }
}
