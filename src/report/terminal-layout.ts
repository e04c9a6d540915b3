import { styleText } from "node:util";
import Table from "cli-table3";
import type { Tone } from "./document.ts";
import { escapeTerminal } from "./escape.ts";

export interface Screen {
  color: boolean;
  /** Columns; `Infinity` leaves every sentence on one line, for logs and grep. */
  width: number;
}

const STYLES = { good: "green", bad: "red", warn: "yellow", muted: "dim", strong: "bold" } as const;
const RULES =
  "top top-mid top-left top-right bottom bottom-mid bottom-left bottom-right left left-mid mid mid-mid right right-mid";
const NO_RULES = Object.fromEntries(RULES.split(" ").map((name) => [name, ""]));

export function paint(screen: Screen, style: Tone | "strong" | undefined, text: string): string {
  return screen.color && style && text ? styleText(STYLES[style], text, { validateStream: false }) : text;
}

/** Makes text safe and breaks it between words. A long word, such as a path, stays whole so that it can be copied. */
export function wrap(text: string, width: number): string[] {
  const lines: string[] = [];
  for (const word of escapeTerminal(text).split(" ")) {
    const last = lines.at(-1);
    if (last !== undefined && last.length + word.length < width) lines[lines.length - 1] = `${last} ${word}`;
    else lines.push(word);
  }
  return lines;
}

/** Lines up cells that are already safe, and gives each row's text. */
export function align(rows: string[][], rightAligned: readonly boolean[] = []): string[] {
  const grid = new Table({
    chars: { ...NO_RULES, middle: "  " },
    style: { "padding-left": 0, "padding-right": 0, head: [], border: [] },
    colAligns: rightAligned.map((right) => (right ? "right" : "left")),
  });
  grid.push(...rows);
  return grid
    .toString()
    .split("\n")
    .map((line) => line.trimEnd());
}
