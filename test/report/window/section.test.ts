import { expect, test } from "vitest";
import { aboutAcceptedLosses, withLimitsOfWindow } from "../../../src/drill/assumptions/window.ts";
import { judgeAssumptions } from "../../../src/report/compare/assumptions.ts";
import { describeReport } from "../../../src/report/describe.ts";
import { toHtml } from "../../../src/report/html.tsx";
import { renderJunit } from "../../../src/report/junit.ts";
import { toMarkdown } from "../../../src/report/markdown.ts";
import { renderMetrics } from "../../../src/report/metrics.ts";
import { statusOf } from "../../../src/report/sections/verdict.ts";
import { toTerminal } from "../../../src/report/terminal.ts";
import { NO_ARCHIVE, NOT_YET, TOO_FAR } from "../../../src/result/window.ts";
import { ColdObject } from "../../../src/storage/storage.ts";
import { assuming, sampleReport } from "../sample.ts";
import { reportWith, sampleWindow, WAL_LOSS, windowWithLoss } from "./sample.ts";

const inTerminal = (report) => toTerminal(describeReport(report), { color: false, width: Infinity });
const inEveryForm = (report) => [
  inTerminal(report),
  toMarkdown(describeReport(report)),
  toHtml(describeReport(report)),
];
const missing = (fields, rest = {}, state = "unproved") =>
  sampleWindow(
    [
      [24, state, fields],
      [48, "proved"],
    ],
    { status: "missed", ...rest },
  );
const UPGRADE = { ...WAL_LOSS, name: "before:monday", code: null, message: "Production took commits before monday." };

test("a proved window has a figure, its proofs' dates, and what it cost outside the RTO", () => {
  const window = sampleWindow([
    [47, "proved"],
    [1, "idle"],
  ]);
  for (const text of inEveryForm(reportWith(window)))
    for (const part of ["window of 2d is proved.", "1d 23h", "1h idle", "2027-01-01 03:00:00", "12m, which is no part"])
      expect(text).toContain(part);
});

test.for([
  ["too short", missing({ why: TOO_FAR }), "reaches back only 2d", "old enough from 2027-01-03 11:40:00 UTC"],
  ["out of budget", missing({ why: NOT_YET }, { isOutOfTime: true }), "ran out with 1d of it left", "window.budget"],
  ["cold", missing({ why: new ColdObject("base.tar").message }), "1d of it needs objects in cold", "Thaw"],
  ["without an archive", missing({ why: NO_ARCHIVE }), "names no WAL archive", "source.wal"],
  [
    "cut by an upgrade",
    missing({ loss: UPGRADE.name }, { losses: [UPGRADE] }, "lost"),
    "2026-12-30 11:40:00 UTC to 2026-12-31 11:40:00 UTC cannot be recovered",
    'loss: "before:monday"',
  ],
])("a window that is %s says so, how far it is proved, and what to do", ([, window, reason, advice]) => {
  const report = reportWith(window);
  const { summary, hint } = statusOf(report);
  expect(summary).toContain("is proved only from 2026-12-31 11:40:00 UTC.");
  expect(summary).toContain(reason);
  expect(hint).toContain(advice);
  expect(renderJunit(report)).toMatch(new RegExp(`objective: window"><failure message="[^"]*${reason}`));
  const failure = { code: "check-failed", message: "A check failed.", hint: "" };
  expect(inTerminal({ ...report, verdict: "failed", failure })).toContain(window.losses[0]?.message ?? reason);
});

test("a loss of seconds is drawn and has its times, and an accepted one its reason, as text", () => {
  const [terminal, markdown, html] = inEveryForm(reportWith(windowWithLoss({ ...WAL_LOSS, accepted: "<b>disk</b>" })));
  for (const text of [terminal, markdown]) expect(text).toMatch(/█+X█+/);
  expect(terminal).toContain("is proved, apart from 1 accepted loss.");
  expect(terminal).toContain("2027-01-01 11:40:00 UTC to 2027-01-01 11:40:36 UTC can no longer be recovered.");
  expect(html).toMatch(/<i class="lost".*accepting it: &lt;b>disk/s);
  expect(markdown + html).not.toContain("<b>disk");
});

test("a run without a window shows the accepted losses, and the listing's times as not proved", () => {
  const assumptions = aboutAcceptedLosses({ window: { accept: [{ loss: WAL_LOSS.name, reason: "a bad disk" }] } });
  const recoverable = [{ from: "2027-01-01T02:00:00.000000Z", to: "2027-01-02T11:39:00.000000Z" }];
  const report = sampleReport({ assumptions, recoverable });
  for (const text of inEveryForm(report))
    expect(text).toMatch(/a bad disk.*not proved.*2027-01-01 02:00:00 UTC to 2027-01-02 11:39:00 UTC/s);
  expect(renderJunit(report)).toMatch(/<skipped message="[^"]*a bad disk/);
});

test("a window's limits take the place of those that it lifts, unless it was not judged", () => {
  const idsWith = (window, type) =>
    withLimitsOfWindow(reportWith(window, { assumptions: assuming("other-backups") }), {
      source: { type },
    }).assumptions.map(({ id }) => id);
  expect(idsWith(sampleWindow(), "barman")).toEqual(["window-checks", "window-rto", "window-older", "window-rot"]);
  expect(idsWith(sampleWindow(), "command")).toContain("window-unwatched");
  expect(idsWith(sampleWindow(undefined, { status: "untested" }), "barman")).toEqual(["other-backups"]);
});

test("a tabletop's belief in the window is refuted by a loss, and not by work that is left", () => {
  const paper = sampleReport({ kind: "tabletop", assumptions: assuming("window") });
  const judged = [sampleWindow(), windowWithLoss(), missing({ why: NOT_YET })].map(
    (window) => judgeAssumptions(paper, reportWith(window), []).find(({ id }) => id === "window").status,
  );
  expect(judged).toEqual(["confirmed", "refuted", "untested"]);
});

test("metrics give the time in each state, and nothing without a window", async () => {
  const text = await renderMetrics([reportWith(windowWithLoss())], 1, 0);
  expect(text).toContain('pgrehearse_window_met{drill="club"} 0');
  expect(text).toContain('pgrehearse_window_seconds{drill="club",state="lost"} 36');
  expect(text).toContain('pgrehearse_window_losses{drill="club",status="open"} 1');
  expect(await renderMetrics([sampleReport()], 1, 0)).not.toContain("window");
});
