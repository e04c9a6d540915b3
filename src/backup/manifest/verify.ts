import type { FileVerification } from "../base-writer.ts";
import { DamagedFile } from "../damage.ts";
import { type ExpectedFile, ExpectedFiles } from "./expected-files.ts";

/** Strikes a file off the manifest, and returns what it says of it. Null for one that manifests leave out. */
export function takeExpected(label: string, expected: ExpectedFiles, path: string): ExpectedFile | null {
  if (!ExpectedFiles.covers(path)) return null;
  const file = expected.take(path);
  if (!file) throw new DamagedFile(label, `${path} is not listed in backup_manifest.`);
  return file;
}

/** How the bytes that were found differ from those that the manifest describes, if they do. */
export function differenceFrom(file: ExpectedFile, found: { size: number; checksum: string }): string | null {
  if (found.size !== file.size) return `has ${found.size} bytes where backup_manifest records ${file.size}`;
  const isAltered = file.algorithm && !found.checksum.startsWith(file.checksum);
  return isAltered ? `does not match its ${file.algorithm} checksum in backup_manifest` : null;
}

export function verifyFile(
  label: string,
  path: string,
  file: ExpectedFile | null,
  found: { size: number; checksum: string },
): void {
  const difference = file && differenceFrom(file, found);
  if (difference) throw new DamagedFile(label, `${path} ${difference}.`);
}

/** Ends a verification in which `matched` files were read. Throws if the manifest lists one that was not seen. */
export function concludeVerification(
  label: string,
  expected: ExpectedFiles,
  matched: number,
  mayLack: (path: string) => boolean,
): FileVerification {
  const { count, first, excused } = expected.remaining(mayLack);
  const files = { listed: expected.size - excused, matched };
  if (count === 0) return { against: expected.describe(), hasChecksums: expected.hasChecksums, files };
  const others = count > 1 ? `, with ${count - 1} more that backup_manifest lists` : "";
  throw new DamagedFile(label, `${first} is missing${others}.`);
}
