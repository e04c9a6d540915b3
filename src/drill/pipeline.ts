import { validateChecks } from "../checks/verify.ts";
import type { Server } from "../postgres/server.ts";
import type { GameDay } from "../result/game-day.ts";
import type { Report } from "../result/report.ts";
import type { Run } from "../result/run.ts";
import type { BrowserPort } from "../services/ports.ts";
import { noteChangeOfCluster } from "./assumptions/cluster-change.ts";
import { withSettledFindings } from "./assumptions/settled.ts";
import { withLimitsOfWindow } from "./assumptions/window.ts";
import { rememberDumps } from "./dump-dates.ts";
import type { Drill } from "./file/schema.ts";
import { RunLifecycle } from "./lifecycle.ts";
import type { PipelineOptions, PublishedReport } from "./options.ts";
import { withProductionsAnswer } from "./production/consult.ts";
import { holdAgainstProduction } from "./production/standing.ts";
import { withDefaultRpo } from "./report/objectives.ts";
import { openRepository } from "./stages/open.ts";
import { recoverTargets } from "./stages/recover.ts";
import { withRecoverable } from "./stages/recoverable.ts";
import { checkServiceFiles } from "./stages/serve.ts";
import { judgeTarget, measureRpo, type TargetResult } from "./target-result.ts";
import { sourceInTurn } from "./turn.ts";
import type { CoveredTargets } from "./window/window.ts";

/** Walks people through their steps on a game day. An interruption ends any wait, and is not thrown. */
export interface Attendant {
  beforeRestore(): Promise<void>;
  /** The copy stays up until this resolves. */
  afterRestore(result: TargetResult, soFar: Report): Promise<void>;
  record(): GameDay;
  close(): void;
}

export interface DrillOptions extends PipelineOptions {
  /** A label that overrides the choice of backup. */
  backup?: string;
  /** Makes the run a game day, which takes a single target. */
  attend?(run: Run): Attendant;
  /** Gets the copy once the report is published; the copy goes when this resolves. */
  keep?(server: Server, browserPorts?: BrowserPort[]): Promise<void>;
}

/** One drill, with a report for each of its targets whatever happens. It throws only a UsageError. */
export function runDrill(written: Drill, options: DrillOptions): Promise<PublishedReport[]> {
  const { backup, attend, keep } = options;
  const asWritten = !written.isAimed && backup === undefined && !keep && !attend;
  return RunLifecycle.around(written, { ...options, isRehearsal: asWritten }, async (lifecycle) => {
    const source = lifecycle.turn?.source ?? (await sourceInTurn(written, options.signal));
    const drill = { ...written, source, objectives: withDefaultRpo(written.objectives) };
    const { run } = lifecycle;
    await validateChecks(drill);
    await checkServiceFiles(drill);
    const attendant = attend?.(run);
    lifecycle.scope.defer(() => attendant?.close());
    await attendant?.beforeRestore();
    const lostAt = attendant ? new Date() : run.startedAt;

    const warn = (text: string): void => run.emit({ type: "note", level: "warn", text });
    const asked = await withProductionsAnswer(drill, run.signal, warn);
    const repository = await openRepository(lifecycle, asked);
    const results = await recoverTargets(repository, drill.targets, { backup, keepsServices: !!(keep ?? attend) });
    await rememberDumps(drill, repository.recovery, run.signal, warn);
    const standing = await holdAgainstProduction({ repository, results, lostAt, writtenRpoMs: written.objectives.rpo });
    const rpo = standing?.rpo ?? (await measureRpo(repository.recovery, lostAt, drill));
    const judge = (result: TargetResult): Report =>
      judgeTarget(run, "drill", asked, result, { rpo, standing, gameDay: attendant?.record() });

    const [first] = results as [TargetResult];
    if (attendant) {
      // People may keep the copy up for hours, and tonight's scheduled run must not wait for them.
      lifecycle.unlock();
      await attendant.afterRestore(first, judge(first));
    }
    const rehearsal = { asWritten, targets: results.length, expectEveryMs: drill.metrics.expectEvery };
    const judged = results.map((result) => ({ ...judge(result), rehearsal }));
    const ofTargets = {
      repository,
      results,
      reports: await noteChangeOfCluster(run, drill, withSettledFindings(judged, drill)),
    };
    const { reports: covered, afterwards }: CoveredTargets =
      drill.objectives.window === undefined
        ? ofTargets
        : await (await import("./window/window.ts")).coverWindow(lifecycle, drill, ofTargets);
    const reports = await withRecoverable(
      repository,
      covered.map((report) => withLimitsOfWindow(report, drill)),
    );
    const kept = keep && !options.signal.aborted ? first.recovered : undefined;
    if (!kept && !afterwards) await lifecycle.cleanUp();
    const published = await lifecycle.publish(reports, { keepsLock: afterwards !== undefined });
    if (afterwards) {
      options.observer.tell(`${drill.name}: going on with the recovery window`);
      options.observer.tell(`${drill.name}: ${await afterwards()}`);
    }
    if (kept) await keep?.(first.served?.server ?? kept.server, first.served?.browserPorts);
    return published;
  });
}
