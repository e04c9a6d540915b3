import { cp, mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describeReport } from "../report/describe.ts";
import { toHtml } from "../report/html.tsx";
import { renderJunit } from "../report/junit.ts";
import { toMarkdown } from "../report/markdown.ts";
import { FILES, jsonText } from "../result/files.ts";
import type { Report } from "../result/report.ts";
import type { DrillSpec } from "../spec/drill.ts";
import { redactDrillText } from "./drill-copy.ts";

/** Gives each folder the files that the run left in `outDir`, which keeps them only if it is one of the folders. */
export async function spreadRunFiles(outDir: string, folders: string[]): Promise<void> {
  const names = (await readdir(outDir)).filter((name) => name !== FILES.unfinished);
  for (const folder of folders.filter((folder) => folder !== outDir)) {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    for (const name of names) await cp(join(outDir, name), join(folder, name), { recursive: true });
  }
  if (!folders.includes(outDir)) for (const name of names) await rm(join(outDir, name), { recursive: true });
}

export async function writeReportFiles(folder: string, report: Report, drill: DrillSpec): Promise<void> {
  const write = (name: string, text: string): Promise<void> => writeFile(join(folder, name), text, { mode: 0o600 });
  const document = describeReport(report);
  await write(FILES.report, jsonText(report));
  await write(FILES.markdown, toMarkdown(document));
  await write(FILES.html, toHtml(document));
  await write(FILES.junit, renderJunit(report));
  await write(FILES.drill, redactDrillText(drill.file.text));
}
