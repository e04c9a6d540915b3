import { styleText } from "node:util";
import stringWidth from "string-width";
import wrapAnsi from "wrap-ansi";
import {
  type Block,
  type Cell,
  type Document,
  facts,
  type GridColumn,
  rich,
  type TimelineBlock,
  type Tone,
} from "./document.ts";
import { escapeTerminal } from "./escape.ts";
import { drawBar, drawWindow, spellPath, spellWindow } from "./text-bar.ts";

const INDENT = "  ";
const GAP = "  ";
const NARROWEST_COLUMN = 20;
const WINDOW_WIDTH = 70;

export interface Screen {
  color: boolean;
  /** Columns; `Infinity` leaves every sentence on one line, for logs and grep. */
  width: number;
}

export function toTerminal({ kind, title, status, subject = [], figures, sections }: Document, screen: Screen): string {
  const inner = { ...screen, width: screen.width - INDENT.length };
  const indented = (lines: string[]): string[] => lines.map((line) => INDENT + line);
  const verdict = paint(screen, "strong", paint(screen, status.tone, escapeTerminal(status.label)));
  const head = [
    `${verdict}  ${escapeTerminal(`${kind}: ${title}`)}`,
    ...indented([status.summary, ...(status.hint ? [status.hint] : [])].flatMap((text) => lines(text, inner))),
  ];
  const about = facts(subject).flatMap((block) => write(block, inner));
  const numbers = labelled(
    figures.map(({ label, value, basis, notes }) => [label, [basis ? `${value} (${basis})` : value, ...notes]]),
    inner,
  );
  const body = sections
    .map(({ title, blocks, inTerminal }) => ({ title, blocks: inTerminal ?? blocks }))
    .filter(({ blocks }) => blocks.length > 0)
    .map(({ title, blocks }) => [
      paint(screen, "strong", escapeTerminal(title)),
      ...indented(blocks.flatMap((block) => write(block, inner))),
    ]);
  return `${[head, indented(about), indented(numbers), ...body]
    .filter((part) => part.length > 0)
    .map((part) => part.join("\n"))
    .join("\n\n")}\n`;
}

/** A table has no border, so a blank line marks where it ends. */
export function blocksToTerminal(blocks: readonly Block[], screen: Screen): string {
  return blocks
    .map((block, n) => `${blocks[n - 1]?.type === "table" ? "\n" : ""}${write(block, screen).join("\n")}\n`)
    .join("");
}

function write(block: Block, screen: Screen): string[] {
  switch (block.type) {
    case "text":
      return lines(block.text, screen);
    case "list":
      return block.items.flatMap((item) => hang("- ", [item], screen));
    case "facts":
      return labelled(
        block.facts.map(([label, value]) => [label, [value]]),
        screen,
      );
    case "table":
      return grid(block.columns, block.rows, screen);
    case "path":
      return spellPath(block).flatMap((line) => lines(line, screen));
    case "timeline":
      return timeline(block, screen);
    case "window":
      return [
        drawWindow(block, Math.max(10, Math.min(WINDOW_WIDTH, screen.width))),
        ...lines(spellWindow(block), screen),
      ];
  }
}

function lines(cell: Cell, screen: Screen): string[] {
  const { text, tone, notes = [] } = rich(cell);
  const main = wrap(text, screen.width).map((line) => paint(screen, tone, line));
  return [...main, ...notes.flatMap((note) => lines(muted(note), screen))];
}

/** Cells one under another, with `prefix` before the first line and blanks before the rest. */
function hang(prefix: string, cells: Cell[], screen: Screen): string[] {
  const narrower = { ...screen, width: screen.width - prefix.length };
  return cells
    .flatMap((cell) => lines(cell, narrower))
    .map((line, n) => (n === 0 ? prefix : " ".repeat(prefix.length)) + line);
}

function labelled(entries: [string, Cell[]][], screen: Screen): string[] {
  const width = Math.max(0, ...entries.map(([label]) => label.length)) + 2;
  return entries.flatMap(([label, cells]) => hang(escapeTerminal(label).padEnd(width), cells, screen));
}

/**
 * The widest column gives way to a narrow screen, and notes go under their row, where they have room.
 * cli-table3 would cut long paths short, and takes seconds over thousands of rows.
 */
function grid(columns: GridColumn[], rows: Cell[][], screen: Screen): string[] {
  const all = [columns.map(({ title }) => muted(title)), ...rows].map((row) => row.map(rich));
  const widths = columns.map((_, n) =>
    all.reduce((most, row) => Math.max(most, stringWidth(escapeTerminal(row[n]?.text ?? ""))), 0),
  );
  const longest = Math.max(...widths);
  const spare = widths.reduce((left, width) => left - width - GAP.length, screen.width + GAP.length);
  widths[widths.indexOf(longest)] = Math.min(longest, Math.max(NARROWEST_COLUMN, longest + spare));
  const fit = (text: string, tone: Tone | undefined, n: number): string => {
    const padding = " ".repeat(Math.max(0, (widths[n] ?? 0) - stringWidth(text)));
    return columns[n]?.numeric ? padding + paint(screen, tone, text) : paint(screen, tone, text) + padding;
  };
  return all.flatMap((row) => {
    const wrapped = row.map(({ text }, n) => wrap(text, widths[n] ?? 0));
    const height = Math.max(...wrapped.map(({ length }) => length));
    const line = (at: number): string => row.map(({ tone }, n) => fit(wrapped[n]?.[at] ?? "", tone, n)).join(GAP);
    const notes = row.flatMap(({ notes = [] }) => notes.map(muted));
    return [...Array.from({ length: height }, (_, at) => line(at).trimEnd()), ...hang("    ", notes, screen)];
  });
}

function muted(text: string): Cell {
  return { text, tone: "muted" };
}

function timeline({ rows, endMs }: TimelineBlock, screen: Screen): string[] {
  const timeWidth = Math.max(...rows.map(({ duration }) => duration.length));
  return rows.flatMap((row) => {
    const head = `${row.name.padEnd(9)}  ${row.basis}  ${row.duration.padStart(timeWidth)}  `;
    const bar = drawBar(row, endMs, Math.max(10, Math.min(40, screen.width - head.length)));
    const notes = row.notes.map(muted);
    return [
      paint(screen, row.basis === "untested" ? "muted" : undefined, (head + bar).trimEnd()),
      ...hang(" ".repeat(11), notes, screen),
    ];
  });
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
