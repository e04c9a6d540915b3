import { count, formatDuration } from "../../core/units.ts";
import type { Verdict } from "../../result/report.ts";
import { type Block, facts, paragraph, type RichCell, table } from "../document.ts";
import { VERDICTS } from "../sections/verdict.ts";
import { formatInstant, formatNumber, formatOptionalDuration, joined, listOf } from "../words.ts";
import { type Forecast, MIN_DAYS } from "./forecast.ts";
import type { PastRun } from "./runs.ts";
import type { Standing } from "./standing.ts";
import type { DrillHistory, Trend } from "./trend.ts";
import { describeCoverage } from "./windows.ts";

const SPARKS = "▁▂▃▄▅▆▇█";
const SPARK_RUNS = 20;

export function concernsOf({ trends, forecast }: DrillHistory): string[] {
  const slower = trends.filter(({ regressed }) => regressed).map(({ name }) => name);
  return [
    ...(slower.length > 0 ? [`regression in ${listOf(slower)}`] : []),
    ...(forecast.status === "breaks" ? [`forecast to miss its objective around ${forecast.date}`] : []),
  ];
}

export function factBlocks(
  { runs, last, verdicts, lastPassedAt, forecast }: DrillHistory,
  { backups, covers }: Standing,
): Block[] {
  const tally = Object.entries(verdicts).map(
    ([verdict, n]) => `${formatNumber(n)} ${VERDICTS[verdict as Verdict].label.toLowerCase()}`,
  );
  const judged = runs.flatMap(({ window }) => window?.objective.status ?? []);
  const met = judged.filter((status) => status === "met");
  const objective = last.rtoLimitMs !== null && `against an objective of ${formatDuration(last.rtoLimitMs)}`;
  return facts([
    ["Runs", `${formatNumber(runs.length)} since ${runs[0]?.startedAt.slice(0, 10)}: ${joined(tally)}`],
    ["Last run", { ...verdictCell(last), notes: [formatInstant(last.startedAt)] }],
    ["Last pass", lastPassedAt ? formatInstant(lastPassedAt) : { text: "never", tone: "bad" }],
    ["It covered", covers && describeCoverage(covers)],
    [
      "Recovery window",
      judged.length > 0 ? `met in ${formatNumber(met.length)} of ${count(judged.length, "run")}` : null,
    ],
    ["Backups that passed", backups.join(", ")],
    ["RTO", last.totalMs === null ? null : joined([formatDuration(last.totalMs), objective])],
    ["RPO", formatOptionalDuration(last.rpoMs)],
    ["Forecast", { text: describeForecast(forecast), tone: forecast.status === "breaks" ? "warn" : undefined }],
  ]);
}

export function trendBlocks({ trends }: DrillHistory): Block[] {
  const rows = trends.map((trend) => [
    trend.name,
    formatDuration(trend.latestMs),
    formatOptionalDuration(trend.usualMs),
    sparkline(trend),
    changeCell(trend),
  ]);
  return table(["Measured", ">Last pass", ">Usual", "Recent runs", "Change"], rows);
}

/** Each report that did not pass, of any target and any command, newest first, and where to read why. */
export function troubleBlocks(reports: readonly PastRun[], most = Number.POSITIVE_INFINITY): Block[] {
  const troubled = reports
    .filter(({ verdict }) => verdict !== "passed")
    .sort((a, b) => Date.parse(b.startedAt) - Date.parse(a.startedAt));
  const rows = troubled
    .slice(0, most)
    .map((run) => [formatInstant(run.startedAt), whatRan(run), verdictCell(run), run.folder]);
  const rest = troubled.length - rows.length;
  return [
    ...table(["Did not pass", "Run", "Verdict", "Report"], rows),
    ...(rest > 0 ? [paragraph(`The dashboard lists ${formatNumber(rest)} more.`, "muted")] : []),
  ];
}

function whatRan({ kind, asWritten, target, location, mirrors }: PastRun): RichCell {
  const text = joined([target, kind !== "drill" && kind, !asWritten && "ad hoc"]);
  return { text, notes: location && mirrors.length > 0 ? [`mirror ${location}`] : [] };
}

export function changeCell({ change, regressed }: Trend): RichCell {
  const percent = change === null ? null : Math.round(change * 100);
  const shown = percent !== null && `${percent > 0 ? "+" : ""}${formatNumber(percent || 0)}%`;
  return { text: joined([shown, regressed && "regression"], " "), tone: regressed ? "bad" : "muted" };
}

function verdictCell({ verdict, failure }: PastRun): RichCell {
  const { label, tone } = VERDICTS[verdict];
  return { text: joined([label, verdict !== "cancelled" && failure], ": "), tone };
}

/** Drawn from zero, so that noise looks flat. */
function sparkline({ points }: Trend): string {
  const values = points.slice(-SPARK_RUNS).map(({ y }) => y);
  const top = Math.max(...values) || 1;
  return values.map((value) => SPARKS[Math.round((value / top) * (SPARKS.length - 1))]).join("");
}

function describeForecast(forecast: Forecast): string {
  switch (forecast.status) {
    case "no-objective":
      return "None: the drill sets no RTO objective.";
    case "already-over":
      return "None: the last complete recovery was already over the objective.";
    case "too-few-runs":
      return `None yet: it takes complete recoveries on ${MIN_DAYS} different days, and this drill has ${forecast.days}.`;
    case "no-growth":
      return `The recovery time shows no steady growth over ${count(forecast.days, "day")} of runs.`;
    default: {
      const { status, growthMsPerDay, date, earliest, latest, days } = forecast;
      const range = earliest === latest ? "" : ` (from ${earliest} to ${latest ?? "much later"})`;
      const outcome = status === "breaks" ? `will be missed around ${date}${range}` : `holds until at least ${date}`;
      return (
        `If recovery keeps growing by ${formatDuration(growthMsPerDay)} a day, the objective ${outcome}. ` +
        `This is a forecast from ${count(days, "day")} of runs, not a measurement.`
      );
    }
  }
}
