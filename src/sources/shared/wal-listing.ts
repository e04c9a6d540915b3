import { AbsentFile, type Storage } from "../../storage/storage.ts";
import { fetchStoredWal, type StoredWal } from "./fetch-wal.ts";

/** Where each file of a WAL archive lay when it was listed. A subclass knows one tool's layout. */
export abstract class WalListing {
  readonly names = new Set<string>();
  /** Most files have one suffix and are in their usual place, so only the exceptions are kept. */
  private usualSuffix: string | undefined;
  private readonly unusualPaths = new Map<string, string>();

  constructor(readonly storage: Storage) {}

  /** Without any suffix for compression. */
  protected abstract usualPlace(name: string): string;

  /** Where a file may have moved since it was listed. */
  protected abstract laterPaths(file: StoredWal): string[];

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

  /** It replaces any path noted before for that name. */
  protected note(name: string, path: string): void {
    const place = this.usualPlace(name);
    const suffix = path.startsWith(place) ? path.slice(place.length) : null;
    if (name.length === 24 && suffix !== null) this.usualSuffix ??= suffix;
    const known = this.names.size;
    this.names.add(name);
    if (suffix !== this.usualSuffix) this.unusualPaths.set(name, path);
    else if (this.names.size === known) this.unusualPaths.delete(name);
  }

  protected pathOf(name: string): string {
    return this.unusualPaths.get(name) ?? this.usualPlace(name) + (this.usualSuffix ?? "");
  }

  protected storedAs(name: string, path: string): StoredWal {
    return { name, path };
  }

  private async findAgain(file: StoredWal, signal: AbortSignal): Promise<StoredWal> {
    for (const path of [file.path, ...this.laterPaths(file)]) {
      if (await this.storage.stat(path, signal)) return this.storedAs(file.name, path);
    }
    return file;
  }
}
