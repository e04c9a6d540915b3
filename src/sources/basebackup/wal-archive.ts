import { posix } from "node:path";
import { DrillError } from "../../core/errors.ts";
import { ANY_SUFFIX, SUFFIXES } from "../../formats/compression/detect.ts";
import { AbsentFile, type Storage } from "../../storage/storage.ts";
import type { StoredWal } from "../shared/fetch-wal.ts";
import { WalListing } from "../shared/wal-listing.ts";
import { visitArchive } from "./archive-entries.ts";
import { fetchFullestCopy } from "./rival-copies.ts";

/** pg_receivewal writes `NAME.gz.partial`; an archive_command that compresses writes `NAME.partial.gz`. */
const STORED_WAL = new RegExp(`^([0-9A-F]{24}|[0-9A-F]{8}\\.history)(\\.partial)?${ANY_SUFFIX}?(\\.partial)?$`);
const BACKUP_HISTORY = new RegExp(`^([0-9A-F]{24})\\.[0-9A-F]{8}\\.backup${ANY_SUFFIX}?$`);

/** An archive as `archive_command` or pg_receivewal fills it: flat, or filed in subfolders. */
export class WalFolder extends WalListing {
  /** The `.backup` files, by the segment in which their backup began. */
  readonly histories = new Map<string, string[]>();
  /** For a file that lies in several folders, its path in each. */
  private readonly rivals = new Map<string, string[]>();

  static async list(storage: Storage, signal: AbortSignal): Promise<WalFolder> {
    const folder = new WalFolder(storage);
    try {
      await visitArchive(storage, signal, (path, isFile) => (isFile ? folder.add(path) : folder.strays.add(path)));
    } catch (error) {
      if (!(error instanceof AbsentFile)) throw error;
      const hint = "Check source.wal, and that the archive is mounted.";
      throw new DrillError("source-unavailable", `The WAL archive ${storage.location} does not exist.`, hint);
    }
    return folder;
  }

  override async fetch(names: readonly string[], folder: string, signal: AbortSignal): Promise<void> {
    const single: string[] = [];
    for (const name of names) {
      const copies: StoredWal[] = [];
      for (const path of this.rivals.get(name) ?? []) {
        if (await this.storage.stat(path, signal)) copies.push(this.storedAs(name, path));
      }
      if (copies.length > 0) await fetchFullestCopy(this.storage, copies, folder, signal);
      else single.push(name);
    }
    await super.fetch(single, folder, signal);
  }

  protected usualPlace(name: string): string {
    return name;
  }

  /** A job may have compressed the file or filed it away, or pg_receivewal may have completed it. */
  protected async *laterPaths({ name, path }: StoredWal, signal: AbortSignal): AsyncGenerator<string> {
    const stems = [...new Set([name, name.replace(/\.partial$/, "")])];
    const folder = path.slice(0, path.lastIndexOf("/") + 1);
    yield* stems.flatMap((stem) => ["", ...SUFFIXES].map((suffix) => folder + stem + suffix));
    const now = await WalFolder.list(this.storage, signal);
    yield* stems.filter((stem) => now.names.has(stem)).map((stem) => now.pathOf(stem));
  }

  /** The plain copy, because the other may be gzip's unfinished output. */
  protected override prefers(later: string, earlier: string): boolean {
    return later.length < earlier.length;
  }

  protected override storedAs(name: string, path: string): StoredWal {
    return { name, path, unfinished: path.endsWith(".partial") };
  }

  private add(path: string): void {
    const fileName = path.slice(path.lastIndexOf("/") + 1);
    const [, stem, before, after] = STORED_WAL.exec(fileName) ?? [];
    if (stem === undefined) {
      const segment = BACKUP_HISTORY.exec(fileName)?.[1];
      if (segment) this.histories.set(segment, [...(this.histories.get(segment) ?? []), path]);
      else this.strays.add(path);
      return;
    }
    const isPartial = before !== undefined || after !== undefined;
    if (isPartial && stem.endsWith(".history")) return;
    const name = isPartial ? `${stem}.partial` : stem;
    if (this.names.has(name)) this.noteRival(name, path);
    this.note(name, path, isPartial || path !== fileName ? null : path.slice(stem.length));
  }

  private noteRival(name: string, path: string): void {
    const known = this.rivals.get(name) ?? [this.pathOf(name)];
    const isElsewhere = (other: string): boolean => posix.dirname(other) !== posix.dirname(path);
    if (known.some(isElsewhere)) this.rivals.set(name, [...known, path]);
  }
}
