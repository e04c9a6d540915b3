import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Report } from "../result/report.ts";
import { FILES, jsonText } from "./files.ts";

/** What index.json says of a report, and where it is, relative to the index. */
export function indexEntry(report: Report, path: string): object {
  const { drill, kind, runId, startedAt, verdict, failure, target } = report;
  return { path, drill, kind, runId, startedAt, target: target.requested, verdict, failure: failure?.code ?? null };
}

export async function writeIndex(folder: string, index: { reports: object[] }): Promise<void> {
  await writeFile(join(folder, FILES.index), jsonText(index), { mode: 0o600 });
}
