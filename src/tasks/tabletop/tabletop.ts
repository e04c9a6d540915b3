import { type Beliefs, declaredBeliefs, withCatalogue } from "../../drill/assumptions/beliefs.ts";
import { runbookAssumptions } from "../../drill/assumptions/runbook.ts";
import { tabletopAssumptions } from "../../drill/assumptions/tabletop.ts";
import { aboutAcceptedLosses } from "../../drill/assumptions/window.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { RunLifecycle } from "../../drill/lifecycle.ts";
import type { PipelineOptions, PublishedReport } from "../../drill/options.ts";
import { describePhases } from "../../drill/phase-timer.ts";
import { assembleReport, failureOf } from "../../drill/report/assemble.ts";
import { objectiveOf } from "../../drill/report/objectives.ts";
import { judge } from "../../drill/stages/judge.ts";
import type { Failure, Phase, Report } from "../../result/report.ts";
import type { Run } from "../../result/run.ts";

/** The paper exercise: arithmetic on what the team believes. It restores nothing and measures nothing. */
export function runTabletop(drill: Drill, options: PipelineOptions): Promise<PublishedReport[]> {
  return RunLifecycle.around(drill, options, async (lifecycle) =>
    lifecycle.publish([await reckon(lifecycle.run, drill)]),
  );
}

export async function reckon(run: Run, drill: Drill): Promise<Report> {
  let beliefs = declaredBeliefs(drill);
  let failure: Failure | undefined;
  try {
    if (beliefs.throughput !== null && beliefs.size === null) beliefs = await withCatalogue(beliefs, drill, run.signal);
  } catch (error) {
    failure = failureOf(run, error);
  }
  const phases = describePhases(new Map(), drill.tabletop.phases, drill.services.length > 0).map((phase) =>
    phase.name === "fetch" ? { ...phase, bytes: beliefs.size } : phase,
  );
  // Without the size that it asked for, a total would leave out the very term that the exercise is about.
  const sizeUnknown = beliefs.throughput !== null && beliefs.size === null;
  const rto = paperRto(phases, beliefs, drill.objectives.rto);
  const inDoubt = failure !== undefined || (sizeUnknown && rto.objective?.status === "met");
  const findings = {
    kind: "tabletop" as const,
    source: beliefs.source,
    target: { requested: drill.targets[0].requested, resolved: null, seed: null },
    phases,
    rto: inDoubt ? { ...rto, totalMs: null, objective: objectiveOf(drill.objectives.rto, null) } : rto,
    rpo: paperRpo(beliefs, drill.objectives.rpo),
    assumptions: [
      ...tabletopAssumptions(drill, beliefs, rto),
      ...aboutAcceptedLosses(drill),
      ...runbookAssumptions(drill),
    ],
  };
  const objectives = { rto: findings.rto.objective, rpo: findings.rpo.objective };
  return assembleReport(run, drill, findings, judge("tabletop", { objectives }, failure));
}

function paperRto(phases: readonly Phase[], { size, throughput }: Beliefs, limitMs: number | undefined): Report["rto"] {
  const lowerBoundMs = size === null || throughput === null ? null : Math.round((size / throughput) * 1000);
  const counted = ({ name, durationMs }: Phase): number | null =>
    name === "fetch" && lowerBoundMs !== null ? Math.max(lowerBoundMs, durationMs ?? 0) : durationMs;
  const terms = phases.flatMap((phase) => counted(phase) ?? []);
  const totalMs = terms.length > 0 ? terms.reduce((sum, ms) => sum + ms) : null;
  const excludes = phases.filter((phase) => counted(phase) === null).map(({ name }) => name);
  return {
    writableMs: null,
    measuredMs: null,
    totalMs,
    lowerBoundMs,
    excludes,
    objective: objectiveOf(limitMs, totalMs),
  };
}

/** The worst case: the disaster comes just before the next WAL file is archived or, without WAL, the next backup. */
function paperRpo({ hasWal, walEvery, backupEvery }: Beliefs, limitMs: number | null | undefined): Report["rpo"] {
  const ms = hasWal ? walEvery : backupEvery;
  return {
    ms,
    basis: ms === null ? "untested" : "declared",
    newestRecordAt: null,
    objective: objectiveOf(limitMs, ms),
  };
}
