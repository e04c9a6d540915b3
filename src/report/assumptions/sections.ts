import { HUMAN_PHASES } from "../../core/phases.ts";
import { count } from "../../core/units.ts";
import type { Assumption, Report } from "../../result/report.ts";
import { type Block, type Cell, list, paragraph, type Section } from "../document.ts";
import { adviceOn, gravestFirst } from "./advice.ts";

/** Limits of the method, which say nothing about this cluster. Any other id is shown, so a new finding is never hidden. */
const STANDING = new Set([
  ...HUMAN_PHASES.map((name) => `phase-${name}`),
  ...["hardware", "provision", "local-storage", "credentials", "binaries", "application", "stepped"],
  ...["procedure", "settings", "archive-tail", "other-backups", "integrity-standard"],
  ...["likeness-unknown", "rpo-bounded"],
  ...["archive-get", "source-commands", "no-file-checksums", "dump-contents"],
  ...["checks", "rto", "older", "rot", "unwatched", "dumps"].map((name) => `window-${name}`),
  // The failure's hint repeats it.
  "mirror-offers",
  ...["partial-restore", "whole-restore", "bisect-samples", "salvage-scope"],
]);

/** What is particular to this cluster, this repository or this run. */
export function findingsSection({ assumptions }: Report): Section {
  const findings = gravestFirst(assumptions.filter((each) => !isStanding(each)));
  return { title: "Needs your attention", blocks: list(findings.map(withAdvice)) };
}

export function limitsSection({ assumptions }: Report): Section {
  return foldedLimits(assumptions.filter(isStanding));
}

export function foldedLimits(limits: readonly Assumption[]): Section {
  const mention: Block = paragraph(
    `The report lists ${count(limits.length, "thing")} that a run like this does not prove.`,
    "muted",
  );
  return {
    title: "Standing limits",
    blocks: list(limits.map(({ text }) => text)),
    isFolded: true,
    inTerminal: limits.length > 0 ? [mention] : [],
  };
}

/** They are the point of a tabletop, so none is folded away. */
export function beliefsSection({ assumptions }: Report): Section {
  return { title: "Untested assumptions", blocks: list(assumptions.map(withAdvice)) };
}

function withAdvice(assumption: Assumption): Cell {
  const advice = adviceOn(assumption);
  return { text: assumption.text, notes: advice ? [advice] : [] };
}

export function isStanding({ id }: Assumption): boolean {
  return STANDING.has(id);
}
