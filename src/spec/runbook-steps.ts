import { parseAt, UsageError } from "../core/errors.ts";
import { nearest } from "../core/nearest.ts";
import { PHASES, type PhaseName } from "../core/phases.ts";
import { parseDuration } from "../core/units.ts";
import type { MarkdownLine } from "./markdown-lines.ts";

export interface RunbookStep {
  title: string;
  /** What is beneath the title: a line for each paragraph or list item, and commands with an indent. */
  body: string[];
  phase: PhaseName | null;
  owner: string | null;
  estimateMs: number | null;
}

const STARTS_ITEM = /^\s*(?:[-*+>]\s|\d+[.)]\s|\|)/;
const LABEL = String.raw`\b(phase|owner|estimate)\s*[:=]`;
/** Labels open a line, a sentence or a bracket, or follow a separator: "in the next phase: …" is prose. */
const FIRST_LABEL = new RegExp(String.raw`(?<=^|[-–—([,;:|·.+]\s?|\s\s)${LABEL}`, "i");
const LABELLED = new RegExp(String.raw`${LABEL}\s*((?:(?!${LABEL}|\.\s|\.$)(?:\([^()]*\)|[^()\];|·]))*)`, "gi");
/** A value loses what separated it from the next label. */
const TRAILING = /(?<![-–—\s([,;|·.])[-–—\s([,;|·.]+$/;
const NUMBERED = /^ {0,2}\d+[.)]\s+/;
const BULLET = /^[-*+]\s+(?:\[[ x]\]\s+)?/i;

/** Steps are the section's subheadings or, failing those, its table rows, numbered items or bullets. */
export function readSteps(path: string, section: readonly MarkdownLine[]): RunbookStep[] {
  const lines = spellOutTable(section);
  const topLevel = lines.reduce((top, { level }) => (level > 0 ? Math.min(top, level) : top), 7);
  const starts = [
    (line: MarkdownLine): boolean => line.level === topLevel,
    (line: MarkdownLine): boolean => !line.code && NUMBERED.test(line.text),
    (line: MarkdownLine): boolean => !line.code && BULLET.test(line.text),
  ];
  const readings = starts.map((isStart) => split(lines, isStart)).filter((groups) => groups.length > 0);
  // Subheadings may only group a list of steps; then a label would appear twice under one of them.
  const groups = readings.find((groups) => !groups.some(repeatsLabel)) ?? readings[0] ?? [];
  return groups.map((group) => readStep(path, group));
}

function split(lines: readonly MarkdownLine[], isStart: (line: MarkdownLine) => boolean): MarkdownLine[][] {
  const groups: MarkdownLine[][] = [];
  for (const line of lines) {
    if (isStart(line)) groups.push([line]);
    else groups.at(-1)?.push(line);
  }
  return groups;
}

/** Turns each row of a table with a Phase, Owner or Estimate column into a numbered item with labels. */
function spellOutTable(lines: readonly MarkdownLine[]): MarkdownLine[] {
  let header: string[] | null = null;
  return lines.flatMap((line) => {
    const isRow = !line.code && line.text.startsWith("|");
    const cells = plain(line.text)
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/)
      .map((cell) => cell.trim());
    if (!isRow) header = null;
    else if (!header && cells.some((cell) => /^(phase|estimate)$/i.test(cell))) header = cells;
    else if (header && cells.some((cell) => /[^-:]/.test(cell))) {
      const isLabel = (n: number): boolean => /^(phase|owner|estimate)$/i.test(header?.[n] ?? "");
      const title = cells.filter((cell, n) => !isLabel(n) && /\p{L}/u.test(cell)).join(": ");
      const labels = cells.flatMap((cell, n) => (isLabel(n) ? `${header?.[n]}: ${cell}` : []));
      return { ...line, text: `1. ${[title, ...labels].join("; ")}` };
    }
    return header ? [] : line;
  });
}

function plain(text: string): string {
  return text.replace(/[*`]|(?<![\p{L}\d_])_+|(?<!_)_+(?![\p{L}\d_])/gu, "").trim();
}

function labelsIn({ text, code }: MarkdownLine): [label: string, value: string][] {
  const bare = plain(text);
  const from = code ? -1 : bare.search(FIRST_LABEL);
  const matches = from < 0 ? [] : [...bare.slice(from).matchAll(LABELLED)];
  return matches.map(([, label = "", value = ""]) => [label.toLowerCase(), value.replace(TRAILING, "")]);
}

function repeatsLabel(group: readonly MarkdownLine[]): boolean {
  const labels = group.flatMap(labelsIn).map(([label]) => label);
  return new Set(labels).size < labels.length;
}

function readStep(path: string, group: readonly MarkdownLine[]): RunbookStep {
  const step: RunbookStep = { title: "", body: [], phase: null, owner: null, estimateMs: null };
  const seen = new Set<string>();
  let proseEndsAt: number | undefined;
  for (const line of group) {
    const labels = labelsIn(line);
    parseAt(`${path}:${line.number}`, () => {
      for (const [label, value] of labels) {
        if (seen.has(label)) throw new UsageError(`this step already has its ${label}`);
        seen.add(label);
        if (/^(|tbd|todo|n\/a|\?+)$/i.test(value)) continue;
        if (label === "phase") step.phase = readPhase(value);
        else if (label === "owner") step.owner = value;
        else step.estimateMs = readEstimate(value);
      }
    });
    const text = labels.length > 0 ? withoutLabels(line.text) : line.text;
    if (line === group[0]) step.title = plain(text.replace(NUMBERED, "").replace(BULLET, ""));
    else if (text !== "" && line.code) step.body.push(`  ${text}`);
    else if (text !== "") {
      // The author's line breaks suit their editor, and not the terminal of the day.
      const goesOn = proseEndsAt === line.number - 1 && !STARTS_ITEM.test(text);
      step.body.push(goesOn ? `${step.body.pop()} ${text.trim()}` : text.trim());
      proseEndsAt = line.number;
    }
  }
  return step;
}

function withoutLabels(text: string): string {
  return plain(text)
    .replace(LABELLED, "")
    .replace(/[([][^\p{L}\d()[\]]*[)\]]/gu, "")
    .replace(TRAILING, "");
}

function readPhase(written: string): PhaseName {
  const phase = PHASES.find((name) => name === written.toLowerCase().replace(/[\s-]/g, ""));
  if (phase) return phase;
  throw new UsageError(
    `"${written}" is not a phase, the nearest is "${nearest(written, PHASES)}"; use one of ${PHASES.join(", ")}`,
  );
}

/** Of a range such as `5-10 min`, the longer end: an objective has to hold on a slow day. */
function readEstimate(written: string): number {
  const upper = written.replace(/^(~|≈|<|about|up to)\s*/i, "").replace(/^[\d.]+\s*[a-z]*\s*(-|–|to)\s*(?=\d)/i, "");
  return parseDuration(upper.replace(/\([^()]*\)$/, ""));
}
