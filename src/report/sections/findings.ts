import { count, formatBytes, formatDuration, nameSome } from "../../core/units.ts";
import { type CheckResult, NOT_REACHED } from "../../result/check.ts";
import type { Outbound, Report } from "../../result/report.ts";
import { type Cell, paragraph, type RichCell, type Section, type Tone, table } from "../document.ts";
import { formatNumber, formatOptionalDuration, joined } from "../words.ts";
import { coldAndWarm } from "./services.ts";

const CHECK_TONES: Record<CheckResult["status"], Tone> = {
  passed: "good",
  failed: "bad",
  empty: "bad",
  error: "bad",
  skipped: "muted",
};

export function checksSection({ checks }: Report): Section {
  const figure = (n: number | null): string => (n === null ? "" : formatNumber(n));
  // A row for each would push the failure that ended the run off the screen.
  const notReached = checks.filter(({ message }) => message === NOT_REACHED);
  const isBad = ({ status }: CheckResult): number => Number(CHECK_TONES[status] === "bad");
  const shown = checks.filter((check) => !notReached.includes(check)).sort((a, b) => isBad(b) - isBad(a));
  const databases = [...new Set(shown.flatMap(({ database }) => database ?? []))];
  const rows = shown.map((check): Cell[] => [
    checkStatus(check),
    { text: check.name, notes: notesOn(check) },
    joined([check.type, databases.length > 1 && check.database], " in "),
    figure(check.examined),
    figure(check.violations),
    formatOptionalDuration(check.durationMs),
  ]);
  if (checks.length === 0) return { title: "Checks", blocks: [paragraph("No check ran.")], inTerminal: [] };
  const blocks = table(["Result", "Check", "Type", ">Examined", ">Violations", ">Time"], rows);
  if (databases.length === 1)
    blocks.push(paragraph(`The checks' tables are in the database ${databases[0]}.`, "muted"));
  if (notReached.length > 0) {
    const names = notReached.map(({ name }) => `"${name}"`);
    blocks.push(paragraph(`The run ended before ${count(names.length, "check")}: ${nameSome(names, 5)}.`));
  }
  return { title: "Checks", blocks };
}

export function checkStatus({ status, severity }: CheckResult): RichCell {
  const tone = CHECK_TONES[status];
  return tone === "bad" && severity === "warning"
    ? { text: `${status} (warning)`, tone: "warn" }
    : { text: status, tone };
}

function notesOn({ type, message, value, samples, violations, counts }: CheckResult): string[] {
  if (type === "http") {
    const size = counts.bytes !== undefined && `status ${value}, ${formatBytes(counts.bytes)}`;
    return [message ?? "", joined([size, coldAndWarm(counts.coldMs, counts.warmMs)])].filter(Boolean);
  }
  const more = (violations ?? 0) - samples.length;
  const figures = Object.entries(counts).flatMap(([name, n]) =>
    n === 0 ? [] : `${name.replace(/(?<=[a-z])[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`)} ${formatNumber(n)}`,
  );
  return [
    message ?? "",
    // Other kinds of check give their value in their message.
    value !== null && (!message || type === "sql") ? `value ${value}` : "",
    samples.length > 0 ? `offenders: ${joined([...samples, more > 0 && `and ${formatNumber(more)} more`], "; ")}` : "",
    joined(figures),
  ].filter(Boolean);
}

export function outboundSection({ outbound, failure }: Report): Section {
  const rows = outbound.map((item): Cell[] => [
    item.kind,
    { text: item.name, notes: item.database ? [`in ${item.database}`] : [] },
    { text: item.stopped, notes: [...backlogOf(item), ...drainNotes(item, outbound), ...sinkNotes(item)] },
  ]);
  const title = "Outbound inventory";
  if (rows.length === 0 && !failure) {
    return { title, blocks: [paragraph("Nothing was found in the copy that would reach outside it.")], inTerminal: [] };
  }
  return { title, blocks: table(["Kind", "Name", "How it was stopped"], rows) };
}

/** No message says which queue it came from, so each is held against all the mail. */
function drainNotes({ drain, pending }: Outbound, all: readonly Outbound[]): string[] {
  if (!drain) return [];
  const { drained, left, perSecond, isLowerBound, watchedMs } = drain;
  const caught = all.reduce((sum, each) => sum + (each.caught ?? 0), 0);
  const rate = perSecond !== null && `at a measured ${perSecond}/s${isLowerBound ? " or more" : ""}`;
  return [
    joined([
      `${formatNumber(drained)} drained in a watch of ${formatDuration(watchedMs)}`,
      rate,
      `${formatNumber(left)} left`,
    ]),
    `${count(caught, "message")} caught by the mail sink, against ${formatNumber(pending ?? 0)} pending`,
  ];
}

function sinkNotes({ caught, refused, hosts = [] }: Outbound): string[] {
  if (caught !== undefined) return [`${count(caught, "message")} caught`];
  return refused === undefined ? [] : [joined([count(refused, "request"), joined(hosts)], " to ")];
}

function backlogOf({ pending, oldestMs, drainMs }: Outbound): string[] {
  if (pending === undefined) return [];
  if (pending === null) return ["its backlog could not be counted"];
  const oldest = typeof oldestMs === "number" && `the oldest ${formatDuration(oldestMs)} old`;
  const drain = typeof drainMs === "number" && `${formatDuration(drainMs)} to send at the declared rate`;
  return [joined([`${count(pending, "message")} would be sent again`, oldest, drain])];
}
