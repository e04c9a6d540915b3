import { blamesBackup } from "../../core/errors.ts";
import { count, formatAge, formatDuration, nameSome } from "../../core/units.ts";
import type { Report } from "../../result/report.ts";
import {
  durationOf,
  joinSpans,
  type RecoveryWindow,
  timeByState,
  type WindowDigest,
  type WindowLoss,
  type WindowSpan,
} from "../../result/window.ts";
import { type Block, type Cell, type Figure, facts, list, paragraph, type Section, table } from "../document.ts";
import { formatInstant, joined } from "../words.ts";
import { describeAccepted, describeLoss, describeTimes } from "./describe.ts";
import { explainGaps } from "./gaps.ts";
import { SPAN_STATES, windowPicture } from "./picture.ts";

const MOST_NAMED = 10;

export function windowFigure(window: RecoveryWindow): Figure {
  const { objective, spans, losses } = window;
  const label = "Recovery window";
  const limit = `objective ${formatDuration(objective.limitMs)}`;
  if (objective.status === "untested")
    return { label, value: "untested", notes: [{ text: `${limit} untested`, tone: "warn" }] };
  const isDamaged = losses.some(({ code, accepted }) => code !== null && accepted === null);
  const [[, provedMs], ...others] = timeByState(spans);
  const rest = joined(others.map(([state, ms]) => ms > 0 && `${formatAge(ms)} ${SPAN_STATES[state].label}`));
  const isRestExcused = others.every(([state, ms]) => ms === 0 || state === "idle" || state === "no-primary");
  const aboutRest = rest && isRestExcused ? `the rest has nothing to prove: ${rest}` : rest;
  const reservation = isDamaged ? "but it holds damage" : describeAccepted(window);
  const standing: Cell =
    objective.status === "missed"
      ? { text: `${limit} missed`, tone: "bad" }
      : { text: joined([`${limit} met`, reservation]), tone: reservation ? "warn" : "good" };
  const value = provedMs > 0 ? formatAge(provedMs) : "no span";
  return { label, value, basis: "proved", notes: [standing, aboutRest].filter(Boolean) };
}

export function windowSections({ window, failure }: Report): Section[] {
  if (!window) return [];
  // Without a failure, the verdict has said this.
  const reasons = failure && window.objective.status === "missed" ? explainGaps(window, { butLosses: true }) : [];
  const overview = [
    ...windowPicture(window.spans),
    ...list(reasons.map(({ text, hint }) => ({ text, notes: hint ? [hint] : [] }))),
    ...lossList(window),
    ...workFacts(window),
  ];
  return [
    { title: "Recovery window", blocks: overview },
    { title: "Proof of each part of the window", blocks: spanTable(window.spans), isFolded: true, inTerminal: [] },
  ];
}

/** Each loss, the times that it costs, and why it is accepted if it is. */
export function lossList(window: Pick<WindowDigest, "spans" | "losses">): Block[] {
  return list(window.losses.map((loss) => lossCell(loss, describeLoss(window, loss))));
}

export function lossCell({ name, code, message, foundAt, accepted }: WindowLoss, consequence: string): Cell {
  return {
    text: `${accepted === null ? "Loss" : "Accepted loss"} ${name}${code ? ` (${code})` : ""}`,
    tone: accepted === null ? "bad" : "warn",
    notes: [
      joined([message, consequence], " "),
      joined([`Found ${formatInstant(foundAt)}.`, accepted !== null && `Reason for accepting it: ${accepted}`], " "),
    ],
  };
}

function workFacts({ spans, provedFrom, readSince, backups, restored, reread, durationMs }: RecoveryWindow): Block[] {
  const dates = spans.flatMap(({ provedAt }) => (provedAt ? formatInstant(provedAt) : [])).sort();
  return facts([
    ["Proved from", provedFrom && formatInstant(provedFrom)],
    ["Proofs made", joined([...new Set([dates[0], dates.at(-1)])], " to ")],
    ["All read since", readSince && formatInstant(readSince)],
    [
      "Needs",
      backups.length > 0
        ? `${count(backups.length, "backup")}: ${[...new Set([backups[0], backups.at(-1)])].join(" to ")}`
        : null,
    ],
    ["Restored for it", nameSome(restored, MOST_NAMED) || "nothing in this run"],
    ["Read again", nameSome(reread, MOST_NAMED) || "nothing in this run"],
    ["Time taken", `${formatDuration(durationMs)}, which is no part of the RTO`],
  ]);
}

export function spanTable(spans: readonly WindowSpan[]): Block[] {
  const rows = joinSpans(spans, ["state", "backup", "why", "loss", "provedAt"]).map((span): Cell[] => {
    const { state, from, backup = "", provedAt, why, loss } = span;
    const { label, tone } = SPAN_STATES[state];
    const detail = loss ?? why ?? (provedAt ? `on ${formatInstant(provedAt)}` : "");
    return [formatInstant(from), formatAge(durationOf(span)), backup, { text: label, tone }, detail];
  });
  return table(["From", ">For", "Backup", "State", "Detail"], rows);
}

export function recoverableSection({ recoverable, failure }: Report): Section {
  const title = "Recoverable times, not proved";
  if (!recoverable) return { title, blocks: [] };
  const shown = recoverable.slice(-MOST_NAMED);
  const earlier = recoverable.length - shown.length;
  const items = shown.map((times) =>
    times.from === times.to
      ? `${formatInstant(times.from)}, that moment alone`
      : `${describeTimes(times)} (${formatAge(durationOf(times))})`,
  );
  const caveat = joined(
    [
      earlier > 0 && `report.json has ${earlier} more, from ${formatInstant(recoverable[0]?.from ?? "")}.`,
      shown.length > 0
        ? "This is judged from the listing, which shows no damage inside a file."
        : "The listing shows no time that could be recovered.",
      shown.length > 0 && failure && blamesBackup(failure.code) && "This run's failure may rule some of it out.",
      shown.length > 0 && "A run proves only its targets, and objectives.window if it is the drill as written.",
    ],
    " ",
  );
  return { title, blocks: [...list(items), paragraph(caveat, "muted")] };
}
