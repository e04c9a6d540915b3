import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { claimOutFolder } from "../../evidence/out-folder.ts";
import type { Document } from "../../report/document.ts";
import { escapeTerminal } from "../../report/escape.ts";
import { toHtml } from "../../report/html.tsx";
import { toMarkdown } from "../../report/markdown.ts";
import { toTerminal } from "../../report/terminal.ts";
import { jsonText } from "../../result/files.ts";
import type { Report } from "../../result/report.ts";
import type { DocumentOptions } from "./document-options.ts";
import { screenOf } from "./screen.ts";

/** Prints one format and, with `out`, writes the others as `name.*`. `data` is the document's JSON form. */
export async function printDocument(
  name: string,
  document: Document,
  data: unknown,
  { format = "text", out, about }: DocumentOptions & { about: readonly Report[] },
): Promise<void> {
  const render = {
    text: () => toTerminal(document, screenOf(process.stdout)),
    markdown: () => toMarkdown(document),
    html: () => toHtml(document),
    json: () => jsonText(data),
  };
  let where = "";
  if (out !== undefined) {
    const { path, finish } = await claimOutFolder(out, about);
    await writeFile(join(path, `${name}.md`), render.markdown());
    await writeFile(join(path, `${name}.html`), render.html());
    await writeFile(join(path, `${name}.json`), render.json());
    await finish();
    if (format === "text") where = `\nDocument: ${escapeTerminal(join(path, `${name}.html`))}\n`;
  }
  process.stdout.write(render[format]() + where);
}
