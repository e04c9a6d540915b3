import { readReport } from "../evidence/read-report.ts";
import { describePostmortem } from "../tasks/postmortem/describe.ts";
import { readEvents } from "../tasks/postmortem/events-file.ts";
import { buildPostmortem } from "../tasks/postmortem/postmortem.ts";
import type { DocumentOptions } from "./document-options.ts";
import { printDocument } from "./terminal/print-document.ts";

export interface PostmortemFlags extends DocumentOptions {
  events?: string;
  zone?: string;
  date?: string;
}

export async function printPostmortem(paths: readonly string[], flags: PostmortemFlags): Promise<void> {
  const account = await readEvents(flags.events, flags);
  const reports = [];
  for (const path of paths) reports.push(await readReport(path));
  const result = buildPostmortem(account, reports);
  const format = flags.format ?? (flags.out === undefined ? "markdown" : "text");
  await printDocument("postmortem", describePostmortem(result), result, { format, out: flags.out });
}
