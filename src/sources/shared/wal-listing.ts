import type { UnreadableWal } from "../../backup/catalogue.ts";
import type { Micros } from "../../core/time.ts";
import { AbsentFile, type Storage } from "../../storage/storage.ts";
import { fetchStoredWal, type StoredWal } from "./fetch-wal.ts";
import { storedBy } from "./footprint.ts";
import { FileStamps, walkOf } from "./stamps.ts";
import { StrayWal } from "./stray-wal.ts";

/** Where each file of a WAL archive lay when it was listed. A subclass knows one tool's layout. */
export abstract class WalListing {
  readonly names = new Set<string>();
  protected readonly strays = new StrayWal();
  /** Most files have one suffix and are in their usual place, so only the exceptions are kept. */
  private usualSuffix: string | undefined;
  private readonly unusualPaths = new Map<string, string>();
  private readonly stamps: FileStamps;

  constructor(readonly storage: Storage) {
    this.stamps = new FileStamps(walkOf(storage));
  }

  /** Without any suffix for compression. */
  protected abstract usualPlace(name: string): string;

  /** Where a file may have moved since it was listed. */
  protected abstract laterPaths(file: StoredWal, signal: AbortSignal): Iterable<string> | AsyncIterable<string>;

  async fetch(names: readonly string[], folder: string, signal: AbortSignal): Promise<void> {
    const listed = names.map((name) => this.storedAs(name, this.pathOf(name)));
    try {
      await fetchStoredWal(this.storage, listed, folder, signal);
    } catch (error) {
      if (!(error instanceof AbsentFile)) throw error;
      const moved = await Promise.all(listed.map((file) => this.findAgain(file, signal)));
      await fetchStoredWal(this.storage, moved, folder, signal);
    }
  }

  async storedBy(name: string, signal: AbortSignal): Promise<Micros | null> {
    const { path } = await this.findAgain(this.storedAs(name, this.pathOf(name)), signal);
    return storedBy(await this.storage.stat(path, signal));
  }

  stamp(names: readonly string[], signal: AbortSignal): Promise<bigint> {
    const paths = names.map((name) => this.pathOf(name));
    return this.stamps.of(paths, signal);
  }

  async unreadable(signal: AbortSignal): Promise<UnreadableWal[]> {
    const timeOf = async (path: string): Promise<Micros | null> => storedBy(await this.storage.stat(path, signal));
    return [...this.strays.unreadable(this.names), ...(await this.strays.neverRenamed(this.names, timeOf))];
  }

  /** `suffix` is what `path` adds to the usual place, or null if the file lies elsewhere. */
  protected note(name: string, path: string, suffix: string | null): void {
    const known = this.names.size;
    const isRepeat = this.names.add(name).size === known;
    if (isRepeat && !this.prefers(path, this.pathOf(name))) return;
    if (name.length === 24 && suffix !== null) this.usualSuffix ??= suffix;
    if (suffix !== this.usualSuffix) this.unusualPaths.set(name, path);
    else if (isRepeat) this.unusualPaths.delete(name);
  }

  /** Which of two copies of a file to read; by default the one listed later. */
  protected prefers(_later: string, _earlier: string): boolean {
    return true;
  }

  protected storedAs(name: string, path: string): StoredWal {
    return { name, path };
  }

  protected pathOf(name: string): string {
    return this.unusualPaths.get(name) ?? this.usualPlace(name) + (this.usualSuffix ?? "");
  }

  private async findAgain(file: StoredWal, signal: AbortSignal): Promise<StoredWal> {
    if (await this.storage.stat(file.path, signal)) return file;
    for await (const path of this.laterPaths(file, signal)) {
      if (await this.storage.stat(path, signal)) return this.storedAs(file.name, path);
    }
    return file;
  }
}
