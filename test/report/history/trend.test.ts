import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { renderDashboard } from "../../../src/report/history/dashboard.tsx";
import { analyse, standingsOf } from "../../../src/report/history/trend.ts";

const DAY = 86_400_000;
const START = Date.UTC(2026, 0, 1, 3);
const dateAt = (day) => new Date(START + day * DAY).toISOString().slice(0, 10);

function run(day, seconds, changes = {}) {
  const ms = seconds * 1000;
  const startedAt = new Date(START + day * DAY).toISOString();
  const identity = { drill: "club", kind: "drill", runId: `run-${day}`, startedAt, target: "latest", folder: "" };
  const figures = {
    measuredMs: ms,
    totalMs: ms,
    rtoLimitMs: 600_000,
    rpoMs: null,
    phases: { fetch: 20_000, replay: ms - 20_000 },
  };
  return { ...identity, verdict: "passed", failure: null, ...figures, ...changes };
}
const daily = (days, seconds, changes = () => ({})) =>
  Array.from({ length: days }, (_, day) => run(day, seconds(day), changes(day)));
const regressions = (runs) => analyse(runs)[0].trends.flatMap(({ name, regressed }) => (regressed ? name : []));
const forecastOf = (runs) => analyse(runs)[0].forecast;

function pageOf(runs) {
  const histories = analyse(runs);
  return renderDashboard(standingsOf(histories, Date.now()), histories, { subtitle: "", unreadable: 0 });
}

test.for([
  ["two runs", daily(2, (day) => 100 + day * 50), []],
  ["six runs", daily(6, (day) => (day < 5 ? 100 : 110)), ["+10%", "0%", "+13%"]],
  [
    "six runs of under a second",
    daily(
      6,
      (day) => 0.2 + day / 10,
      () => ({ phases: { fetch: 40 } }),
    ),
    [],
  ],
])("the percentages on the dashboard of %s", ([, runs, shown]) => {
  expect(pageOf(runs).match(/(?<=>)[+-]?\d+%(?=<)/g) ?? []).toEqual(shown);
});

describe("a regression", () => {
  const steady = daily(10, (day) => 100 + (day % 3));

  test("names the phase that slowed, whatever order the runs were read in", () => {
    expect(regressions([run(10, 160), ...steady])).toEqual(["recovery", "replay"]);
  });

  test.for([
    ["a small change", [...steady, run(10, 110)]],
    ["a faster run", [...steady, run(10, 30)]],
    ["the usual scatter", [...daily(10, (day) => 60 + (day % 5) * 40), run(10, 220)]],
    ["too few runs", [...steady.slice(0, 4), run(10, 500)]],
    ["another kind of target", [...steady, run(10, 500, { target: "worst" })]],
    ["a tabletop", [...steady, run(10, 500, { kind: "tabletop" })]],
    ["a failed run", [...steady, run(10, 500, { verdict: "failed", failure: "wal-gap" })]],
  ])("is not raised by %s", ([, runs]) => {
    expect(regressions(runs)).toEqual([]);
  });
});

describe("the forecast", () => {
  test("finds the day when steady growth meets the objective, despite one bad night", () => {
    const runs = daily(30, (day) => (day === 12 ? 590 : 100 + 5 * day));
    expect(forecastOf(runs)).toMatchObject({ status: "breaks", date: dateAt(100), growthMsPerDay: 5000 });
    expect(pageOf(runs)).toContain("This is a forecast from 30 days of runs, not a measurement");
  });

  test("leaves room for the declared phases, and does not take a change in them for growth", () => {
    const declared = (seconds) => (day) => ({ totalMs: (seconds(day) + (day > 15 ? 200 : 0)) * 1000 });
    const growing = (day) => 100 + 5 * day;
    expect(forecastOf(daily(30, growing, declared(growing))).date).toBe(dateAt(60));
    expect(
      forecastOf(
        daily(
          30,
          () => 100,
          declared(() => 100),
        ),
      ).status,
    ).toBe("no-growth");
  });

  test.for([
    ["too-few-runs", daily(7, (day) => 100 + 50 * day)],
    ["too-few-runs", Array.from({ length: 50 }, (_, n) => run(n / 1000, 100 + n))],
    ["no-growth", daily(30, (day) => 300 - day)],
    ["holds", daily(30, (day) => 100 + day / 100)],
    ["breaks", Array.from({ length: 9 }, (_, month) => run(month * 30, 100 + 30 * month))],
    ["already-over", daily(30, (day) => 100 + 20 * day)],
    [
      "no-objective",
      daily(
        30,
        (day) => 100 + day,
        () => ({ rtoLimitMs: null }),
      ),
    ],
  ])("is %s when the runs warrant it (%#)", ([status, runs]) => {
    expect(forecastOf(runs).status).toBe(status);
  });

  test("seldom sees growth in noise", () => {
    const samples = fc.sample(
      fc.noBias(fc.array(fc.integer({ min: 80, max: 120 }), { minLength: 30, maxLength: 30 })),
      { seed: 1, numRuns: 200 },
    );
    const alarms = samples.filter((seconds) => forecastOf(daily(30, (day) => seconds[day])).status !== "no-growth");
    expect(alarms.length).toBeLessThan(12);
  });
});

test("the dashboard stays small however many runs there are, and draws a lone run", () => {
  const many = Array.from({ length: 20_000 }, (_, n) => run(n / 24, 100 + (n % 7)));
  expect(pageOf(many).length).toBeLessThan(100_000);
  expect(pageOf([run(0, 100)])).not.toContain("NaN");
});
