import { hash } from "node:crypto";
import type { CopyFiles } from "./files.ts";
import type { ClusterState, TableFiles } from "./job.ts";

/** Reading a smaller table costs hardly more than looking at its files. */
const LEAST_PAGES = 32;
/** On the coarsest file systems, a later write within this time leaves a file's time as it is. */
const TICK_MS = 2000;

/**
 * Stands for all that a table's scan depends on, apart from transactions that are still open: its definition, and the
 * sizes and times of its files, which a fork keeps. Undefined where that would not show every change.
 */
export function stampOf(table: TableFiles, files: CopyFiles, { oldestXid }: ClusterState): string | undefined {
  if (table.pages < LEAST_PAGES) return undefined;
  const paths = [table, ...table.indexes, ...table.brins].map(({ path }) => path);
  if (table.hasVisibilityMap) paths.push(`${table.path}_vm`);
  const stats = paths.map((path) => files.segmentsOf(path));
  const settledBy = Date.now() - TICK_MS;
  if (!stats.every((segments) => segments.length > 0 && segments.every(({ mtimeMs }) => mtimeMs < settledBy)))
    return undefined;
  const facts = stats.map((segments) => segments.map(({ size, mtimeMs }) => [size, mtimeMs]));
  return hash("sha256", JSON.stringify([table, oldestXid, facts]), "base64");
}
