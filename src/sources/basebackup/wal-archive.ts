import { setImmediate as yieldToOthers } from "node:timers/promises";
import { DrillError } from "../../core/errors.ts";
import { ANY_SUFFIX, SUFFIXES } from "../../formats/compression/detect.ts";
import { readFolder } from "../../storage/disk.ts";
import { AbsentFile, type Storage } from "../../storage/storage.ts";
import type { StoredWal } from "../shared/fetch-wal.ts";
import { WalListing } from "../shared/wal-listing.ts";

/** pg_receivewal writes `NAME.gz.partial`; an archive_command that compresses writes `NAME.partial.gz`. */
const STORED_WAL = new RegExp(`^([0-9A-F]{24}|[0-9A-F]{8}\\.history)(\\.partial)?${ANY_SUFFIX}?(\\.partial)?$`);
const BACKUP_HISTORY = new RegExp(`^([0-9A-F]{24})\\.[0-9A-F]{8}\\.backup${ANY_SUFFIX}?$`);

/** A flat archive, as `archive_command` or pg_receivewal fills it. */
export class FlatWalArchive extends WalListing {
  /** The `.backup` files, by the segment in which their backup began. */
  readonly histories = new Map<string, string[]>();

  static async list(storage: Storage, signal: AbortSignal): Promise<FlatWalArchive> {
    const folder = new FlatWalArchive(storage);
    try {
      await folder.addAll(signal);
    } catch (error) {
      if (!(error instanceof AbsentFile)) throw error;
      const hint = "Check source.wal, and that the archive is mounted.";
      throw new DrillError("source-unavailable", `The WAL archive ${storage.location} does not exist.`, hint);
    }
    return folder;
  }

  protected usualPlace(name: string): string {
    return name;
  }

  /** A job may have compressed the file, or pg_receivewal may have completed it. */
  protected laterPaths({ name }: StoredWal): string[] {
    const stems = new Set([name, name.replace(/\.partial$/, "")]);
    return [...stems].flatMap((stem) => ["", ...SUFFIXES].map((suffix) => stem + suffix));
  }

  /** The plain copy, because the other may be gzip's unfinished output. */
  protected override prefers(later: string, earlier: string): boolean {
    return later.length < earlier.length;
  }

  protected override storedAs(name: string, path: string): StoredWal {
    return { name, path, unfinished: path.endsWith(".partial") };
  }

  /** On disk, `list` would hold the whole folder, and `walkNames` would trip over lost+found. */
  private async addAll(signal: AbortSignal): Promise<void> {
    if (this.storage.remote) {
      for await (const page of this.storage.walkNames("", signal)) for (const { path } of page) this.add(path);
      return;
    }
    for (const page of readFolder(this.storage.location)) {
      for (const found of page) if (!found.isDirectory()) this.add(found.name);
      await yieldToOthers();
      signal.throwIfAborted();
    }
  }

  private add(path: string): void {
    const [, stem, before, after] = STORED_WAL.exec(path) ?? [];
    if (stem === undefined) {
      const segment = BACKUP_HISTORY.exec(path)?.[1];
      if (segment) this.histories.set(segment, [...(this.histories.get(segment) ?? []), path]);
      return;
    }
    const isPartial = before !== undefined || after !== undefined;
    if (isPartial && stem.endsWith(".history")) return;
    if (isPartial) this.note(`${stem}.partial`, path, null);
    else this.note(stem, path, path.slice(stem.length));
  }
}
