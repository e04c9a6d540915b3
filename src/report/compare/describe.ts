import { count, formatBytes, formatDuration } from "../../core/units.ts";
import type { Report } from "../../result/report.ts";
import { pathChart } from "../critical-path.ts";
import { KINDS } from "../describe.ts";
import { type Cell, code, type Document, type Section, table } from "../document.ts";
import { rpoFigure, rtoFigure } from "../sections/figures.ts";
import { checkStatus } from "../sections/findings.ts";
import { statusOf } from "../sections/verdict.ts";
import { formatInstant, joined } from "../words.ts";
import type { PhaseComparison, PhaseFigure, RunComparison } from "./comparison.ts";

type SideLabels = [a: string, b: string];

const ASSUMPTION_TONES = { refuted: "bad", confirmed: "good", lifted: "good", untested: "muted" } as const;

export function describeComparison(comparison: RunComparison, a: Report, b: Report): Document {
  const onPaper = a.kind === "tabletop" && b.kind !== "tabletop";
  const names: SideLabels = onPaper ? ["Believed", "Real"] : ["First", "Second"];
  const sides = [
    [names[0], a],
    [names[1], b],
  ] as const;
  const assumptions = comparison.assumptions.map(({ status, text, evidence }): Cell[] => [
    { text: status, tone: ASSUMPTION_TONES[status] },
    { text, notes: evidence ? [evidence] : [] },
  ]);
  return {
    kind: onPaper ? "Tabletop against real" : "Comparison",
    title: a.drill === b.drill ? a.drill : `${a.drill} against ${b.drill}`,
    subtitle: `${formatInstant(a.startedAt)} against ${formatInstant(b.startedAt)}`,
    status: statusOfComparison(comparison, b, names),
    figures: [
      ...sides.map(([name, report]) => ({ ...rtoFigure(report), label: `${name} RTO` })),
      ...sides.map(([name, report]) => ({ ...rpoFigure(report), label: `${name} RPO` })),
    ],
    sections: [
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

function statusOfComparison(
  { overrun, assumptions, phases }: RunComparison,
  b: Report,
  names: SideLabels,
): Document["status"] {
  const tally = (status: string): number => assumptions.filter((assumption) => assumption.status === status).length;
  const outcomes = joined(
    Object.keys(ASSUMPTION_TONES).map((status) => tally(status) > 0 && `${tally(status)} ${status}`),
  );
  const rest = outcomes && `Assumptions: ${outcomes}.`;
  if (b.failure) {
    const { label, tone } = statusOf(b);
    return {
      label,
      tone,
      summary: joined([`The ${names[1].toLowerCase()} run did not pass.`, b.failure.message, rest], " "),
    };
  }
  const phase = phases.find(({ name }) => name === overrun?.phase);
  if (!overrun || !phase) {
    const label = phases.some(({ ratio }) => ratio !== null) ? "No phase overran" : "No phase to compare";
    return { label, tone: tally("refuted") > 0 ? "warn" : "muted", summary: rest };
  }
  const against =
    phase.a.ms === null
      ? `which the ${names[0] === "Believed" ? "tabletop" : "first report"} did not count`
      : `against ${formatDuration(phase.a.ms)}`;
  const took = `It ${phase.b.basis === "measured" ? "took" : "is declared at"} ${formatDuration(phase.b.ms ?? 0)}, ${against}.`;
  return {
    label: `The ${phase.name} phase ${overrun.blewBudget ? "blew the budget" : "overran most"}`,
    tone: overrun.blewBudget ? "bad" : "warn",
    summary: joined([took, rest], " "),
  };
}

function phaseRow({ name, a, b, ratio }: PhaseComparison, { overrun, ...sides }: RunComparison): Cell[] {
  const cell = ({ basis, ms, complete }: PhaseFigure, kind: Report["kind"]): Cell => {
    if (ms === null) return { text: "untested", tone: "muted" };
    if (basis === "declared" && kind !== "tabletop") return { text: `declared ${formatDuration(ms)}`, tone: "muted" };
    return joined([!complete && "stopped at", formatDuration(ms)], " ");
  };
  const blame = overrun?.phase === name && (overrun.blewBudget ? "blew the budget" : "overran most");
  const tone = blame ? (overrun.blewBudget ? "bad" : "warn") : undefined;
  return [
    name,
    cell(a, sides.a.kind),
    cell(b, sides.b.kind),
    { text: formatRatio(ratio), tone },
    { text: blame || "", tone },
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
