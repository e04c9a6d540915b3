import { readFile, writeFile } from "node:fs/promises";
import { expect } from "vitest";
import { toMarkdown } from "../../../src/report/markdown.ts";
import { describePostmortem } from "../../../src/tasks/postmortem/describe.ts";
import { readEvents } from "../../../src/tasks/postmortem/events-file.ts";
import { buildPostmortem } from "../../../src/tasks/postmortem/postmortem.ts";
import { BISECT, MINUTE, SALVAGE, sampleReport } from "../../report/sample.ts";
import { test } from "../../support/lab.ts";

/** It runs from 11:40 to 11:50 UTC, and keeps the commits up to 11:09 of an archive that reaches 11:39. */
const RESTORE = sampleReport({ kind: "restore", target: { requested: "before-xid:741", resolved: null, seed: null } });
const TIMES = { detectMs: 15 * MINUTE, decideMs: 13 * MINUTE, recoverMs: 27 * MINUTE, outageMs: 55 * MINUTE };

async function postmortemOf(lab, name, text, { reports = [RESTORE], ...defaults } = {}) {
  await writeFile(lab.path(name), text);
  return buildPostmortem(await readEvents(lab.path(name), defaults), reports);
}

async function example(language) {
  return new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, "s").exec(await readFile("docs/postmortem.md", "utf8"))[1];
}

test("the documented YAML gives every figure, and one timeline of people and machine", async ({ lab }) => {
  const postmortem = await postmortemOf(lab, "events.yaml", await example("yaml"));
  expect(postmortem).toMatchObject({ ...TIMES, errorBudget: { share: 55 / 216 }, actions: [{ flags: [] }] });
  expect(postmortem.dataLost).toMatchObject([{ amount: "29m 59.8s", basis: "measured" }]);
  expect(postmortem.timeline.map(({ source }) => source[1]).join("")).toMatch(/^e{4}g+e$/);
  expect(toMarkdown(describePostmortem(postmortem))).toMatch(
    /Ready for review.*## Root cause\n\nThe script took.*## Amplifiers\n\n- Nothing alerts/s,
  );
});

test("the documented CSV leaves what it does not say blank", async ({ lab }) => {
  const postmortem = await postmortemOf(lab, "events.csv", await example("csv"), { reports: [sampleReport()] });
  expect(postmortem).toMatchObject({
    detectMs: 15 * MINUTE,
    decideMs: null,
    outageMs: null,
    dataLost: [],
    errorBudget: { share: null },
  });
  const markdown = toMarkdown(describePostmortem(postmortem)).replaceAll("\\", "");
  expect(markdown).toContain("Not known yet: decision, traffic back and data lost.");
  expect(markdown).toContain("Time to recover: **________**");
});

test.for([
  [
    "a.csv",
    "Incident 12\n\nDate;Time (UTC);Event;Link\n02.01.2027;12:05;Traffic back;x\n02.01.2027;11:10;START;\n;;;\n02.01.2027;11:38;Decided;\n02.01.2027;11:25;Detection;\n",
  ],
  [
    "a.tsv",
    "when\ttz\tkind\tevent\n2 Jan 2027 2:10 PM\tMSK\tstart\tx\n2027-01-02 06:25\tEST\talert\ty\n2027-01-02 11:38Z\t\tdecision\t\n2027-01-02 13:05\t+01\tresolved\t\n",
  ],
  [
    "a.csv",
    "date,type\n2027-01-02T11:10Z,start\n2027-01-02T11:25Z,detected\n2027-01-02T11:38Z,decision\n2027-01-02T12:05Z,end\n",
  ],
  [
    "a.yml",
    "Date: 2027-01-02\nTime zone: +03\nstart: 14:10\ndetected: 14:25\ndecisions: [14:30, 14:38, 15:00]\ntraffic_back: 15:05\n",
  ],
  [
    "a.json",
    JSON.stringify(
      Object.entries({ start: "11:10", detect: "11:25", decide: "11:38", recovered: "12:05" }).map(([event, time]) => ({
        time: `2027-01-02T${time}Z`,
        event,
      })),
    ),
  ],
])("the same times are read from %s: %j", async ([name, text], { lab }) => {
  expect(await postmortemOf(lab, name, text)).toMatchObject(TIMES);
});

test("an action that nobody owns or nobody could check is flagged", async ({ lab }) => {
  const text = `actions:
  - Be more careful
  - { what: Add an alert, owner: the team, done when: It pages in a test }
  - { what: Add a limit, owner: dba, check: TBD }
  - { what: Add a test, owner: dba, result: Done }`;
  const { actions } = await postmortemOf(lab, "events.yaml", text);
  expect(actions.map(({ flags }) => flags)).toEqual([
    ["no owner", "no checkable result"],
    ["no owner"],
    ["no checkable result"],
    ["no checkable result"],
  ]);
});

test("bisect supplies the start and salvage the rows lost, but neither supplies the root cause", async ({ lab }) => {
  const postmortem = await postmortemOf(lab, "events.yaml", "detected: 2027-01-02 11:25Z", {
    reports: [SALVAGE, BISECT],
  });
  expect(postmortem).toMatchObject({ detectMs: 15 * MINUTE, dataLost: [{ amount: "11 rows" }], rootCause: [] });
  expect(toMarkdown(describePostmortem(postmortem))).toMatch(
    /## Root cause\s+\S+ not known\s+From bisect: .* transaction 741/,
  );
});

test("a restore to latest loses only what had not been archived by the start", async ({ lab }) => {
  const reports = [sampleReport({ kind: "restore" })];
  const lost = async (start) =>
    (await postmortemOf(lab, "events.yaml", `start: 2027-01-02 ${start}Z`, { reports })).dataLost;
  expect([await lost("11:39:30"), await lost("11:10")]).toMatchObject([[{ amount: "30s" }], []]);
});

test("a partial outage spends its share of the budget", async ({ lab }) => {
  const { errorBudget } = await postmortemOf(lab, "events.yaml", `${await example("yaml")}affected: 20%\n`);
  expect(errorBudget.spentMs).toBe(11 * MINUTE);
});

test("pasted commands stay as written, except for their passwords", async ({ lab }) => {
  const { summary } = await postmortemOf(
    lab,
    "events.yaml",
    "summary: psql postgres://app:hunter22@db ran with ${HOME} unset",
  );
  expect(summary).toEqual(["psql postgres://app:***@db ran with ${HOME} unset"]);
});

test.for([
  [
    "a.yaml",
    "start: 2027-01-02 14:10Z\ndetected: 2027-01-02 14:25+03",
    /a.yaml:2: the detection at .* is before the start .*a.yaml:1/,
  ],
  ["a.yaml", "title: x\nrootcuase: y", /a.yaml:2: unknown key "rootcuase"; the nearest valid key is "rootCause"/],
  [
    "a.yaml",
    "- at: 2027-01-02 14:10\n- what: later",
    /a.yaml:1: .* has no time zone.*\n.*a.yaml:2: this event has no time/,
  ],
  ["a.yaml", "", /holds no events/],
  ["a.csv", "time,type\n01/02/2027 14:10Z,start", /a.csv:2: the date "01\/02\/2027" is ambiguous/],
  ["a.csv", "type,what\nstart,x", /no header row has a column named "time"/],
])("a fault in %s is named: %j", async ([name, text, message], { lab }) => {
  await expect(postmortemOf(lab, name, text)).rejects.toThrow(message);
});

test("a game day's notes and steps are events, and what it left open is an action until people take it up", async ({
  lab,
}) => {
  const step = { phase: "cutover", owner: "Dana", estimateMs: null, durationMs: MINUTE };
  const gameDay = {
    steps: [
      { ...step, title: "Repoint DNS", outcome: "failed", startMs: 10 * MINUTE },
      { ...step, title: "Tell support", outcome: "skipped", startMs: 11 * MINUTE },
    ],
    notes: [{ atMs: 10.5 * MINUTE, step: 0, kind: "todo", text: "Renew the token" }],
  };
  const events = "actions:\n  - { what: renew the token., owner: Ilya, doneWhen: DNS takes an update }";
  const { timeline, actions } = await postmortemOf(lab, "events.yaml", events, {
    reports: [sampleReport({ gameDay })],
  });
  expect(timeline.map(({ label }) => label)).toEqual([null, "to do", "step failed", "step skipped", null]);
  expect(timeline[1]).toMatchObject({ at: "2027-01-02T11:50:30.000000Z", what: 'Renew the token (at "Repoint DNS")' });
  expect(actions).toMatchObject([
    { owner: "Ilya", flags: [] },
    { what: 'Fix the step "Repoint DNS"', owner: "Dana", flags: [] },
    { what: 'Rehearse the step "Tell support"', owner: "Dana", flags: [] },
  ]);
});

function gameDayOf(...outcomes) {
  const spans = { detect: [0, 2], decide: [2, 3], cutover: [15, 4] };
  const steps = Object.entries(spans).map(([phase, [from, minutes]], n) => ({
    phase,
    title: phase,
    owner: null,
    estimateMs: null,
    outcome: outcomes[n] ?? "done",
    startMs: from * MINUTE,
    durationMs: minutes * MINUTE,
  }));
  return sampleReport({ gameDay: { steps, notes: [] } });
}
const startingAt = (at) => `events:\n  - { at: "${at}", type: start, what: The disk was pulled }`;

test.for([
  ["gives the times that it took", "title: x", [gameDayOf()], [2, 3, 14, 19]],
  ["gives none for what was talked through", "title: x", [gameDayOf("done", "talked-through")], [2, null, null, null]],
  ["gives no end after a failed step", "title: x", [gameDayOf("done", "done", "failed")], [2, 3, null, null]],
  ["yields to people's own start", startingAt("2027-01-02 11:35Z"), [gameDayOf()], [7, 3, 14, 24]],
  [
    "is not mixed with another day's incident",
    startingAt("2027-01-01 11:35Z"),
    [gameDayOf()],
    [null, null, null, null],
  ],
  ["is not mixed with a real recovery", "title: x", [gameDayOf(), SALVAGE], [null, null, null, null]],
])("a game day %s", async ([, events, reports, minutes], { lab }) => {
  const { detectMs, decideMs, recoverMs, outageMs } = await postmortemOf(lab, "events.yaml", events, { reports });
  expect([detectMs, decideMs, recoverMs, outageMs].map((ms) => ms && ms / MINUTE)).toEqual(minutes);
});
