import { styleText } from "node:util";
import type { Tone } from "./document.ts";
import { escapeTerminal } from "./escape.ts";

export interface Screen {
  color: boolean;
  /** Columns; `Infinity` leaves every sentence on one line, for logs and grep. */
  width: number;
}

const STYLES = { good: "green", bad: "red", warn: "yellow", muted: "dim", strong: "bold" } as const;
const TWO_COLUMNS = /[\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\uff01-\uff60\u{10000}-\u{3ffff}]/gu;

export function paint(screen: Screen, style: Tone | "strong" | undefined, text: string): string {
  return screen.color && style && text ? styleText(STYLES[style], text, { validateStream: false }) : text;
}

/** Makes text safe and breaks it between words. A long word, such as a path, stays whole so that it can be copied. */
export function wrap(text: string, width: number): string[] {
  const safe = escapeTerminal(text);
  if (widthOf(safe) <= width) return [safe];
  const lines: string[] = [];
  for (const word of safe.split(" ")) {
    const last = lines.at(-1);
    if (last !== undefined && widthOf(last + word) < width) lines[lines.length - 1] = `${last} ${word}`;
    else lines.push(word);
  }
  return lines;
}

/** The columns that plain text takes: two for East Asian letters and emoji, none for accents. */
export function widthOf(text: string): number {
  return text.replace(/\p{M}/gu, "").replace(TWO_COLUMNS, "..").length;
}
