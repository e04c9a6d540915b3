import { count, formatBytes, formatDuration } from "../../core/units.ts";
import { assumes } from "../../result/assumptions.ts";
import type { Objective, Report } from "../../result/report.ts";
import type { Cell, Figure } from "../document.ts";
import { windowFigure } from "../window/section.ts";
import { formatInstant, listOf } from "../words.ts";
import { budgetAtStakeFigure } from "./error-budget.ts";
import { untestedStepsNote } from "./game-day.ts";

const ON_PAPER = "on paper";

export function figuresOf(report: Report): Figure[] {
  const budget = report.errorBudget ? [budgetAtStakeFigure(report.errorBudget)] : [];
  if (report.discarded) return [discardedFigure(report.discarded, report.rpo), rtoFigure(report), ...budget];
  return [rtoFigure(report), rpoFigure(report), ...(report.window ? [windowFigure(report.window)] : []), ...budget];
}

/** The archive's lag is the lesser part of what a restore to an earlier point loses. */
function discardedFigure({ commits, ms, isLowerBound }: NonNullable<Report["discarded"]>, rpo: Report["rpo"]): Figure {
  const notes: Cell[] = [];
  if (ms) notes.push({ text: `made in the ${formatDuration(ms)} after the target`, tone: "warn" });
  if (rpo.ms !== null) notes.push(`and any from the last ${formatDuration(rpo.ms)}, which never reached the archive`);
  const value =
    isLowerBound && commits === 0 ? "unknown" : `${isLowerBound ? "at least " : ""}${count(commits, "commit")}`;
  return { label: "Discarded", value, notes };
}

export function rtoFigure(report: Report): Figure {
  const { rto } = report;
  const label = "Recovery time (RTO)";
  const { totalMs, writableMs, excludes } = rto;
  const notes = objectiveNotes(rto.objective, totalMs, reservationAbout(report));
  if (totalMs === null) return { label, value: "untested", notes };
  if (excludes.length > 0) notes.push(`excludes ${listOf(excludes)} (untested)`);
  notes.push(...untestedStepsNote(report));
  if (assumes(report, "page-cache")) notes.push("backup read from the page cache");
  if (writableMs !== null) notes.push(`copy writable after ${formatDuration(writableMs)}`);
  return { label, value: formatDuration(totalMs), basis: basisOf(report, totalMs), notes };
}

/** Why an RTO within its objective is still nothing to show in green. */
function reservationAbout(report: Report): string | null {
  if (report.kind === "tabletop") return ON_PAPER;
  if (report.failure) return "but the run did not pass";
  if (assumes(report, "scratch-in-memory")) return "but in memory";
  if (report.kind === "restore" && report.rto.excludes.length > 0) return "but for the restore alone";
  return report.projection?.atSize || assumes(report, "size-unprojected") ? "but at less than the full size" : null;
}

function basisOf({ rto, phases }: Report, totalMs: number): string {
  if (rto.measuredMs === null) return "declared";
  const declared = phases.filter(({ basis }) => basis === "declared");
  const declaredMs = declared.reduce((sum, phase) => sum + (phase.durationMs ?? 0), rto.serverWaitMs ?? 0);
  if (declaredMs === 0) return "measured";
  return `${formatDuration(totalMs - declaredMs)} measured, ${formatDuration(declaredMs)} declared`;
}

export function rpoFigure({ rpo, kind, production }: Report): Figure {
  const label = "Data loss (RPO)";
  const notes = objectiveNotes(rpo.objective, rpo.ms, kind === "tabletop" ? ON_PAPER : null);
  if (typeof production?.transactionsBehind === "number")
    notes.push(lagNote(production.transactionsBehind, production.walBytesBehind));
  if (rpo.ms === null) return { label, value: "untested", notes };
  if (rpo.newestRecordAt) notes.push(`newest archived record ${formatInstant(rpo.newestRecordAt)}`);
  return { label, value: formatDuration(rpo.ms), basis: rpo.basis, notes };
}

function lagNote(transactions: number, walBytes: number | null): string {
  if (transactions === 0) return "production has committed nothing that the archive lacks";
  return `the archive lacks ${count(transactions, "transaction")} of production's${walBytes ? `, in ${formatBytes(walBytes)} of WAL` : ""}`;
}

function objectiveNotes(objective: Objective, actualMs: number | null, reservation: string | null): Cell[] {
  if (!objective) return ["no objective set"];
  const limit = `objective ${formatDuration(objective.limitMs)}`;
  if (objective.status === "met" && reservation)
    return [`within the ${formatDuration(objective.limitMs)} objective, ${reservation}`];
  if (objective.status === "met") return [{ text: `${limit} met`, tone: "good" }];
  if (objective.status === "untested" || actualMs === null) return [{ text: `${limit} untested`, tone: "warn" }];
  return [{ text: `${limit} missed by ${formatDuration(actualMs - objective.limitMs)}`, tone: "bad" }];
}
