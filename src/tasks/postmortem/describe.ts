import { count, formatDuration } from "../../core/units.ts";
import { KINDS } from "../../report/describe.ts";
import {
  type Block,
  type Cell,
  type Document,
  type Figure,
  list,
  type PathPart,
  paragraph,
  table,
} from "../../report/document.ts";
import { budgetFigure } from "../../report/sections/error-budget.ts";
import { culpritStatus } from "../../report/sections/incident.ts";
import { VERDICTS } from "../../report/sections/verdict.ts";
import { formatInstant, joined, listOf } from "../../report/words.ts";
import type { Postmortem, TimelineEntry } from "./postmortem.ts";
import type { Milestone } from "./vocabulary.ts";

const BLANK = "________";
const UNKNOWN: Block = paragraph(`${BLANK} not known`, "warn");
const MILESTONE_NAMES = { start: "start", detected: "detection", decision: "decision", recovered: "traffic back" };

export function describePostmortem(postmortem: Postmortem): Document {
  const { title, milestones, summary, impact, rootCause, amplifiers, actions, timeline, reports } = postmortem;
  const orBlank = (blocks: Block[]): Block[] => (blocks.length > 0 ? blocks : [UNKNOWN]);
  const prose = (texts: string[]): Block[] =>
    texts.flatMap((text) => text.split(/\n\s*\n/)).map((text) => paragraph(text));
  return {
    kind: "Postmortem",
    title,
    subtitle: `Started ${milestones.start ? formatInstant(milestones.start) : BLANK}, traffic back ${milestones.recovered ? formatInstant(milestones.recovered) : BLANK}`,
    status: statusOf(postmortem),
    figures: [
      interval(postmortem, "Time to detect", postmortem.detectMs, "start", "detected"),
      interval(postmortem, "Time to decide", postmortem.decideMs, "detected", "decision"),
      interval(postmortem, "Time to recover", postmortem.recoverMs, "decision", "recovered"),
      interval(postmortem, "Whole incident", postmortem.outageMs, "start", "recovered"),
      lossFigure(postmortem),
      spentFigure(postmortem),
    ],
    sections: [
      { title: "Summary", blocks: orBlank(prose(summary)) },
      { title: "Impact", blocks: orBlank(prose(impact)) },
      { title: "Root cause", blocks: [...orBlank(prose(rootCause)), ...reports.flatMap(evidenceOf)] },
      { title: "Amplifiers", blocks: orBlank(list(amplifiers)) },
      { title: "Where the time went", blocks: pathOf(postmortem), inTerminal: [] },
      {
        title: "Timeline",
        blocks: orBlank(table(["Time (UTC)", ">Since start", "Source", "Event"], timeline.map(timelineRow))),
      },
      { title: "Actions", blocks: orBlank(table(["Action", "Owner", "Done when", "Due"], actions.map(actionRow))) },
      {
        title: "Reports",
        blocks: table(
          ["Run", "Drill", "Kind", "Verdict"],
          reports.map(({ runId, drill, kind, verdict }) => [
            { text: runId, code: true },
            drill,
            KINDS[kind],
            VERDICTS[verdict].label,
          ]),
        ),
        inTerminal: [],
      },
    ],
  };
}

/** A transaction is the trigger; why it could happen is for people to say. */
function evidenceOf({ culprit }: Postmortem["reports"][number]): Block[] {
  return culprit ? [paragraph(`From bisect: ${culpritStatus(culprit).summary}`)] : [];
}

function statusOf({ milestones, dataLost, rootCause, actions }: Postmortem): Document["status"] {
  const unknown = [
    ...(Object.keys(milestones) as Milestone[])
      .filter((name) => !milestones[name])
      .map((name) => MILESTONE_NAMES[name]),
    ...Object.entries({ "data lost": dataLost, "root cause": rootCause, actions }).flatMap(([name, given]) =>
      given.length === 0 ? name : [],
    ),
  ];
  const flagged = actions.filter(({ flags }) => flags.length > 0).length;
  const summary = joined(
    [
      unknown.length > 0 && `Not known yet: ${listOf(unknown)}.`,
      flagged > 0 && `${count(flagged, "action has", "actions have")} no owner or no checkable result.`,
    ],
    " ",
  );
  if (summary) return { label: "Incomplete", tone: "warn", summary };
  return {
    label: "Ready for review",
    tone: "good",
    summary: "Every milestone and the root cause are given, and each action has an owner and a result to check.",
  };
}

/** Between two milestones of which people wrote either, it is only their word. */
function basisOf({ timedMilestones }: Postmortem, from: Milestone, to: Milestone): "measured" | "declared" {
  return timedMilestones.includes(from) && timedMilestones.includes(to) ? "measured" : "declared";
}

function interval(postmortem: Postmortem, label: string, ms: number | null, from: Milestone, to: Milestone): Figure {
  if (ms !== null)
    return {
      label,
      value: ms === 0 ? "0s" : formatDuration(ms),
      notes: [
        `from ${MILESTONE_NAMES[from]} to ${MILESTONE_NAMES[to]}`,
        ...(basisOf(postmortem, from, to) === "measured" ? ["timed in the game day"] : []),
      ],
    };
  const absent = [from, to].filter((name) => !postmortem.milestones[name]).map((name) => `"${MILESTONE_NAMES[name]}"`);
  return { label, value: BLANK, notes: [{ text: `no event of type ${absent.join(" or ")}`, tone: "warn" }] };
}

function lossFigure({ dataLost }: Postmortem): Figure {
  const label = "Data lost";
  const [first, ...others] = dataLost;
  if (!first)
    return { label, value: BLANK, notes: [{ text: "no report tells, and the events give no dataLost", tone: "warn" }] };
  const rest = others.map(({ amount, detail, basis }) => `${basis}: ${joined([amount, detail], " ")}`);
  return { label, value: first.amount, basis: first.basis, notes: [first.detail, ...rest].filter(Boolean) };
}

function spentFigure({ errorBudget, affected }: Postmortem): Figure {
  const label = "Error budget spent";
  if (!errorBudget) return { label, value: BLANK, notes: ["the drill file sets no slo"] };
  if (errorBudget.share === null)
    return { label, value: BLANK, notes: [{ text: "the incident's length is not known", tone: "warn" }] };
  const figure = budgetFigure(errorBudget);
  return {
    ...figure,
    notes: [
      ...figure.notes,
      affected === null ? "counted as a full outage" : `with ${affected}% of the service affected`,
    ],
  };
}

function pathOf(postmortem: Postmortem): Block[] {
  const { detectMs, decideMs, recoverMs } = postmortem;
  if (detectMs === null || decideMs === null || recoverMs === null) return [];
  const parts: PathPart[] = [
    { name: "detect", basis: basisOf(postmortem, "start", "detected"), ms: detectMs },
    { name: "decide", basis: basisOf(postmortem, "detected", "decision"), ms: decideMs },
    { name: "recover", basis: basisOf(postmortem, "decision", "recovered"), ms: recoverMs },
  ];
  return [{ type: "path", lanes: [{ label: "Whole incident", parts, limitMs: null }] }];
}

function timelineRow({ at, sinceStartMs, source, label, what, who, written }: TimelineEntry): Cell[] {
  const seconds = Math.trunc((sinceStartMs ?? 0) / 1000);
  const since = seconds === 0 ? "0s" : `${seconds < 0 ? "−" : ""}${formatDuration(Math.abs(seconds) * 1000)}`;
  return [
    formatInstant(at).replace(" UTC", ""),
    sinceStartMs === null ? "" : since,
    source === "people" ? (who ?? "people") : { text: source, tone: "muted" },
    {
      text: joined([label, what], ": ") || BLANK,
      notes: written && !/(z|utc|\+00(:?00)?)$/i.test(written) ? [`written as ${written}`] : [],
    },
  ];
}

function actionRow({ what, owner, doneWhen, due, flags }: Postmortem["actions"][number]): Cell[] {
  const flagged = (text: string | null, flag: string): Cell =>
    flags.includes(flag) ? { text: joined([flag, text && `("${text}")`], " "), tone: "bad" } : (text ?? "");
  return [what, flagged(owner, "no owner"), flagged(doneWhen, "no checkable result"), due ?? BLANK];
}
