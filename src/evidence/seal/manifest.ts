import { createPublicKey, type KeyObject, sign } from "node:crypto";
import { readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { digestFile } from "../../core/digest-file.ts";
import { FILES } from "../../result/files.ts";

/** SHA-256 in hex, by path within a folder. */
export type Digests = Map<string, string>;

/** In place of the digest of a link, a pipe or a device, which evidence never holds and which are never opened. */
export const NOT_A_FILE = "not a file";

/** Everything below a folder but folders. Links are not followed. */
export async function digestFolder(root: string, signal?: AbortSignal): Promise<Digests> {
  const digests: Digests = new Map();
  async function visit(folder: string): Promise<void> {
    for (const entry of await readdir(join(root, folder), { withFileTypes: true })) {
      signal?.throwIfAborted();
      const path = join(folder, entry.name);
      if (entry.isDirectory()) await visit(path);
      else digests.set(path, entry.isFile() ? await digestFile(join(root, path)) : NOT_A_FILE);
    }
  }
  await visit("");
  return digests;
}

/** Puts a folder under a manifest, and returns what it lists. The signer's key is listed too, so its loss shows. */
export async function seal(folder: string, key: KeyObject | null): Promise<Digests> {
  const write = (name: string, data: string | Buffer): Promise<void> =>
    writeFile(join(folder, name), data, { mode: 0o600 });
  if (key) await write(FILES.signer, createPublicKey(key).export({ type: "spki", format: "pem" }));
  const digests = new Map([...(await digestFolder(folder))].filter(([, digest]) => digest !== NOT_A_FILE));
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
