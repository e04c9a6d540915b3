import { fromMarkdown } from "mdast-util-from-markdown";
import { toString as textOf } from "mdast-util-to-string";
import { UsageError } from "../core/errors.ts";

type MarkdownNode = ReturnType<typeof fromMarkdown>["children"][number];

export interface MarkdownLine {
  number: number;
  /** For a heading, without its marks. */
  text: string;
  /** 1 to 6 for a heading, else 0. */
  level: number;
  /** Inside a code block, where nothing is structure. */
  code: boolean;
}

/** Only blocks matter here, and people indent a step's labels without meaning them as code. */
const DISABLED = ["attention", "labelStartImage", "labelStartLink", "labelEnd", "blockQuote", "codeIndented"];
/** The parser's time grows with the square of a list's length and depth, and it cannot be interrupted. */
const MAX_LINES = 5000;
const NESTED_TOO_DEEP = /^(?:[ \t]*(?:[-*+]|\d+[.)])[ \t]){6}(?![-* \t]*$)|^[ \t]{100,}(?:[-*+]|\d+[.)])[ \t]/;

/** Each line with the kind of block it is in. Comments, front matter and fence marks are dropped. */
export function scanMarkdown(path: string, source: string): MarkdownLine[] {
  const blanked = source.replace(/\r\n?/g, "\n").replace(/^---\n.*?\n---\n/s, (text) => text.replace(/[^\n]/g, ""));
  const written = blanked.split("\n");
  if (written.length > MAX_LINES) throw new UsageError(`${path}: it is longer than the limit of 5,000 lines`);
  const deep = written.findIndex((line) => NESTED_TOO_DEEP.test(line));
  if (deep >= 0) throw new UsageError(`${path}:${deep + 1}: this list is nested too deeply`);

  function linesOf(node: MarkdownNode): MarkdownLine[] {
    const [first = 1, last = 1] = [node.position?.start.line, node.position?.end.line];
    const span = (from: number, to: number, code: boolean): MarkdownLine[] =>
      written.slice(from - 1, to).map((text, n) => ({ number: from + n, text: text.trimEnd(), level: 0, code }));
    if (node.type === "heading") return [{ number: first, text: textOf(node), level: node.depth, code: false }];
    if (node.type === "code") return node.value ? span(first + 1, first + node.value.split("\n").length, true) : [];
    if (node.type === "html" && /^\s*<!--/.test(node.value)) return [];
    if (node.type === "list" || node.type === "listItem") return node.children.flatMap(linesOf);
    return span(first, last, false);
  }

  return fromMarkdown(blanked, { extensions: [{ disable: { null: DISABLED } }] }).children.flatMap(linesOf);
}
