import type { Phase } from "../result/report.ts";
import type { WindowSpan } from "../result/window.ts";

/** What every report, comparison and postmortem says, apart from how it looks. All strings are plain, untrusted text. */
export interface Document {
  /** What sort of document this is, such as "Restore drill". */
  kind: string;
  title: string;
  subtitle: string;
  status: { label: string; tone: Tone; summary: string; hint?: string };
  /** What it is about, shown at the top. */
  subject?: Fact[];
  figures: Figure[];
  sections: Section[];
}

export type Tone = "good" | "bad" | "warn" | "muted";

export interface Figure {
  label: string;
  value: string;
  /** How the value is known, such as "measured". */
  basis?: string;
  notes: Cell[];
}

export interface Section {
  title: string;
  /** A section without blocks is left out. */
  blocks: Block[];
  /** The files show only its title until the reader opens it. */
  isFolded?: boolean;
  /** What a terminal shows instead, when the blocks are for the files only. */
  inTerminal?: Block[];
}

export interface RichCell {
  text: string;
  tone?: Tone;
  /** An identifier, set in a fixed-width face. */
  code?: boolean;
  /** Smaller lines beneath it. */
  notes?: string[];
}
export type Cell = string | RichCell;

export type Fact = [label: string, value: Cell];

export interface GridColumn {
  title: string;
  numeric?: boolean;
}

export type Block =
  | { type: "text"; text: Cell }
  | { type: "list"; items: Cell[] }
  | { type: "facts"; facts: Fact[] }
  | { type: "table"; columns: GridColumn[]; rows: Cell[][] }
  | TimelineBlock
  | PathBlock
  | WindowBlock;

export interface TimeSpan {
  fromMs: number;
  toMs: number;
}

/** Phases on one clock, a row each, so that overlap shows. */
export interface TimelineBlock {
  type: "timeline";
  endMs: number;
  rows: TimelineRow[];
}

export interface TimelineRow {
  name: string;
  basis: Phase["basis"];
  duration: string;
  span: TimeSpan | null;
  /** The part of the span that the recovery was waiting on. */
  critical: TimeSpan | null;
  notes: string[];
}

/** Durations laid end to end on one scale, each lane against its limit. */
export interface PathBlock {
  type: "path";
  lanes: PathLane[];
}

export interface PathLane {
  label: string;
  parts: PathPart[];
  limitMs: number | null;
}

export interface PathPart {
  name: string;
  basis: Phase["basis"];
  ms: number;
}

/** A recovery window on one scale, from its oldest time to its newest. */
export interface WindowBlock {
  type: "window";
  from: string;
  to: string;
  parts: (TimeSpan & { state: WindowSpan["state"]; label: string })[];
  legend: { state: WindowSpan["state"]; label: string; duration: string }[];
}

export function rich(cell: Cell): RichCell {
  return typeof cell === "string" ? { text: cell } : cell;
}

export function code(text: string | null | undefined): RichCell | null {
  return text ? { text, code: true } : null;
}

export function paragraph(text: string, tone?: Tone): Block {
  return { type: "text", text: { text, tone } };
}

type PossibleFact = [label: string, value: Cell | null | undefined];

export function knownFacts(entries: PossibleFact[]): Fact[] {
  return entries.filter((entry): entry is Fact => Boolean(entry[1]));
}

/** Leaves out what is not known, and is no block at all if nothing is. */
export function facts(entries: PossibleFact[]): Block[] {
  const known = knownFacts(entries);
  return known.length > 0 ? [{ type: "facts", facts: known }] : [];
}

/** A title that starts with `>` marks a column of figures. */
export function columnsOf(titles: string[]): GridColumn[] {
  return titles.map((title) => ({ title: title.replace(/^>/, ""), numeric: title.startsWith(">") }));
}

/** Without rows it is no block at all. */
export function table(titles: string[], rows: Cell[][]): Block[] {
  return rows.length > 0 ? [{ type: "table", columns: columnsOf(titles), rows }] : [];
}

export function list(items: Cell[]): Block[] {
  return items.length > 0 ? [{ type: "list", items }] : [];
}

export function totalOf(parts: readonly PathPart[]): number {
  return parts.reduce((sum, { ms }) => sum + ms, 0);
}
