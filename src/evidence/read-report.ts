import { createReadStream, existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { readAtMost } from "../core/bytes.ts";
import { codeOf, ifUnreadable, messageOf, UsageError } from "../core/errors.ts";
import { FILES } from "../result/files.ts";
import { type Report, reportSchema, SCHEMA_VERSION } from "../result/report.ts";

export const MAX_REPORT_BYTES = 32 * 1024 * 1024;

/** Reads a stored report, given its folder or its report.json. Any fault is a UsageError. */
export async function readReport(path: string): Promise<Report> {
  const isFolder = (await stat(path).catch(ifUnreadable(null)))?.isDirectory();
  const file = isFolder ? join(path, FILES.report) : path;
  const text = await readReportText(createReadStream(file)).catch((error) => {
    const absence = isFolder ? explainAbsence(path) : "does not exist";
    throw new UsageError(`${path}: ${codeOf(error) === "ENOENT" ? absence : `cannot be read: ${messageOf(error)}`}`);
  });
  return parseReport(text, file);
}

export async function readReportText(stream: Readable): Promise<string> {
  const bytes = await readAtMost(stream, MAX_REPORT_BYTES);
  if (!bytes) throw tooLarge();
  return new TextDecoder().decode(bytes);
}

export function tooLarge(): Error {
  return new Error("the report is larger than the limit of 32 MiB");
}

/** `where` names the text in errors. */
export function parseReport(text: string, where: string): Report {
  let written: { schemaVersion?: unknown } | null;
  try {
    written = JSON.parse(text);
  } catch {
    // The parser's own message quotes the file, which may be anything.
    throw new UsageError(`${where}: is not JSON, or is cut short; give a run's folder or its ${FILES.report}`);
  }
  const version = written?.schemaVersion;
  if (typeof version !== "number") throw new UsageError(`${where}: is not a pgrehearse report: no schemaVersion`);
  if (version > SCHEMA_VERSION) {
    throw new UsageError(`${where}: has schemaVersion ${version}, from a newer pgrehearse; upgrade to read it`);
  }
  const parsed = reportSchema.safeParse(written);
  if (parsed.success && !Number.isNaN(Date.parse(parsed.data.startedAt))) return parsed.data;
  const issue = parsed.error?.issues[0] ?? { path: ["startedAt"], message: "not a time" };
  throw new UsageError(`${where}: is not a valid report: ${issue.path.join(".")}: ${issue.message}`);
}

function explainAbsence(folder: string): string {
  if (existsSync(join(folder, FILES.index))) return `holds several reports; give one that its ${FILES.index} lists`;
  if (existsSync(join(folder, FILES.unfinished))) return "holds no report: the run is still going, or was killed";
  return `holds no ${FILES.report}`;
}
