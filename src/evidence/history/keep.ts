import { mkdir, open, readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Report } from "../../result/report.ts";
import { copyShareable, type SealedFolder } from "../seal/share.ts";

/** Begins with a dot, so readers pass over it. */
export const PARTIAL_PREFIX = ".partial-";

/** The name of a report's folder in a history: the run, then its kind unless a drill, then its number if not alone. */
export function entryName({ runId, kind }: Report, index: number, reports: number): string {
  return `${runId}${kind === "drill" ? "" : `-${kind}`}${reports > 1 ? `-${index + 1}` : ""}`;
}

/** Adds a run to a drill's folder in a history. It appears whole or not at all, even if the power fails. */
export async function keepInHistory(sealed: SealedFolder, drillDir: string, entry: string): Promise<string> {
  const partial = join(drillDir, PARTIAL_PREFIX + entry);
  const kept = join(drillDir, entry);
  await mkdir(partial, { recursive: true, mode: 0o700 });
  try {
    await copyShareable(sealed, partial);
    await Promise.all([".", ...(await readdir(partial))].map((name) => syncPath(join(partial, name))));
    await rename(partial, kept);
    await syncPath(drillDir);
    return kept;
  } finally {
    await rm(partial, { recursive: true, force: true });
  }
}

export async function syncPath(path: string): Promise<void> {
  const file = await open(path);
  await file.sync().finally(() => file.close());
}
