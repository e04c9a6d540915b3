import { DrillError, keepThrown } from "../../core/errors.ts";
import { withScope } from "../../core/scope.ts";
import { redact } from "../../core/secrets.ts";
import { type Micros, microsOf } from "../../core/time.ts";
import { count, formatAge, formatDuration } from "../../core/units.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { type ListedSource, readRepository } from "../../drill/stages/open.ts";
import { previewWindow } from "../../drill/window/preview.ts";
import { causeOf } from "../../report/window/gaps.ts";
import { formatInstant, joined } from "../../report/words.ts";
import { openGapsIn } from "../../result/window.ts";
import { mirrorsOf } from "../../sources/registry.ts";
import { defaultBudgetMs } from "../../spec/window.ts";

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const LONGEST_MS = 7 * DAY;
/** An older backup may have far more WAL to replay than the one that was timed. */
const BUDGET_MARGIN = 4;

/** `objectives.window` for a first drill file. Without `span` it stays off. */
export interface SuggestedWindow {
  span?: string;
  /** Only if the default might not let the first run finish. */
  budget?: string;
  /** What it costs, or why it is off. */
  remarks: string[];
}

/** What one mirror allows. A string is the reason why it allows no window. */
type Reach = { ms: number; restores: number; cutShort?: string } | string;

/** The span that every mirror would keep after its oldest full backup expired. `restoreMs` is what one restore took. */
export async function suggestWindow(
  drill: Drill,
  restoreMs: number | null,
  signal: AbortSignal,
): Promise<SuggestedWindow> {
  const reaches: Exclude<Reach, string>[] = [];
  for (const { source } of await mirrorsOf(drill.source)) {
    const reach = await reachOfMirror({ ...drill, source }, signal).catch(keepThrown(DrillError));
    signal.throwIfAborted();
    if (reach instanceof DrillError) return off(`a listing failed: ${redact(reach.message)}`);
    if (typeof reach === "string") return off(reach);
    reaches.push(reach);
  }
  const { ms, cutShort } = reaches.reduce((shortest, each) => (each.ms < shortest.ms ? each : shortest));
  const restores = Math.max(...reaches.map((each) => each.restores));
  const firstRunMs = restores * (restoreMs ?? 0);
  const needsBudget = BUDGET_MARGIN * firstRunMs > defaultBudgetMs(restoreMs ?? 0);
  const span = formatDuration(ms);
  const pace = restoreMs !== null && `about ${formatAge(Math.max(1000, firstRunMs))} at this restore's pace`;
  const cost = joined([`The first run makes up to ${count(restores, "more restore")}`, pace]);
  const later = drill.source.type === "dump" ? "load only new dumps" : "make two for each new backup";
  return {
    span,
    budget: needsBudget ? `${Math.ceil((BUDGET_MARGIN * firstRunMs) / HOUR)}h` : undefined,
    remarks: [
      `The recovery window is ${span}, which would outlast the oldest full backup's expiry.`,
      ...(cutShort ? [`It is no longer because ${cutShort}`] : []),
      `${cost}, outside the RTO.`,
      `Later runs ${later}, and read a seventh of the window again.`,
    ],
  };
}

function off(reason: string): SuggestedWindow {
  return { remarks: [`The recovery window is off, since ${reason}`] };
}

function reachOfMirror(drill: Drill, signal: AbortSignal): Promise<Reach> {
  return withScope(async (scope) => {
    const listed = await readRepository(drill, scope, signal);
    const { recovery } = listed;
    if ("hasArchive" in recovery && !recovery.hasArchive) return "there is no WAL archive.";
    const [, second] = endsOfFullBackups(recovery).sort((a, b) => a - b);
    if (second === undefined) return "there is only one full backup, and nothing would be left once it expired.";
    let cutShort: string | undefined;
    // Each pass ends after the newest time that the listing shows to be beyond proof.
    for (let ms = spanSince(second); ms > 0; ) {
      const { window, proofsLeft, trouble } = await previewWindow(drill, listed, { limitMs: ms, signal });
      if (trouble) return `it could not be laid out: ${trouble.message}`;
      const gap = openGapsIn(window).findLast((span) => causeOf(span) !== "work-left");
      if (!gap) return { ms, restores: proofsLeft * ("hasArchive" in recovery ? 2 : 1), cutShort };
      const why = window.losses.find(({ name }) => name === gap.loss)?.message ?? gap.why;
      cutShort = `the times before ${formatInstant(gap.to)} cannot all be proved: ${why?.replace(/\.?$/, ".")}`;
      ms = Math.min(roundedDown(ms - 1), spanSince(microsOf(new Date(gap.to))));
    }
    return cutShort ?? "the second full backup has only just been taken.";
  });
}

/** Of today's cluster alone, since this machine may lack an older one's PostgreSQL. */
function endsOfFullBackups(recovery: ListedSource["recovery"]): Micros[] {
  if ("listing" in recovery) return recovery.own.dumps.map(({ takenAt }) => takenAt);
  return recovery.contents.clusters[0].backups
    .filter(({ kind }) => kind === "full")
    .map(({ endedBy, storedAt, startedBy }) => Math.max(endedBy ?? storedAt ?? 0, startedBy));
}

function spanSince(time: Micros): number {
  return roundedDown(Math.min(LONGEST_MS, Date.now() - time / 1000));
}

/** To whole days, hours or minutes. */
function roundedDown(ms: number): number {
  const unit = [DAY, HOUR, MINUTE].find((each) => ms >= each);
  return unit ? Math.floor(ms / unit) * unit : 0;
}
