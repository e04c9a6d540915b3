import { basename } from "node:path";
import type { Dump } from "../../backup/dump/dump.ts";
import { asText } from "../../backup/dump/identifiers.ts";
import { VERSION } from "../../backup/dump/survey.ts";
import { decompress } from "../../formats/compression/decompress.ts";
import { MalformedData } from "../../formats/malformed.ts";
import { isArchive, readOrigin } from "../../formats/pg-archive.ts";

export const TOC = "toc.dat";
/** pg_dump's tar has it too. It names the other files, and is no dump by itself. */
export const TAR_SCRIPT = "restore.sql";
export const HEAD_BYTES = 16 * 1024;
export const TAR_BLOCK = 512;
const TAR_TIME_AT = 136;
const IN_DIRECTORY = /(?:^|\/)(?:toc\.dat|\d+\.dat(?:\.\w+)?|blobs?(?:_\d+)?\.(?:toc|dat)(?:\.\w+)?)$/;
/** Tools that wrap pg_dump may print a few lines first. */
const SCRIPT = /^-- PostgreSQL database (cluster )?dump\r?$/m;

/** What a dump's beginning says. `startedAt` is by its maker's wall clock, unless it comes with an offset. */
export interface DumpHead extends Pick<Dump, "format" | "database" | "postgresMajor"> {
  startedAt: { fields: number[]; zone?: string } | null;
  /** In a tar that someone packed: when one of its files was written, in seconds. */
  writtenAt?: number;
  /** What gzip recorded as the time of the file that it was given, in seconds. */
  compressedAt?: number;
}

export function isDirectoryFile(path: string): boolean {
  return IN_DIRECTORY.test(path);
}

/** The first bytes of a file in any compression. */
export async function headOf(chunks: AsyncIterable<Buffer>): Promise<Buffer> {
  let head = Buffer.alloc(0);
  for await (const chunk of decompress(chunks)) {
    head = Buffer.concat([head, chunk.subarray(0, HEAD_BYTES)]);
    if (head.length >= HEAD_BYTES) break;
  }
  return head;
}

/** Goes by content. Null if it is no dump. */
export function identify(head: Buffer): DumpHead | null {
  if (head.length === 0) throw new MalformedData("it is empty");
  if (isArchive(head)) return ofArchive(head, "custom");
  if (isTar(head)) return ofTar(head);
  const text = head.toString();
  const script = SCRIPT.exec(text);
  if (!script) return null;
  const [, stamp, zone] = /^-- Started on (\d+-\d+-\d+ \d+:\d+:\d+)(?: (UTC|GMT|[+-]\d+)\b)?/m.exec(text) ?? [];
  const versions = [...text.matchAll(new RegExp(VERSION, "gm"))];
  return {
    format: script[1] ? "pg_dumpall" : "plain",
    database: script[1]
      ? null
      : (/^CREATE DATABASE "?(.*?)"? WITH TEMPLATE/m.exec(text)?.[1]?.replaceAll('""', '"') ?? null),
    postgresMajor: Math.max(0, ...versions.map(([, major]) => Number(major))) || null,
    startedAt: stamp ? { fields: stamp.split(/\D/).map(Number), zone } : null,
  };
}

/** How a file that `identify` does not know may hold a dump. */
export function wrappingOf(head: Buffer): string | null {
  if (SCRIPT.test(head.toString("utf16le"))) return "in UTF-16, as PowerShell's > writes it";
  if (head.toString("latin1", 0, 4) === "PK\x03\x04") return "a zip file";
  return isTar(head) ? "a tar that does not begin with the files of pg_dump's tar or directory format" : null;
}

function isTar(head: Buffer): boolean {
  return head.toString("latin1", 257, 262) === "ustar";
}

export function ofArchive(head: Buffer, format: Dump["format"]): DumpHead {
  const { startedAt, database, serverVersion, dumperVersion } = readOrigin(head);
  return {
    format,
    database: asText(database),
    postgresMajor: Math.max(...[serverVersion, dumperVersion].map((version) => Number.parseInt(version, 10))) || null,
    startedAt: { fields: startedAt },
  };
}

/** pg_dump's own tar begins with the table of contents. A directory that was tarred afterwards has it anywhere. */
export function ofTar(head: Buffer): DumpHead | null {
  for (let at = 0; at + TAR_BLOCK < head.length; at += TAR_BLOCK) {
    const name = head.toString("utf8", at, at + 100).replace(/\0.*/s, "");
    const content = head.subarray(at + TAR_BLOCK);
    const isOwnScript = basename(name) === TAR_SCRIPT && content.includes("$$PATH$$");
    if (!isTar(head.subarray(at)) || !(isDirectoryFile(name) || isOwnScript)) continue;
    if (isArchive(content)) return ofArchive(content, "tar");
    const writtenAt = Number.parseInt(head.toString("latin1", at + TAR_TIME_AT, at + TAR_TIME_AT + 12), 8);
    return { format: "tar", database: null, postgresMajor: null, startedAt: null, writtenAt };
  }
  return null;
}
