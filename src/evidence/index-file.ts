import type { KeyObject } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { type PastRun, summarise } from "../report/history/runs.ts";
import { FILES, jsonText } from "../result/files.ts";
import type { Report } from "../result/report.ts";
import { seal } from "./seal/manifest.ts";

export function sealIndex(
  root: string,
  recorded: readonly { report: Report; folder: string }[],
  key: KeyObject | null,
): Promise<void> {
  const runs = recorded.map(({ report, folder }) => summarise(report, relative(root, folder)));
  return sealRuns(root, runs, key);
}

/** Lists a folder's reports, and puts the whole under one manifest so that the loss of one shows. */
export async function sealRuns(
  root: string,
  runs: PastRun[],
  key: KeyObject | null,
  about: object = {},
): Promise<void> {
  const reports = runs.map(({ folder, drill, kind, runId, startedAt, target, verdict, failure, window }) => ({
    path: folder,
    drill,
    kind,
    runId,
    startedAt,
    target,
    verdict,
    failure,
    window: window && { ...window.objective, provedFrom: window.provedFrom },
  }));
  await writeFile(join(root, FILES.index), jsonText({ ...about, reports }), { mode: 0o600 });
  await seal(root, key);
}
