import { redact } from "../../core/secrets.ts";
import { formatTime, type Micros, microsOf, timeOrNull } from "../../core/time.ts";
import type { Failure } from "../../result/report.ts";
import type { RecoveryWindow, WindowLoss, WindowSpan } from "../../result/window.ts";
import type { Ledger } from "../../state/window-ledger.ts";
import type { Drill } from "../file/schema.ts";
import { clip, flatten, type Loss, type Span, type Survey } from "./survey.ts";

export interface WindowBounds {
  limitMs: number;
  start: Micros;
  now: Micros;
}

export function boundsOf(limitMs: number, at: Date): WindowBounds {
  const now = microsOf(at);
  return { limitMs, now, start: Math.max(1, now - Math.round(limitMs * 1000)) };
}

export type WindowWork = Pick<RecoveryWindow, "restored" | "reread" | "durationMs" | "isOutOfTime">;

export interface WindowOutcome {
  window: RecoveryWindow;
  /** What stopped some of the work, through no fault of the repository's. */
  trouble: Failure | null;
}

const NO_WORK: WindowWork = { restored: [], reread: [], durationMs: 0, isOutOfTime: false };

/** The objective is met only if each time in the window is proved, has no primary, or lies in a loss that is accepted. */
export function standingOf(
  survey: Survey,
  { limitMs, start, now }: WindowBounds,
  { drill, ledger, work }: { drill: Drill; ledger: Ledger; work: WindowWork },
): RecoveryWindow {
  const flat = flatten(survey.spans);
  const losses = lossesOf(survey, flat, drill, ledger);
  const accepted = new Set(losses.flatMap(({ name, accepted: reason }) => (reason === null ? [] : name)));
  const spans = joinAlike(flat.map((span) => clip(span, start, now)).filter(({ from, to }) => from < to));
  const isOpen = (span: Span): boolean => isGap(span) && !accepted.has(span.loss ?? "");
  const isMet = survey.proofs.length === 0 && !spans.some(isOpen) && survey.backups.length > 0;
  const sound = flat.slice(flat.findLastIndex((span) => isGap(span) && span.from < span.to) + 1);
  const readAt = survey.readings.flat().flatMap(({ key }) => ledger.readings[key]?.readAt ?? []);
  return {
    objective: { limitMs, status: isMet ? "met" : "missed" },
    provedFrom: timeOrNull(sound.find(({ state }) => state === "proved")?.from),
    backups: survey.backups,
    readSince: readAt.length > 0 ? formatTime(Math.min(...readAt)) : null,
    spans: spans.map(describeSpan),
    losses,
    ...work,
  };
}

/** For a run that could not lay the window out. What was known to be damaged still is. */
export function untestedWindow(
  { limitMs, start, now }: WindowBounds,
  drill: Drill,
  trouble: Failure,
  { earlier, ...work }: WindowWork & { earlier?: Ledger } = NO_WORK,
): WindowOutcome {
  const spans = [describeSpan({ from: start, to: now, state: "unproved", why: trouble.message })];
  const losses = (earlier?.standing?.losses ?? []).map((loss) => ({ ...loss, accepted: reasonFor(loss.name, drill) }));
  const objective = { limitMs, status: "untested" } as const;
  return { window: { objective, provedFrom: null, backups: [], readSince: null, spans, losses, ...work }, trouble };
}

function reasonFor(name: string, { window }: Drill): string | null {
  return window.accept.find(({ loss }) => loss === name)?.reason ?? null;
}

function isGap({ state }: Span): boolean {
  return state === "unproved" || state === "lost";
}

function lossesOf({ losses }: Survey, spans: readonly Span[], drill: Drill, { standing }: Ledger): WindowLoss[] {
  const described = [...new Map(losses.map((loss) => [loss.name, loss])).values()].map(
    ({ name, code, message, foundAt, turn }): WindowLoss => ({
      name,
      code,
      message: redact(message),
      foundAt: standing?.losses.find((each) => each.name === name)?.foundAt ?? formatTime(foundAt),
      standIn: turn && standInFor(turn, spans),
      accepted: reasonFor(name, drill),
    }),
  );
  return described.sort((a, b) => b.foundAt.localeCompare(a.foundAt));
}

function standInFor(turn: NonNullable<Loss["turn"]>, spans: readonly Span[]): string | undefined {
  const own = spans.filter(({ from, to }) => from < turn.to && to > turn.from);
  return own.some(isGap) ? undefined : own.find(({ state }) => state === "proved")?.backup;
}

function joinAlike(spans: readonly Span[]): Span[] {
  const joined: Span[] = [];
  for (const span of spans) {
    const last = joined.at(-1);
    const isAlike = (["state", "backup", "why", "loss", "provedAt"] as const).every((key) => last?.[key] === span[key]);
    if (last && isAlike) last.to = span.to;
    else joined.push({ ...span });
  }
  return joined;
}

function describeSpan({ from, to, provedAt, why, ...rest }: Span): WindowSpan {
  const times = { from: formatTime(from), to: formatTime(to), provedAt: timeOrNull(provedAt) ?? undefined };
  return { ...times, ...rest, why: why && redact(why) };
}
