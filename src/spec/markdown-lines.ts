export interface MarkdownLine {
  number: number;
  /** For a heading, without its marks. */
  text: string;
  /** 1 to 6 for a heading, else 0. */
  level: number;
  /** Inside a fenced block, where nothing is structure. */
  code: boolean;
}

/** Just enough Markdown to tell headings from code and prose. Comments, front matter and fence marks are dropped. */
export function scanMarkdown(source: string): MarkdownLine[] {
  const blanked = source.replace(/\r\n?/g, "\n").replace(/^---\n.*?\n---\n/s, (text) => text.replace(/[^\n]/g, ""));
  const lines: MarkdownLine[] = [];
  let fence = "";
  let inComment = false;
  for (const [index, raw] of blanked.split("\n").entries()) {
    const line = { number: index + 1, text: raw.trimEnd(), level: 0, code: fence !== "" };
    const mark = /^\s*(`{3,}(?=[^`]*$)|~{3,})/.exec(raw)?.[1] ?? "";
    if (fence) {
      if (mark.startsWith(fence) && raw.trim() === mark) fence = "";
      else lines.push(line);
    } else if (inComment || /^\s*<!--/.test(raw)) {
      inComment = !raw.includes("-->");
    } else if (mark) {
      fence = mark;
    } else {
      addProse(lines, line);
    }
  }
  return lines;
}

function addProse(lines: MarkdownLine[], line: MarkdownLine): void {
  const hashes = /^ {0,3}(#{1,6})\s+(.*)/.exec(line.text);
  const above = lines.at(-1);
  const underlines = above && !above.code && above.level === 0 && /^[^\s|*+-]/.test(above.text);
  if (hashes) {
    lines.push({ ...line, level: hashes[1]?.length ?? 0, text: hashes[2]?.replace(/ #+$/, "") ?? "" });
  } else if (underlines && /^(=+|-{2,})$/.test(line.text) && !/^\d+[.)]\s/.test(above.text)) {
    above.level = line.text.startsWith("=") ? 1 : 2;
  } else {
    lines.push(line);
  }
}

/** The lines under a heading, up to the next of its level or above. */
export function linesUnder(lines: readonly MarkdownLine[], heading: MarkdownLine): MarkdownLine[] {
  const rest = lines.slice(lines.indexOf(heading) + 1);
  const end = rest.findIndex(({ level }) => level > 0 && level <= heading.level);
  return end < 0 ? rest : rest.slice(0, end);
}
