import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { folderName } from "../result/files.ts";
import type { DrillSpec } from "../spec/drill.ts";
import { claimDraftFolder, claimOutFolder, type OutFolder } from "./out-folder.ts";
import type { RepositoryOwner } from "./repository-guard.ts";

/** Where one run's reports go. */
export interface ReportFolders extends OutFolder {
  /** Nobody asked for it, so the reports move on to the history. */
  isDraft: boolean;
  /** A folder for each of so many reports. */
  foldersFor(reports: number): string[];
}

export async function claimReportFolders(
  drill: DrillSpec & RepositoryOwner,
  runId: string,
  out: string | ReportFolders | undefined,
): Promise<ReportFolders> {
  if (typeof out === "object") return out;
  const folder = await (out === undefined ? claimDraftFolder(runId, drill) : claimOutFolder(out, [drill]));
  const numbered = (n: number): string => join(folder.path, folderName(drill.name), `${n + 1}`);
  const foldersFor = (reports: number): string[] =>
    reports === 1 ? [folder.path] : Array.from({ length: reports }, (_, n) => numbered(n));
  return { ...folder, isDraft: out === undefined, foldersFor };
}

/** One drill's part of a shared folder. Numbers follow the order of the drills, whichever of them ends first. */
export async function partOfSharedFolder(root: string, drills: DrillSpec[], drill: DrillSpec): Promise<ReportFolders> {
  const name = folderName(drill.name);
  // Names that differ only in case are one folder on some file systems.
  const namesakes = drills
    .slice(0, drills.indexOf(drill))
    .filter((other) => folderName(other.name).toLowerCase() === name.toLowerCase());
  const first = namesakes.reduce((sum, other) => sum + other.targets.length, 1);
  const folder = (n: number): string => join(root, name, `${first + n}`);
  await mkdir(folder(0), { recursive: true, mode: 0o700 });
  return {
    path: folder(0),
    isDraft: false,
    foldersFor: (reports) => Array.from({ length: reports }, (_, n) => folder(n)),
    finish: async () => {},
    discard: () => rm(folder(0), { recursive: true }),
  };
}
