import { styleText } from "node:util";
import stringWidth from "string-width";
import wrapAnsi from "wrap-ansi";
import type { Tone } from "./document.ts";
import { escapeTerminal } from "./escape.ts";

export interface Screen {
  color: boolean;
  /** Columns; `Infinity` leaves every sentence on one line, for logs and grep. */
  width: number;
}

/** Colour and wrapping are for terminals only; `hasColors` honours NO_COLOR and TERM=dumb. */
export function screenOf(stream: NodeJS.WriteStream): Screen {
  if (!stream.isTTY) return { color: false, width: Number.POSITIVE_INFINITY };
  return { color: stream.hasColors(), width: Math.min(stream.columns || 80, 120) };
}

const STYLES = { good: "green", bad: "red", warn: "yellow", muted: "dim", strong: "bold" } as const;

export function paint(screen: Screen, style: Tone | "strong" | undefined, text: string): string {
  return screen.color && style && text ? styleText(STYLES[style], text, { validateStream: false }) : text;
}

/** Makes text safe and breaks it between words. A long word, such as a path, stays whole so that it can be copied. */
export function wrap(text: string, width: number): string[] {
  const safe = escapeTerminal(text);
  return stringWidth(safe) <= width ? [safe] : wrapAnsi(safe, Math.max(width, 1)).split("\n");
}
