import type { Catalogue } from "../../backup/catalogue.ts";
import type { Micros } from "../../core/time.ts";
import { AbsentFile } from "../../storage/storage.ts";
import { walCorrupt } from "../../wal/faults.ts";
import { fetchStoredWal, type StoredWal } from "../shared/fetch-wal.ts";
import { stampOf } from "../shared/stamps.ts";
import { StrayWal } from "../shared/stray-wal.ts";
import type { RepoFiles } from "./repo-files.ts";

/** A segment lies in the folder named by its first 16 digits, with its SHA-1 after its name. */
const SEGMENT = /\/([0-9A-F]{16})\/(\1[0-9A-F]{8}(?:\.partial)?)-[0-9a-f]{40}(?:\.(?:gz|bz2|lz4|zst))?$/;
const HISTORY = /\/([0-9A-F]{8}\.history)$/;
const REMEMBERED_FOLDERS = 4;

function nameOf(path: string): string | undefined {
  return SEGMENT.exec(path)?.[2] ?? HISTORY.exec(path)?.[1];
}

/** One cluster's WAL in a repository. */
export class PgbackrestWalArchive {
  /** Folders are listed again when needed, as half a million checksums would take too much memory to keep. */
  private readonly folders = new Map<string, Map<string, string[]>>();
  private stamps: Map<string, bigint> | undefined;

  constructor(
    private readonly files: RepoFiles,
    /** Such as `archive/club/15-1`. */
    private readonly root: string,
  ) {}

  async list(signal: AbortSignal): Promise<Pick<Catalogue, "wal" | "unreadableWal">> {
    const wal = new Set<string>();
    const strays = new StrayWal();
    await this.files.walk(this.root, signal, (path, isFile) => {
      const name = isFile ? nameOf(path) : undefined;
      // A copy, since a slice would keep the whole path alive.
      if (name !== undefined) wal.add(Buffer.from(name, "latin1").toString("latin1"));
      else strays.add(path);
    });
    return { wal, unreadableWal: strays.unreadable(wal) };
  }

  async storedBy(name: string, signal: AbortSignal): Promise<Micros | null> {
    const [path] = await this.copiesOf(name, signal);
    return path === undefined ? null : this.files.storedBy(path, signal);
  }

  async stamp(names: readonly string[], signal: AbortSignal): Promise<bigint> {
    this.stamps ??= await this.listStamps(signal);
    return names.reduce((stamp, name) => stamp ^ (this.stamps?.get(name) ?? 0n), 0n);
  }

  async fetch(names: readonly string[], folder: string, signal: AbortSignal): Promise<void> {
    const stored: StoredWal[] = [];
    for (const name of names) stored.push({ name, path: await this.locate(name, signal) });
    await fetchStoredWal(this.files, stored, folder, signal);
  }

  private async listStamps(signal: AbortSignal): Promise<Map<string, bigint>> {
    const stamps = new Map<string, bigint>();
    for await (const page of this.files.walkFiles(this.root, signal)) {
      for (const file of page) {
        const name = nameOf(file.path);
        if (name !== undefined) stamps.set(name, (stamps.get(name) ?? 0n) ^ stampOf(file.path, file));
      }
    }
    return stamps;
  }

  private async copiesOf(name: string, signal: AbortSignal): Promise<string[]> {
    if (name.endsWith(".history")) return [`${this.root}/${name}`];
    const folder = `${this.root}/${name.slice(0, 16)}`;
    return (this.folders.get(folder) ?? (await this.listFolder(folder, signal))).get(name) ?? [];
  }

  private async locate(name: string, signal: AbortSignal): Promise<string> {
    const paths = await this.copiesOf(name, signal);
    const [path] = paths;
    if (path === undefined) throw new AbsentFile(`${this.root}/${name.slice(0, 16)}/${name}`);
    // pgBackRest refuses to choose between them too. It is the mark of two primaries archiving to one stanza.
    if (new Set(paths.map((copy) => /-([0-9a-f]{40})[.\w]*$/.exec(copy)?.[1])).size > 1) {
      throw walCorrupt(name, `the repository holds ${paths.length} copies with different checksums`);
    }
    return path;
  }

  private async listFolder(folder: string, signal: AbortSignal): Promise<Map<string, string[]>> {
    const paths = new Map<string, string[]>();
    await this.files.walk(folder, signal, (path) => {
      const name = SEGMENT.exec(path)?.[2];
      if (name !== undefined) paths.set(name, [...(paths.get(name) ?? []), path]);
    });
    this.folders.set(folder, paths);
    for (const old of [...this.folders.keys()].slice(0, -REMEMBERED_FOLDERS)) this.folders.delete(old);
    return paths;
  }
}
