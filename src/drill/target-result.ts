import { messageOf } from "../core/errors.ts";
import type { LoadedBackup, Recovery, RecoveryAccount, RecoveryTypes } from "../recovery/recovery.ts";
import { usableMemory } from "../recovery/server/profile.ts";
import { skippedResult } from "../result/check.ts";
import { type GameDay, stepsThatEnded } from "../result/game-day.ts";
import type { PassEvidence } from "../result/pass-evidence.ts";
import type { Assumption, Failure, Phase, Report, SandboxFacts } from "../result/report.ts";
import type { Run } from "../result/run.ts";
import { skippedService } from "../result/services.ts";
import type { Served } from "../services/serve.ts";
import type { Target } from "../spec/target.ts";
import { aboutBackupAge, aboutConditions } from "./assumptions/conditions.ts";
import { runbookAssumptions, timedBy } from "./assumptions/runbook.ts";
import { aboutAcceptedLosses } from "./assumptions/window.ts";
import type { Drill } from "./file/schema.ts";
import { describePhases, type PhaseSpans, withoutEstimates } from "./phase-timer.ts";
import { describeProduction } from "./production/account.ts";
import type { ArchiveStanding } from "./production/standing.ts";
import { project } from "./projection/project.ts";
import { workOf } from "./projection/rates.ts";
import { assembleReport, failureOf, type ReportFindings } from "./report/assemble.ts";
import { isBrokenOff, withPeoplesAssumptions, withPeoplesTimes } from "./report/game-day.ts";
import { type MeasuredRpo, measuredRpo, measuredRto, type WallClock } from "./report/objectives.ts";
import type { RestoreSite } from "./restore-site.ts";
import { judge } from "./stages/judge.ts";
import type { Repository, UnlistedRepository } from "./stages/open.ts";
import type { VerifiedCopy } from "./stages/verify.ts";

/** What the stages returned for one target. A stage that did not finish has no entry, and so gives no evidence. */
export type TargetResult<T extends RecoveryTypes = RecoveryTypes> = Readonly<{
  target: Target;
  repository?: Repository<Recovery<T>> | UnlistedRepository;
  plan?: T["plan"];
  site?: RestoreSite;
  sandbox?: SandboxFacts;
  loaded?: LoadedBackup<T>;
  recovered?: T["server"];
  verified?: VerifiedCopy;
  served?: Served;
  wall?: WallClock;
  spans?: PhaseSpans;
  /** It shares its restore with other targets. */
  shared?: boolean;
  /** What ended a stage early. */
  failure?: Failure;
  /** What only the command can tell of the run. */
  assumptions?: Assumption[];
  /** The parts of a report that only one command fills in. */
  own?: Pick<Report, "cutover" | "discarded" | "culprit" | "salvage" | "extract"> & { directory?: string };
}>;

/** How far the repository's newest data lags behind the moment of the loss. An RPO is never guessed. */
export async function measureRpo(recovery: Recovery | undefined, lostAt: Date, drill: Drill): Promise<MeasuredRpo> {
  try {
    return { lostAt, rpo: measuredRpo(lostAt, (await recovery?.newestDataAt()) ?? null, drill.objectives.rpo) };
  } catch (error) {
    return { lostAt, rpo: measuredRpo(lostAt, null, drill.objectives.rpo), whyNot: messageOf(error) };
  }
}

/** A target that shared its restore has no phases of its own. */
function projectFrom(
  account: RecoveryAccount | undefined,
  phases: Phase[],
  rto: Report["rto"],
  drill: Drill,
  { shared }: TargetResult,
  productionBytes: number | undefined,
): Partial<ReturnType<typeof project>> {
  const work = account && !shared && workOf(phases, rto, account.facts);
  if (!work || !account.extent) return {};
  const size = drill.tabletop.size ?? productionBytes;
  return project({ work, extent: account.extent, phases, size, memoryBytes: usableMemory(drill) });
}

/** The report of one target, with the verdict that its evidence supports. */
export function judgeTarget(
  run: Run,
  kind: Report["kind"],
  drill: Drill,
  result: TargetResult,
  { rpo: measured, gameDay, standing }: { rpo?: MeasuredRpo; gameDay?: GameDay; standing?: ArchiveStanding } = {},
): Report {
  const { target, plan, sandbox, verified, repository } = result;
  const { directory = null, ...own } = result.own ?? {};
  const spans = result.spans ?? repository?.phases.spans() ?? new Map();
  const described = describePhases(spans, drill.tabletop.phases, drill.services.length > 0 || drill.leavesOutServices);
  const phases = kind === "restore" ? withoutEstimates(described) : withPeoplesTimes(described, gameDay);
  const source = repository?.source?.facts() ?? null;
  const account = plan && repository?.recovery?.describe({ ...result, plan });
  const production = describeProduction(drill, result, account, standing);
  const pageCache = source?.remote === false ? (account?.facts.pageCache ?? null) : null;
  const wall = result.wall ?? { writableMs: null, measuredMs: null };
  const rto = measuredRto(phases, wall, drill.objectives.rto, {
    isBrokenOff: isBrokenOff(gameDay),
    isRehearsal: kind === "drill",
  });
  const { lostAt = run.startedAt, rpo = measuredRpo(lostAt, null, drill.objectives.rpo), whyNot } = measured ?? {};
  const { projection = null, assumptions: aboutProjection = [] } =
    kind === "drill" ? projectFrom(account, phases, rto, drill, result, production.storedBytes) : {};
  const services = result.served?.services ?? drill.services.map(skippedService);
  const findings: ReportFindings = {
    ...(kind === "drill" && { projection }),
    kind,
    source,
    sandbox: sandbox ?? null,
    target: { requested: target.requested, resolved: account?.resolved ?? null, seed: plan?.seed ?? null },
    recovery: account ? { ...account.facts, pageCache, directory } : null,
    phases,
    rto,
    rpo,
    ...(production.facts && { production: production.facts }),
    checks: [
      ...(verified?.checks ?? drill.checks.map((check) => skippedResult({ database: drill.database, ...check }))),
      ...(drill.skippedChecks ?? []),
    ],
    ...(services.length > 0 && { services }),
    outbound: [...(account?.outbound ?? []), ...(verified?.outbound ?? [])],
    ...own,
    ...(gameDay && { gameDay }),
  };
  findings.assumptions = [
    ...aboutConditions(findings, drill, {
      shared: result.shared,
      whyNoRpo: whyNot,
      scratch: repository?.workspace?.root,
    }),
    ...(drill.warnings ?? []),
    ...aboutAcceptedLosses(drill),
    ...(result.assumptions ?? []),
    ...aboutBackupAge(findings, drill, lostAt),
    ...aboutProjection,
    ...(account?.assumptions ?? []),
    // Outside drills the mirrors are compared, and the result says what came of that.
    ...(repository?.source?.assumptions() ?? []).filter(({ id }) => kind === "drill" || id !== "other-repositories"),
    ...(verified?.assumptions ?? []),
    ...production.assumptions,
    ...(kind === "restore" ? [] : runbookAssumptions(drill, timedBy(phases, gameDay))),
  ].filter(({ id }) => !production.lifts.includes(id));
  if (gameDay) findings.assumptions = withPeoplesAssumptions(findings.assumptions, phases, gameDay);
  const failedSteps = stepsThatEnded(gameDay, "failed").map(({ title }) => `"${title}"`);
  const evidence: Partial<PassEvidence> = {
    ...account?.evidence,
    ...production.evidence,
    isolation: sandbox?.isolation ?? undefined,
    examination: verified && {
      ...verified,
      services,
      declared: drill.checks.map(({ name }) => name).filter((name) => !verified.excused.includes(name)),
    },
    objectives: { rto: rto.objective, rpo: rpo.objective, whyNoRpo: whyNot, failedSteps },
  };
  const interruption = stepsThatEnded(gameDay, "interrupted")[0] && failureOf(run, run.signal.reason);
  return assembleReport(run, drill, findings, judge(kind, evidence, result.failure ?? interruption));
}
