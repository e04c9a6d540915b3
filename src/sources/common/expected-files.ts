import { crc32c } from "@node-rs/crc32";
import type { ChecksumAlgorithm } from "./checksum.ts";
import { type ManifestFile, parseManifestFile, scanManifest } from "./manifest.ts";

const BUCKETS = 1 << 17;
/** Of a SHA-2 sum, 128 bits are kept. */
const CHECKSUM_DIGITS = 32;

/** What pg_verifybackup ignores: files that pg_basebackup or the operator writes after the server has sent its own. */
const UNLISTED = /^(?:pg_wal\/|(?:backup_manifest|postgresql\.auto\.conf|recovery\.signal|standby\.signal)$)/;

export interface ExpectedFile {
  size: number;
  algorithm: ChecksumAlgorithm | null;
  /** The start of the checksum. */
  checksum: string;
}

/**
 * The files of a manifest that have not been seen yet. They are packed into strings, several to a bucket, because a
 * Map of a million objects would take most of the runner's memory.
 */
export class ExpectedFiles {
  totalBytes = 0;
  private readonly algorithms: (ChecksumAlgorithm | null)[] = [];
  private readonly buckets: string[] = new Array(BUCKETS).fill("");

  /** Throws `Malformed` if the manifest is not intact. */
  static async read(manifest: AsyncIterable<Buffer>): Promise<ExpectedFiles> {
    const expected = new ExpectedFiles();
    const summary = await scanManifest(manifest, (line) => expected.add(parseManifestFile(line)));
    expected.totalBytes = summary.totalBytes;
    return expected;
  }

  static covers(path: string): boolean {
    return !UNLISTED.test(path);
  }

  /** False for `--manifest-checksums=NONE`, which records only names and sizes. */
  get hasChecksums(): boolean {
    return !this.algorithms.includes(null);
  }

  describe(): string {
    return `backup_manifest (${this.hasChecksums ? this.algorithms.join(", ") : "sizes only"})`;
  }

  /** Strikes a file off. Null if the manifest does not list it, or it was taken before. */
  take(path: string): ExpectedFile | null {
    const index = crc32c(path) % BUCKETS;
    const bucket = this.buckets[index] ?? "";
    const start = bucket.indexOf(`\0${path}//`);
    if (start < 0) return null;
    const next = bucket.indexOf("\0", start + 1);
    const end = next < 0 ? bucket.length : next;
    this.buckets[index] = [bucket.slice(0, start), bucket.slice(end)].join("");
    const [size, algorithm, checksum = ""] = bucket.slice(start + path.length + 3, end).split(" ");
    return { size: Number(size), algorithm: this.algorithms[Number(algorithm)] ?? null, checksum };
  }

  /** How many files were never taken, and the first of them by name. */
  remaining(): { count: number; first: string } {
    let [count, first] = [0, ""];
    for (const bucket of this.buckets) {
      if (bucket === "") continue;
      for (const record of bucket.slice(1).split("\0")) {
        const path = record.slice(0, record.lastIndexOf("//"));
        if (count++ === 0 || path < first) first = path;
      }
    }
    return { count, first };
  }

  private add({ path, size, algorithm, checksum }: ManifestFile): void {
    if (!ExpectedFiles.covers(path)) return;
    if (!this.algorithms.includes(algorithm)) this.algorithms.push(algorithm);
    const index = crc32c(path) % BUCKETS;
    const record = `\0${path}//${size} ${this.algorithms.indexOf(algorithm)} `;
    // Joining makes one flat string, where + would keep every part alive.
    this.buckets[index] = [this.buckets[index], record, checksum.slice(0, CHECKSUM_DIGITS)].join("");
  }
}
