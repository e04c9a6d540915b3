import { DrillError, keepThrown, UsageError } from "../../core/errors.ts";
import { formatLsn } from "../../core/lsn.ts";
import type { Primary } from "../../production/answer.ts";
import { askPrimary } from "../../production/ask.ts";
import { contenders } from "../../recovery/physical/plan/production.ts";
import type { Physical } from "../../recovery/physical/recovery.ts";
import { applicable } from "../../result/assumptions.ts";
import type { Assumption } from "../../result/report.ts";
import type { Drill } from "../file/schema.ts";
import type { RunLifecycle } from "../lifecycle.ts";
import type { TargetResult } from "../target-result.ts";
import { addressOf } from "./consult.ts";

/** An answer older than this is not what a cut-over list should begin with. */
const STALE_MS = 60_000;
const FENCE = "If the old primary may still be running, stop or fence it before you cut over.";

/**
 * Production, as a real recovery or an incident sees it. A rebuilt or half-dead server may answer at that address, so
 * it is asked beside the work, and nothing but warnings comes of it.
 */
export class ProductionOnlooker {
  private answer: Promise<Primary | Error> | undefined;
  private askedAtMs = 0;

  constructor(
    private readonly lifecycle: RunLifecycle,
    private readonly drill: Drill,
  ) {
    if (drill.production !== undefined) this.ask();
  }

  /** For a restore: the step that must come before all others, if the old primary is still there. */
  async fencingStep(result: TargetResult<Physical>): Promise<string | undefined> {
    if (this.answer && this.lifecycle.run.clock() - this.askedAtMs > STALE_MS) this.ask();
    const primary = await this.answer;
    if (!primary || primary instanceof Error || primary.systemId !== result.loaded?.context.control.systemId)
      return undefined;
    const takes = primary.isReadOnlyByDefault
      ? "It is read-only by default, but takes writes from any session that asks"
      : "It takes writes";
    return `Stop or fence the old primary, which still answers at ${primary.address}, on timeline ${primary.timeline} at ${formatLsn(primary.flushedLsn)}. ${takes}, and whatever it has not archived is not in this copy. Two primaries must never take traffic or archive at once.`;
  }

  /** Only a restore `replacesProduction`. In an incident it is still serving users, and must not be stopped. */
  async warnings(result: TargetResult<Physical>, { replacesProduction = false } = {}): Promise<Assumption[]> {
    const answer = await this.answer;
    if (!answer || this.lifecycle.watchdog.signal.aborted) return [];
    if (answer instanceof Error) {
      const advice = replacesProduction ? ` ${FENCE}` : "";
      return [{ id: "production-silent", text: `${answer.message} This command does not need it.${advice}` }];
    }
    return applicable({ "production-disagrees": await this.disagreement(answer, result) });
  }

  private ask(): void {
    this.askedAtMs = this.lifecycle.run.clock();
    this.answer = askPrimary(addressOf(this.drill), this.lifecycle.watchdog.signal).catch((error: unknown) =>
      error instanceof UsageError
        ? new Error(`The drill file's production cannot be used: ${error.message}.`)
        : keepThrown(Error)(error),
    );
  }

  private async disagreement(primary: Primary, result: TargetResult<Physical>): Promise<string | false> {
    const { plan, loaded, failure } = result;
    const server = `The server that takes writes at ${primary.address}`;
    const remedy = `If that is the real production, set timeline: ${primary.timeline} in the drill file.`;
    if (!plan)
      return failure?.code === "timeline-conflict" && `${server} is on timeline ${primary.timeline}. ${remedy}`;
    const systemId = loaded?.context.control.systemId ?? plan.backup.systemId ?? primary.systemId;
    if (systemId !== primary.systemId)
      return `${server} is another cluster than the backup's: its system identifier is ${primary.systemId}, not ${systemId}. It may have been upgraded or rebuilt.`;
    const timelines = await plan.repository.timelines().catch(keepThrown(DrillError));
    const shown = timelines instanceof DrillError ? [] : contenders(timelines).map(({ timeline }) => timeline);
    const followed = this.drill.timeline ?? (shown.length === 1 ? shown[0] : undefined) ?? primary.timeline;
    return (
      followed !== primary.timeline &&
      `${server} is on timeline ${primary.timeline}, but this run took timeline ${followed} for production's. ${remedy}`
    );
  }
}
