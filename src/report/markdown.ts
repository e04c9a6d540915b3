import {
  type Block,
  type Cell,
  columnsOf,
  type Document,
  type Fact,
  type GridColumn,
  rich,
  type Section,
} from "./document.ts";
import { escapeMarkdown } from "./escape.ts";
import { drawBar, drawWindow, spellPath, spellWindow } from "./text-bar.ts";
import { joined } from "./words.ts";

const BAR_WIDTH = 24;
const WINDOW_WIDTH = 56;

export function toMarkdown({ kind, title, subtitle, status, subject = [], figures, sections }: Document): string {
  const parts = [
    `# ${escapeMarkdown(`${kind}: ${title}`)}`,
    `**${escapeMarkdown(status.label)}.** ${escapeMarkdown(status.summary)}`,
    escapeMarkdown(status.hint ?? ""),
    escapeMarkdown(subtitle),
    bullets([
      ...subject.map(spellFact),
      ...figures.map(({ label, value, basis, notes }) =>
        joined([`${label}: **${escapeMarkdown(value)}**${basis ? ` (${basis})` : ""}`, ...notes.map(inline)], "; "),
      ),
    ]),
    ...sections.filter(({ blocks }) => blocks.length > 0).flatMap(writeSection),
  ];
  return `${joined(parts, "\n\n")}\n`;
}

function writeSection({ title, blocks, isFolded }: Section): string[] {
  const body = blocks.map(write);
  // The title stays outside the tags, where Markdown's escapes still hold.
  return [
    `## ${escapeMarkdown(title)}`,
    ...(isFolded ? ["<details><summary>Show</summary>", ...body, "</details>"] : body),
  ];
}

function spellFact([label, value]: Fact): string {
  return `${escapeMarkdown(label)}: ${inline(value)}`;
}

function write(block: Block): string {
  switch (block.type) {
    case "text":
      return inline(block.text);
    case "list":
      return bullets(block.items.map(inline));
    case "facts":
      return bullets(block.facts.map(spellFact));
    case "table":
      return grid(block.columns, block.rows);
    case "path":
      return spellPath(block).map(escapeMarkdown).join("\n\n");
    case "window":
      return `${inline({ text: drawWindow(block, WINDOW_WIDTH), code: true })}\n\n${escapeMarkdown(spellWindow(block))}`;
    case "timeline":
      return grid(
        columnsOf(["Phase", "Basis", ">Time", "When", "Detail"]),
        block.rows.map((row) => {
          const bar = { text: drawBar(row, block.endMs, BAR_WIDTH), code: true };
          return [row.name, row.basis, row.duration, bar, row.notes.join("; ")];
        }),
      );
  }
}

function bullets(lines: string[]): string {
  return lines.map((line) => `- ${line}`).join("\n");
}

function grid(columns: GridColumn[], rows: Cell[][]): string {
  const head = columns.map(({ title }) => escapeMarkdown(title));
  const rule = columns.map(({ numeric }) => (numeric ? "--:" : "---"));
  return [head, rule, ...rows.map((row) => row.map(inline))].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

function inline(cell: Cell): string {
  const { text, tone, code, notes = [] } = rich(cell);
  // Nothing can be escaped inside a code span, so only harmless text goes in one.
  const main = code && /^[^`|\\<\p{C}\p{Zl}\p{Zp}]+$/u.test(text) ? `\`${text}\`` : escapeMarkdown(text);
  return joined([tone === "bad" && main ? `**${main}**` : main, ...notes.map(escapeMarkdown)], "<br>");
}
