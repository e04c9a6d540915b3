import { mkdirSync } from "node:fs";
import { cp, readdir, readFile, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { backupDamaged, codeOf, DrillError, diskFull, isDiskFull, isMachineError } from "../../core/errors.ts";
import { sizeOfTrees } from "../../storage/measure.ts";
import type { BaseDestination, FileVerification } from "../base-writer.ts";
import type { TreeDestination, WrittenTree } from "./tree-writer.ts";

const OUTPUT = "combined";
const FIRST_MAJOR_WITH_LINK = 18;

/** Restores an incremental chain, given oldest first. Each member is copied and verified; pg_combinebackup sees only the copies. */
export async function combine(
  label: string,
  members: readonly ((destination: TreeDestination) => Promise<WrittenTree>)[],
  destination: BaseDestination,
): Promise<WrittenTree> {
  const workshop = join(destination.scratchDir, "chain");
  const parts: WrittenTree[] = [];
  for (const [index, write] of members.entries()) {
    const dataDir = makeFolder(workshop, String(index));
    // Tablespaces in place need no links, which could not cross into the sandbox.
    const tablespaceDir = (oid: string): string => makeFolder(dataDir, "pg_tblspc", oid);
    parts.push(await write({ dataDir, tablespaceDir, wants: destination.wants, earlier: destination.earlier }));
  }
  const major = Number.parseInt(await readFile(join(workshop, "0/PG_VERSION"), "utf8"), 10);
  const flags = ["--no-sync", "--no-manifest", ...(major >= FIRST_MAJOR_WITH_LINK ? ["--link"] : [])];
  const inputs = parts.map((_, index) => String(index));
  const argv = ["pg_combinebackup", ...flags, "-o", OUTPUT, ...inputs];
  const { exitCode, output } = await destination.runTool(workshop, argv);
  destination.signal.throwIfAborted();
  if (exitCode !== 0) throw explainFailure(label, exitCode, output.trim());

  const combined = join(workshop, OUTPUT);
  const restoredBytes = await sizeOfTrees([combined], destination.signal);
  const tablespaces = parts.at(-1)?.tablespaces ?? [];
  for (const { oid } of tablespaces) {
    await moveContents(join(combined, "pg_tblspc", oid), destination.tablespaceDir(oid));
  }
  await moveContents(combined, destination.dataDir);
  return { restoredBytes, tablespaces, verified: verifiedTogether(parts) };
}

function verifiedTogether(parts: readonly WrittenTree[]): FileVerification | null {
  const each = parts.flatMap(({ verified }) => verified ?? []);
  if (each.length < parts.length) return null;
  const total = (side: "listed" | "matched"): number => each.reduce((sum, { files }) => sum + (files?.[side] ?? 0), 0);
  const against = [...new Set(each.map((part) => part.against))].join(", ");
  const hasChecksums = each.every((part) => part.hasChecksums);
  return { against, hasChecksums, files: { listed: total("listed"), matched: total("matched") } };
}

function explainFailure(label: string, exitCode: number, output: string): DrillError {
  if (isDiskFull(output)) return diskFull(output);
  if (exitCode === 1 && output.includes("pg_combinebackup: ") && !isMachineError(output)) {
    return backupDamaged(`The incremental backup ${label} cannot be combined with those it builds on: ${output}`);
  }
  return new DrillError(
    "sandbox-unavailable",
    `pg_combinebackup could not run in the sandbox (status ${exitCode}): ${output}`,
    "Use a sandbox that has all the programs of the backup's PostgreSQL version.",
  );
}

function makeFolder(...parts: string[]): string {
  const path = join(...parts);
  mkdirSync(path, { recursive: true, mode: 0o700 });
  return path;
}

/** Removes `from` too. */
export async function moveContents(from: string, to: string): Promise<void> {
  for (const name of await readdir(from)) {
    try {
      await rename(join(from, name), join(to, name));
    } catch (error) {
      // A real restore may put a tablespace on a disk of its own.
      if (codeOf(error) !== "EXDEV") throw error;
      await cp(join(from, name), join(to, name), { recursive: true });
    }
  }
  await rm(from, { recursive: true });
}
