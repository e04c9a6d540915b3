import { createHash, createPublicKey, type KeyObject, sign } from "node:crypto";
import { closeSync, openSync, readSync } from "node:fs";
import { readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setImmediate as yieldToOthers } from "node:timers/promises";
import { FILES } from "../../result/files.ts";

/** SHA-256 in hex, by path within a folder. */
export type Digests = Map<string, string>;

export interface Content {
  path: string;
  /** False for a link, a pipe or a device, which evidence never holds and which are never opened. */
  regular: boolean;
}

/** Everything below a folder but folders. Links are not followed. */
export async function listContents(root: string, folder = ""): Promise<Content[]> {
  const found: Content[][] = [];
  for (const entry of await readdir(join(root, folder), { withFileTypes: true })) {
    const path = join(folder, entry.name);
    found.push(entry.isDirectory() ? await listContents(root, path) : [{ path, regular: entry.isFile() }]);
  }
  return found.flat();
}

const chunk = Buffer.allocUnsafe(256 * 1024);

/** Synchronous reads, because a year's bundle is tens of thousands of small files and a stream for each is slow. */
export async function digestFile(path: string): Promise<string> {
  const hash = createHash("sha256");
  const file = openSync(path, "r");
  try {
    for (let bytes = readSync(file, chunk); bytes > 0; bytes = readSync(file, chunk)) {
      hash.update(chunk.subarray(0, bytes));
      await yieldToOthers();
    }
  } finally {
    closeSync(file);
  }
  return hash.digest("hex");
}

async function digestFolder(folder: string): Promise<Digests> {
  const digests: Digests = new Map();
  for (const { path, regular } of await listContents(folder)) {
    if (regular) digests.set(path, await digestFile(join(folder, path)));
  }
  return digests;
}

/** Puts a folder under a manifest, and returns what it lists. The signer's key is listed too, so its loss shows. */
export async function seal(folder: string, key: KeyObject | null): Promise<Digests> {
  const write = (name: string, data: string | Buffer): Promise<void> =>
    writeFile(join(folder, name), data, { mode: 0o600 });
  if (key) await write(FILES.signer, createPublicKey(key).export({ type: "spki", format: "pem" }));
  const digests = await digestFolder(folder);
  const manifest = formatManifest(digests);
  await write(FILES.manifest, manifest);
  if (key) await write(FILES.signature, sign(null, Buffer.from(manifest), key));
  return digests;
}

/** The format of `sha256sum`, so that an auditor needs nothing of ours to check it. */
export function formatManifest(digests: Digests): string {
  const lines = [...digests.keys()].sort().map((path) => {
    const escaped = path.replaceAll("\\", "\\\\").replaceAll("\n", "\\n").replaceAll("\r", "\\r");
    return `${escaped === path ? "" : "\\"}${digests.get(path)}  ${escaped}\n`;
  });
  return lines.join("");
}

/** Null unless the text is exactly what `formatManifest` writes. */
export function parseManifest(text: string): Digests | null {
  const digests: Digests = new Map();
  for (const [, digest = "", escaped = ""] of text.matchAll(/\\?([0-9a-f]{64}) {2}([^\n]+)\n/gy)) {
    const path = escaped.replace(/\\([\\nr])/g, (_, letter) => (letter === "n" ? "\n" : letter === "r" ? "\r" : "\\"));
    digests.set(path, digest);
  }
  return digests.size > 0 && formatManifest(digests) === text ? digests : null;
}
