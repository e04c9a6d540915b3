import { PHASES, type PhaseName } from "../core/phases.ts";
import { linesUnder, scanMarkdown } from "./markdown-lines.ts";
import { readText } from "./read-text.ts";
import { type RunbookStep, readSteps } from "./runbook-steps.ts";

/** The sections that a runbook needs, and the headings that people give them. */
const SECTIONS = {
  Symptoms: /^(symptoms?|signs|signals)\b/,
  "When it applies": /^(when (it|this|to use|does)|applies|applicability|scope)\b/,
  "Safe checks": /^((safe|safety|first|initial|read.only) checks?|checks$|diagnos|triage)/,
  Steps: /^((recovery |mitigation )?(steps|procedure)|mitigation|remediation|resolution)\b/,
  "Success criteria": /^(success|done when|exit criteria|definition of done)\b/,
  Escalation: /^(escalat|when to escalate)/,
};

export interface Runbook {
  path: string;
  /** Sections that are absent or empty. */
  missing: string[];
  steps: RunbookStep[];
}

/** A missing section is only noted; a step's bad phase or estimate is a UsageError with file and line. */
export async function loadRunbook(path: string): Promise<Runbook> {
  return parseRunbook(path, await readText(path));
}

export function parseRunbook(path: string, text: string): Runbook {
  const lines = scanMarkdown(text);
  const headings = lines.filter(({ level }) => level > 0);
  const bodyOf = (pattern: RegExp): typeof lines => {
    const named = headings.filter(({ text }) =>
      pattern.test(text.toLowerCase().replace(/^\P{L}+|(?<=\p{L})\P{L}+$/gu, "")),
    );
    // The title or a step may happen to start with a section's word; the section is the one among its peers.
    const heading = named.toSorted((a, b) => Math.abs(a.level - 2) - Math.abs(b.level - 2))[0];
    return heading ? linesUnder(lines, heading) : [];
  };
  const steps = readSteps(path, bodyOf(SECTIONS.Steps));
  const missing = Object.entries(SECTIONS).filter(([, pattern]) => bodyOf(pattern).every(({ text }) => text === ""));
  return { path, missing: missing.map(([name]) => name), steps };
}

/** Steps are taken one after another, so a phase takes the sum of its estimates. */
export function estimatesOf({ steps }: Runbook): Partial<Record<PhaseName, number>> {
  return Object.fromEntries(
    PHASES.flatMap((name) => {
      const estimates = steps.flatMap(({ phase, estimateMs }) => (phase === name ? (estimateMs ?? []) : []));
      return estimates.length > 0 ? [[name, estimates.reduce((sum, ms) => sum + ms)]] : [];
    }),
  );
}
