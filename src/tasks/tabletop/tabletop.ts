import { runbookAssumptions } from "../../drill/assumptions/runbook.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { assembleReport, failureOf } from "../../drill/report/assemble.ts";
import { judge } from "../../drill/report/objectives.ts";
import { Timeline } from "../../drill/timeline.ts";
import type { Failure, Phase, Report } from "../../result/report.ts";
import type { Run } from "../../result/run.ts";
import { tabletopAssumptions } from "./assumptions.ts";
import { type Beliefs, declaredBeliefs, withCatalogue } from "./beliefs.ts";

/** The paper exercise: arithmetic on what the team believes. It restores nothing and measures nothing. */
export async function runTabletop(run: Run, drill: Drill): Promise<Report> {
  let beliefs = declaredBeliefs(drill);
  let failure: Failure | null = null;
  try {
    if (beliefs.throughput !== null && beliefs.size === null) beliefs = await withCatalogue(beliefs, drill, run.signal);
  } catch (error) {
    failure = failureOf(run, error);
  }
  const phases = new Timeline(run)
    .phases(drill.tabletop.phases)
    .map((phase) => (phase.name === "fetch" ? { ...phase, bytes: beliefs.size } : phase));
  // Without the size that it asked for, a total would leave out the very term that the exercise is about.
  const sizeUnknown = beliefs.throughput !== null && beliefs.size === null;
  const rto = paperRto(phases, beliefs, drill.objectives.rto);
  const inDoubt = failure !== null || (sizeUnknown && rto.objective?.status === "met");
  return assembleReport(run, drill, {
    kind: "tabletop",
    failure,
    source: beliefs.source,
    target: { requested: drill.targets[0].requested, resolved: null, seed: null },
    phases,
    rto: inDoubt ? { ...rto, totalMs: null, objective: judge(drill.objectives.rto, null) } : rto,
    rpo: paperRpo(beliefs, drill.objectives.rpo),
    assumptions: [...tabletopAssumptions(drill, beliefs, rto), ...runbookAssumptions(drill)],
  });
}

function paperRto(phases: readonly Phase[], { size, throughput }: Beliefs, limitMs: number | undefined): Report["rto"] {
  const lowerBoundMs = size === null || throughput === null ? null : Math.round((size / throughput) * 1000);
  const counted = ({ name, durationMs }: Phase): number | null =>
    name === "fetch" && lowerBoundMs !== null ? Math.max(lowerBoundMs, durationMs ?? 0) : durationMs;
  const terms = phases.flatMap((phase) => counted(phase) ?? []);
  const totalMs = terms.length > 0 ? terms.reduce((sum, ms) => sum + ms) : null;
  const excludes = phases.filter((phase) => counted(phase) === null).map(({ name }) => name);
  return { writableMs: null, measuredMs: null, totalMs, lowerBoundMs, excludes, objective: judge(limitMs, totalMs) };
}

/** The worst case: the disaster comes just before the next WAL file is archived or, without WAL, the next backup. */
function paperRpo({ hasWal, walEvery, backupEvery }: Beliefs, limitMs: number | undefined): Report["rpo"] {
  const ms = hasWal ? walEvery : backupEvery;
  return { ms, basis: ms === null ? "untested" : "declared", newestRecordAt: null, objective: judge(limitMs, ms) };
}
