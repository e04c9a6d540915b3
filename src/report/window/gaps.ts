import { formatAge } from "../../core/units.ts";
import {
  durationOf,
  NO_ARCHIVE,
  NOT_YET,
  openGapsIn,
  TOO_FAR,
  type WindowDigest,
  type WindowSpan,
} from "../../result/window.ts";
import { formatInstant, joined } from "../words.ts";
import { describeTimes, describeWindow } from "./describe.ts";

type GapCause = "loss" | "other" | "no-archive" | "too-short" | "cold" | "work-left";

/** Why a part of the window is not proved, and what to do about that. */
interface Explanation {
  text: string;
  hint?: string;
}

/** The gravest first: the last mends itself. */
const CAUSES: GapCause[] = ["loss", "other", "no-archive", "too-short", "cold", "work-left"];

export function causeOf({ loss, why = "" }: WindowSpan): GapCause {
  if (loss !== undefined) return "loss";
  if (why === TOO_FAR) return "too-short";
  if (why === NO_ARCHIVE) return "no-archive";
  if (why === NOT_YET) return "work-left";
  return why.includes("in cold storage") ? "cold" : "other";
}

/** How the window stands, with each reason for which it is missed. */
export function explainWindow(window: WindowDigest, { butLosses = false } = {}): { summary: string; hint?: string } {
  const reasons = window.objective.status === "missed" ? explainGaps(window, { butLosses }) : [];
  const hints = reasons.map(({ hint }) => hint);
  return {
    summary: joined([describeWindow(window), ...reasons.map(({ text }) => text)], " "),
    hint: joined(hints, " ") || undefined,
  };
}

export function explainGaps(window: WindowDigest, { butLosses = false } = {}): Explanation[] {
  const gaps = openGapsIn(window).filter(({ loss }) => !(butLosses && loss));
  const reasons = CAUSES.flatMap((cause) => {
    const own = gaps.filter((gap) => causeOf(gap) === cause);
    return own.length > 0 ? EXPLAIN[cause](own as Gaps, window) : [];
  });
  // What is left may be a comparison with a backup from before the window, which has no times in it.
  const hasWorkWithoutTimes = window.isOutOfTime && !gaps.some((gap) => causeOf(gap) === "work-left");
  return hasWorkWithoutTimes ? [...reasons, outOfBudget("some of the work")] : reasons;
}

type Gaps = [WindowSpan, ...WindowSpan[]];

const EXPLAIN: Record<GapCause, (gaps: Gaps, window: WindowDigest) => Explanation> = {
  loss(gaps, { losses }) {
    const newest = gaps.at(-1) as WindowSpan;
    const loss = losses.find(({ name }) => name === newest.loss);
    const fate = newest.state === "lost" ? "cannot be recovered" : "cannot be trusted";
    const others = gaps.length > 1 && `Nor can ${lengthOf(gaps.slice(0, -1))} of earlier times.`;
    const isDamage = loss?.code !== null;
    const cure = isDamage
      ? "If another copy of the repository has what is damaged, put it back."
      : "No later backup can close that gap; after an upgrade, take one before the application is let in.";
    return {
      text: joined([loss?.message, `${describeTimes(newest)} ${fate}.`, others], " "),
      hint: `${cure} ${howToAccept(newest.loss ?? "")}`,
    };
  },
  other: (gaps) => ({ text: `For ${lengthOf(gaps)} of it: ${asSentence((gaps.at(-1) as WindowSpan).why ?? "")}` }),
  "no-archive": () => ({
    text: asSentence(NO_ARCHIVE),
    hint: "Archive WAL and name the archive with source.wal, or remove objectives.window.",
  }),
  "too-short"(gaps, { objective, spans }) {
    const { to } = gaps.at(-1) as WindowSpan;
    const reachMs = durationOf({ from: to, to: spans.at(-1)?.to ?? to });
    const grownAt = new Date(Date.parse(to) + objective.limitMs).toISOString();
    return {
      text: `The repository reaches back only ${formatAge(reachMs)}, to ${formatInstant(to)}.`,
      hint: `Keep backups and WAL for longer, or shorten objectives.window. If nothing expires, the repository is old enough from ${formatInstant(grownAt)}.`,
    };
  },
  cold: (gaps) => ({
    text: `${lengthOf(gaps)} of it needs objects in cold storage, and was never proved.`,
    hint: "Thaw those backups and their WAL for one run. Their proof stands once they are cold again.",
  }),
  "work-left": (gaps, { isOutOfTime }) =>
    isOutOfTime ? outOfBudget(`${lengthOf(gaps)} of it`) : { text: `${lengthOf(gaps)} of it is not proved yet.` },
};

export function howToAccept(loss: string): string {
  return `To live with it until it leaves the window, add this to the drill file: window: { accept: [{ loss: ${JSON.stringify(loss)}, reason: … }] }`;
}

function outOfBudget(what: string): Explanation {
  return {
    text: `The run's budget ran out with ${what} left.`,
    hint: "The next run goes on from there. To finish sooner, raise window.budget.",
  };
}

function lengthOf(spans: readonly WindowSpan[]): string {
  return formatAge(spans.reduce((sum, span) => sum + durationOf(span), 0));
}

function asSentence(clause: string): string {
  return clause.replace(/^the /, "The ").replace(/\.?$/, ".");
}
