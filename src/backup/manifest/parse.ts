import { createHash } from "node:crypto";
import { type Lsn, parseLsn } from "../../core/lsn.ts";
import { MalformedData } from "../../formats/malformed.ts";
import { CHECKSUM_ALGORITHMS, type ChecksumAlgorithm, startChecksum } from "./checksum.ts";

const NEWLINE = 0x0a;
const MAX_LINE_BYTES = 1024 * 1024;

export interface ManifestFile {
  path: string;
  size: number;
  /** Such as `2027-01-02 11:09:00 GMT`, by the server's clock. */
  modified: string;
  algorithm: ChecksumAlgorithm | null;
  checksum: string;
}

export interface ManifestSummary {
  systemId: bigint | null;
  endLsn: Lsn | null;
  endTimeline?: number;
  totalBytes: number;
}

/**
 * Streams a backup_manifest of version 1 or 2, which holds one file a line and can be larger than our memory, and
 * proves it against its own checksum. `onLine` gets each file's line, for `parseManifestFile`.
 */
export async function scanManifest(
  chunks: AsyncIterable<Buffer>,
  onLine: (line: string) => void,
): Promise<ManifestSummary> {
  const summary: ManifestSummary = { systemId: null, endLsn: null, totalBytes: 0 };
  const hash = createHash("sha256");
  // The last line holds the checksum of all before it, so one whole line is always held back.
  let held: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    held = Buffer.concat([held, chunk]);
    const end = held.subarray(0, -1).lastIndexOf(NEWLINE) + 1;
    hash.update(held.subarray(0, end));
    // Line by line, since a whole chunk as one string would outlive the young generation.
    for (let start = 0; start < end; ) {
      const next = held.indexOf(NEWLINE, start) + 1;
      readLine(held.toString("utf8", start, next), summary, onLine);
      start = next;
    }
    held = held.subarray(end);
    if (held.length > MAX_LINE_BYTES) throw new MalformedData("it is not a manifest");
  }
  const claimed = /^\s*"Manifest-Checksum": ?"([0-9a-f]{64})"\s*}\n$/.exec(held.toString())?.[1];
  if (claimed === undefined) throw new MalformedData("it is cut short, or its last line is altered");
  if (claimed !== hash.digest("hex")) throw new MalformedData("it does not match its own checksum");
  return summary;
}

function readLine(line: string, summary: ManifestSummary, onLine: (line: string) => void): void {
  const size = /"Size": ?(\d+)/.exec(line)?.[1];
  if (size !== undefined) {
    summary.totalBytes += Number(size);
    onLine(line);
    return;
  }
  const systemId = /"System-Identifier": ?(\d+)/.exec(line)?.[1];
  if (systemId !== undefined) summary.systemId = BigInt(systemId);
  // A backup taken across a promotion has a range for each timeline.
  const endLsn = parseLsn(/"End-LSN": ?"([^"]*)"/.exec(line)?.[1] ?? "");
  if (endLsn === null || endLsn <= (summary.endLsn ?? 0n)) return;
  summary.endLsn = endLsn;
  summary.endTimeline = Number(/"Timeline": ?(\d+)/.exec(line)?.[1]) || undefined;
}

export function parseManifestFile(line: string): ManifestFile {
  try {
    const fields = JSON.parse(line.slice(line.indexOf("{"), line.lastIndexOf("}") + 1));
    const named = String(fields["Checksum-Algorithm"] ?? "NONE").toUpperCase();
    const algorithm = CHECKSUM_ALGORITHMS.find((known) => known === named) ?? null;
    if (algorithm ? !/^[0-9a-f]{8,}$/i.test(fields.Checksum) : named !== "NONE") throw new Error("no valid checksum");
    return {
      path: String(fields.Path ?? Buffer.from(fields["Encoded-Path"], "hex")),
      size: Number(fields.Size),
      modified: String(fields["Last-Modified"]),
      algorithm,
      checksum: algorithm ? String(fields.Checksum).toLowerCase() : "",
    };
  } catch (cause) {
    throw new MalformedData("one of its entries is invalid", { cause });
  }
}

/** The manifest's entry for backup_label, which the server lists before the other files of the data directory. */
export async function peekManifest(manifest: AsyncIterable<Buffer>): Promise<ManifestFile | null> {
  const entry = new RegExp(`^.*(?:"backup_label"|"${Buffer.from("backup_label").toString("hex")}").*\n`, "m");
  let text = "";
  for await (const chunk of manifest) {
    text = text.slice(-1024) + chunk.toString("latin1");
    const line = entry.exec(text)?.[0];
    if (line) return parseManifestFile(line);
  }
  return null;
}

export function matchesManifest(listed: ManifestFile, content: Buffer): boolean {
  const checksum = listed.algorithm && startChecksum(listed.algorithm);
  checksum?.update(content);
  return listed.size === content.length && listed.checksum === (checksum?.digest("hex") ?? "");
}
