import { count, formatBytes, formatDuration } from "../../core/units.ts";
import { assumes } from "../../result/assumptions.ts";
import type { Report } from "../../result/report.ts";
import { foldedLimits, isStanding } from "../assumptions/sections.ts";
import { pathChart } from "../critical-path.ts";
import { KINDS } from "../describe.ts";
import { type Cell, code, type Document, facts, list, type Section, table } from "../document.ts";
import { rpoFigure, rtoFigure } from "../sections/figures.ts";
import { checkStatus } from "../sections/findings.ts";
import { rangeOf } from "../sections/projection.ts";
import { statusOf } from "../sections/verdict.ts";
import { formatInstant, joined } from "../words.ts";
import type { JudgedAssumption } from "./assumptions.ts";
import type { PhaseComparison, PhaseFigure, RunComparison } from "./comparison.ts";
import { headlineOf } from "./headline.ts";
import { shortening } from "./mismatches.ts";
import { isOtherDatabase, isTabletopAgainstReal } from "./sides.ts";

type SideLabels = [a: string, b: string];

const ASSUMPTION_TONES = {
  refuted: "bad",
  confirmed: "good",
  lifted: "good",
  measured: "muted",
  untested: "muted",
} as const;

export function describeComparison(comparison: RunComparison, a: Report, b: Report): Document {
  const onPaper = isTabletopAgainstReal(a, b);
  const { mismatches, objective, projected } = comparison;
  const names: SideLabels = onPaper ? ["Believed", "Real"] : ["First", "Second"];
  const sides = [
    [names[0], a],
    [names[1], asShown(a, b, comparison)],
  ] as const;
  // A tabletop's `phase-*` are beliefs to be judged, where a run's are standing limits.
  const isLimit = (each: JudgedAssumption): boolean =>
    each.status === "untested" && isStanding(each, b.kind) && !(a.kind === "tabletop" && assumes(a, each.id));
  const assumptions = comparison.assumptions
    .filter((each) => !isLimit(each))
    .map(({ status, text, evidence }): Cell[] => [
      { text: status, tone: ASSUMPTION_TONES[status] },
      { text, notes: evidence ? [evidence] : [] },
    ]);
  return {
    kind: onPaper ? "Tabletop against real" : "Comparison",
    title: a.drill === b.drill ? a.drill : `${a.drill} against ${b.drill}`,
    subtitle: `${formatInstant(a.startedAt)} against ${formatInstant(b.startedAt)}`,
    status: headlineOf(comparison, a, b),
    figures: [
      ...sides.map(([name, report]) => ({ ...rtoFigure(report), label: `${name} RTO` })),
      ...sides.map(([name, report]) => ({ ...rpoFigure(report), label: `${name} RPO` })),
    ],
    sections: [
      { title: "Other differences", blocks: list(mismatches.slice(1).map(({ text }) => text)) },
      {
        title: "Projected recovery time",
        blocks: facts([["Worst point", projected && rangeOf(projected, (objective ?? a.rto.objective)?.limitMs)]]),
      },
      { title: "Critical path", blocks: pathChart(sides), inTerminal: [] },
      {
        title: "Phases",
        blocks: table(
          ["Phase", `>${names[0]}`, `>${onPaper ? "Measured" : names[1]}`, ">Ratio", "Note"],
          comparison.phases.map((phase) => phaseRow(phase, comparison)),
        ),
      },
      changedChecks(a, b, names),
      { title: "Assumptions", blocks: table(["Outcome", "Assumption"], assumptions) },
      foldedLimits(comparison.assumptions.filter(isLimit)),
      {
        title: "The two reports",
        blocks: table(
          ["", ...names],
          ABOUT.map(([label, read]) => [label, read(a) || "", read(b) || ""]).filter(([, x, y]) => x || y),
        ),
        inTerminal: [],
      },
    ],
  };
}

/** The second report, claiming no objective that it met only as an easier recovery than the first. */
function asShown(a: Report, b: Report, { objective }: RunComparison): Report {
  const { rpo } = b;
  const shown = { ...b, rto: { ...b.rto, objective } };
  if (rpo.objective?.status !== "met" || !isOtherDatabase(a, b)) return shown;
  return { ...shown, rpo: { ...rpo, objective: { ...rpo.objective, status: "untested" } } };
}

const ABOUT: [string, (report: Report) => Cell | null | undefined | 0][] = [
  ["Run", ({ runId }) => code(runId)],
  ["Kind", ({ kind }) => KINDS[kind]],
  ["Verdict", (report) => ({ text: statusOf(report).label, tone: statusOf(report).tone })],
  ["Target", ({ target }) => target.requested],
  ["Backup", ({ recovery }) => recovery?.backup],
  ["Base read", ({ recovery }) => recovery?.baseBytes && formatBytes(recovery.baseBytes)],
  ["WAL replayed", ({ recovery }) => recovery?.walBytes && formatBytes(recovery.walBytes)],
  [
    "Procedure",
    ({ recovery }) => joined([recovery?.procedure, recovery?.pageCache && `${recovery.pageCache} page cache`]),
  ],
  ["Machine", ({ runner }) => `${runner.host}, ${count(runner.cores, "core")}`],
];

function phaseRow({ name, a, b, ratio }: PhaseComparison, { overrun, mismatches, ...sides }: RunComparison): Cell[] {
  const cell = ({ basis, ms, complete }: PhaseFigure, kind: Report["kind"]): Cell => {
    if (ms === null) return { text: "untested", tone: "muted" };
    if (basis === "declared" && kind !== "tabletop") return { text: `declared ${formatDuration(ms)}`, tone: "muted" };
    return joined([!complete && "stopped at", formatDuration(ms)], " ");
  };
  const blame = overrun?.phase === name && (overrun.blewBudget ? "blew the budget" : "overran most");
  const isUnlike = a.ms !== null && b.basis === "measured" && shortening(mismatches, name) !== undefined;
  const tone = blame ? (overrun.blewBudget ? "bad" : "warn") : undefined;
  return [
    name,
    cell(a, sides.a.kind),
    cell(b, sides.b.kind),
    { text: formatRatio(ratio), tone },
    { text: blame || (isUnlike ? "not comparable" : ""), tone },
  ];
}

function formatRatio(ratio: number | null): string {
  if (ratio === null) return "";
  return ratio < 0.01 ? "<0.01×" : `${ratio.toFixed(ratio < 10 ? 2 : 0)}×`;
}

function changedChecks(a: Report, b: Report, names: SideLabels): Section {
  const [before, after] = [a, b].map(({ checks }) => new Map(checks.map((check) => [check.name, checkStatus(check)])));
  const all = a.kind === "tabletop" ? [] : [...new Set([...a.checks, ...b.checks].map(({ name }) => name))];
  const rows = all
    .filter((name) => before?.get(name)?.text !== after?.get(name)?.text)
    .map((name) => [name, before?.get(name) ?? "not run", after?.get(name) ?? "not run"]);
  return { title: "Checks that changed", blocks: table(["Check", ...names], rows) };
}
