import { HUMAN_PHASES } from "../../core/phases.ts";
import { count } from "../../core/units.ts";
import type { Assumption, Report } from "../../result/report.ts";
import { type Block, type Cell, list, paragraph, type Section } from "../document.ts";
import { adviceOn, gravestFirst } from "./advice.ts";

/** Limits that nothing the reader does would lift. Any other id is shown, so a new finding is never hidden. */
const STANDING = new Set([
  ...HUMAN_PHASES.map((name) => `phase-${name}`),
  ...["hardware", "provision", "local-storage", "credentials", "binaries", "application", "stepped"],
  ...["procedure", "settings", "archive-tail", "other-backups", "integrity-standard"],
  ...["likeness-unknown", "rpo-bounded"],
  ...["archive-get", "source-commands", "no-file-checksums", "dump-contents", "row-security-declared"],
  ...["checks", "rto", "older", "rot", "unwatched", "dumps"].map((name) => `window-${name}`),
  // The failure's hint repeats it.
  "mirror-offers",
  ...["partial-restore", "whole-restore", "bisect-samples", "salvage-scope"],
  ...["unchecked-indexes", "uncompared-indexes", "unchecked-tables", "unchecked-constraints", "no-heap-check"],
  ...["configuration-elsewhere", "other-repositories", "other-databases", "tool-not-run", "dump-time"],
  // The figures, or the table of checks, show these too.
  ...["page-cache", "archive-lagging", "drift-skipped"],
]);

/** A well-kept cluster has these every night. Only in a real recovery is there something to do about them. */
const STANDING_IN_DRILLS = new Set([
  ...["certificates", "tablespaces", "partial-segment", "backup-cold"],
  ...["media-deleted", "empty-checks", "owners-elevated", "locale-substituted"],
]);

/** What the reader can act on, and what goes away once they have. */
export function findingsSection({ assumptions, kind }: Report): Section {
  const findings = gravestFirst(assumptions.filter((each) => !isStanding(each, kind)));
  return { title: "Needs your attention", blocks: list(findings.map(withAdvice)) };
}

export function limitsSection({ assumptions, kind }: Report): Section {
  return foldedLimits(assumptions.filter((each) => isStanding(each, kind)));
}

export function foldedLimits(limits: readonly Assumption[]): Section {
  const mention: Block = paragraph(
    `The report lists ${count(limits.length, "thing")} that a run like this does not prove.`,
    "muted",
  );
  return {
    title: "Standing limits",
    blocks: list(limits.map(withAdvice)),
    isFolded: true,
    inTerminal: limits.length > 0 ? [mention] : [],
  };
}

/** They are the point of a tabletop, so none is folded away. */
export function beliefsSection({ assumptions }: Report): Section {
  return { title: "Untested assumptions", blocks: list(assumptions.map(withAdvice)) };
}

function withAdvice(assumption: Assumption): Cell {
  const advice = assumption.settled ?? adviceOn(assumption);
  return { text: assumption.text, notes: advice ? [advice] : [] };
}

export function isStanding({ id, settled }: Assumption, kind: Report["kind"]): boolean {
  return settled !== undefined || STANDING.has(id) || (kind === "drill" && STANDING_IN_DRILLS.has(id));
}
