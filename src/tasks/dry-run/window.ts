import { count, formatAge, formatDuration, nameSome } from "../../core/units.ts";
import type { Drill } from "../../drill/file/schema.ts";
import type { ListedSource } from "../../drill/stages/open.ts";
import { previewWindow } from "../../drill/window/preview.ts";
import { describeLoss } from "../../report/window/describe.ts";
import { causeOf, explainGaps } from "../../report/window/gaps.ts";
import { joined } from "../../report/words.ts";
import { type RecoveryWindow, timeByState } from "../../result/window.ts";

const MOST_NAMED = 10;

export interface WindowPlan extends Pick<RecoveryWindow, "backups" | "spans" | "losses"> {
  limitMs: number;
  /** Null for the default, which depends on how long the targets take. */
  budgetMs: number | null;
  proofsLeft: number;
  /** The backups whose times have no proof that still holds. */
  unproved: string[];
  /** What no amount of work would prove. */
  obstacles: string[];
}

export async function planWindow(
  drill: Drill,
  listed: ListedSource,
  options: Parameters<typeof previewWindow>[2],
): Promise<WindowPlan> {
  const { window, proofsLeft } = await previewWindow(drill, listed, options);
  options.signal.throwIfAborted();
  const { backups, spans, losses } = window;
  const isWorkLeft = (span: (typeof spans)[number]): boolean => causeOf(span) === "work-left";
  const beyondWork = {
    ...window,
    spans: spans.map((span) => (isWorkLeft(span) ? { ...span, state: "idle" as const } : span)),
  };
  return {
    limitMs: options.limitMs,
    budgetMs: drill.window.budget ?? null,
    proofsLeft,
    backups,
    unproved: [...new Set(spans.filter(isWorkLeft).flatMap(({ backup }) => backup ?? []))],
    obstacles: explainGaps(beyondWork, { butLosses: true }).map(({ text }) => text),
    spans,
    losses,
  };
}

export function describeWindowPlan(plan: WindowPlan): string[] {
  const { limitMs, budgetMs, proofsLeft, backups, unproved, obstacles, spans, losses } = plan;
  const [[, provedMs]] = timeByState(spans);
  const budget = budgetMs === null ? "an hour, or four times the targets' time" : formatDuration(budgetMs);
  const from = unproved.length > 0 ? `, from ${nameSome(unproved, MOST_NAMED)}` : "";
  return [
    `Window     ${formatDuration(limitMs)}: needs ${count(backups.length, "backup")}; ${provedMs > 0 ? formatAge(provedMs) : "none"} of it is proved already`,
    `  Prove    ${proofsLeft > 0 ? `${count(proofsLeft, "step")} of one or two restores${from}, less what the targets prove` : "nothing"}`,
    "  Read     a seventh of what is proved, again",
    `  Budget   ${budget}`,
    ...obstacles.map((text) => `  Missed   ${text}`),
    ...losses.map(
      (loss) =>
        `  Loss     ${joined([`${loss.name}:`, describeLoss(plan, loss), loss.accepted && `Accepted: ${loss.accepted}`], " ")}`,
    ),
  ];
}
