import type { KeyObject } from "node:crypto";
import { copyFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { FILES, isShareable } from "../../result/files.ts";
import { type Digests, formatManifest, seal } from "./manifest.ts";

/** A report's folder, with what its manifest lists. */
export interface SealedFolder {
  folder: string;
  digests: Digests;
  key: KeyObject | null;
}

/**
 * Copies evidence into an empty folder, leaving out row data. The copy has a manifest of its own, which lists the
 * digests of what was withheld: were absence merely excused, nobody could tell it from a removal in the original.
 */
export async function copyShareable({ folder, digests, key }: SealedFolder, to: string): Promise<void> {
  const withheld: Digests = new Map();
  for (const [path, digest] of digests) {
    if (isShareable(path)) await copyFile(join(folder, path), join(to, path));
    else withheld.set(path, digest);
  }
  if (withheld.size > 0) await writeFile(join(to, FILES.withheld), formatManifest(withheld), { mode: 0o600 });
  await seal(to, key);
}
