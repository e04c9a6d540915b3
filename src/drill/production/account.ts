import { DrillError } from "../../core/errors.ts";
import { formatLsn } from "../../core/lsn.ts";
import { nameSome } from "../../core/units.ts";
import type { Production } from "../../production/answer.ts";
import { archiverTrouble } from "../../production/archive-end.ts";
import { compareContents, compareDatabases, compareSoftware } from "../../production/likeness.ts";
import type { ReplayPlan } from "../../recovery/physical/plan/plan.ts";
import type { RecoveryAccount, RecoveryPlan } from "../../recovery/recovery.ts";
import { applicable, type Candidates } from "../../result/assumptions.ts";
import type { PassEvidence } from "../../result/pass-evidence.ts";
import type { Assumption, Failure, Report, SandboxFacts } from "../../result/report.ts";
import { hasWalArchive } from "../../sources/registry.ts";
import type { Target } from "../../spec/target.ts";
import type { Drill } from "../file/schema.ts";
import { isPhysical, type Repository, type UnlistedRepository } from "../stages/open.ts";
import type { VerifiedCopy } from "../stages/verify.ts";
import { otherCluster } from "./line.ts";
import type { ArchiveStanding } from "./standing.ts";

/** Dead rows, unlogged tables and temporary files make production somewhat larger than its own restored backup. */
const SAME_SIZE = 1.25;
/** An unused database differs from its template by its caches. */
const EMPTY_BYTES = 2 ** 20;

/** How far one target got. */
interface TargetProgress {
  target: Target;
  repository?: Repository | UnlistedRepository;
  plan?: RecoveryPlan;
  sandbox?: SandboxFacts;
  verified?: VerifiedCopy;
  failure?: Failure;
}

/** Production's part of one target's report, and of the judge's evidence. */
export interface ProductionAccount {
  facts?: Report["production"];
  evidence: Partial<PassEvidence>;
  assumptions: Assumption[];
  /** The ids of the assumptions that its answer does away with. */
  lifts: string[];
  /** What a backup of production would take up in the repository, if that is much more than this one. */
  storedBytes?: number;
}

export function describeProduction(
  drill: Drill,
  result: TargetProgress,
  account: RecoveryAccount | undefined,
  standing: ArchiveStanding | undefined,
): ProductionAccount {
  const { answer: production } = drill;
  if (!production) return { evidence: {}, assumptions: [], lifts: [] };
  if (production instanceof DrillError) {
    const isOutranked = Boolean(result.failure ?? result.verified?.failure);
    return {
      evidence: { asksProduction: true, production: { fault: production } },
      assumptions: applicable({ "production-unavailable": isOutranked && production.message }),
      lifts: [],
    };
  }
  const { systemId, timeline, flushedLsn, version, databases, unanswered } = production;
  const sizes = databases?.map(({ bytes }) => bytes ?? Number.NaN) ?? [Number.NaN];
  const sizeBytes = sizes.reduce((sum, bytes) => sum + bytes, 0) || null;
  const isDump = account?.evidence.isDump === true;
  const isOwnCluster = isDump || account?.facts.systemId === String(systemId);
  // The minor version matters most when replay has failed, and then there is no copy to ask for the rest.
  const hasSandbox = isOwnCluster && result.sandbox !== undefined;
  const isCompared = hasSandbox && result.verified?.survey !== undefined;
  const { restoredBytes, baseBytes } = account?.facts ?? {};
  const growth = isOwnCluster && !isDump && sizeBytes && restoredBytes ? sizeBytes / restoredBytes : 0;
  const isEndChecked = standing !== undefined && hasWalArchive(drill.source);
  return {
    facts: {
      systemId: String(systemId),
      timeline,
      lsn: formatLsn(flushedLsn),
      version,
      transactionsBehind: standing?.transactionsBehind ?? null,
      walBytesBehind: standing?.walBytesBehind ?? null,
      sizeBytes,
    },
    evidence: { asksProduction: true, production: { fault: faultOf(production, result, account, standing) } },
    assumptions: applicable({
      "archiver-failing": archiverTrouble(production),
      ...standing?.findings,
      "timeline-left-behind": aboutLeftBehind(production, result),
      ...(hasSandbox && aboutLikeness(production, drill, result, account)),
      "likeness-unknown":
        hasSandbox &&
        !isCompared &&
        "The copy could not be queried, so its extensions, collations and databases were not compared with production's.",
      "databases-undumped": account && aboutUndumped(production, drill, result, account),
      "production-unanswered": unanswered.length > 0 && `Production did not tell ${unanswered.join("; nor ")}.`,
    }),
    lifts: [
      ...(hasSandbox ? ["binaries"] : []),
      ...(isEndChecked ? ["archive-tail"] : []),
      ...(standing && (drill.timeline ?? timeline) === timeline ? ["other-timelines", "abandoned-timeline"] : []),
    ],
    storedBytes: growth > SAME_SIZE ? growth * (baseBytes ?? Number(restoredBytes)) : undefined,
  };
}

/** A tar tells its cluster only once it is unpacked. An earlier target may rightly be an earlier cluster's. */
function faultOf(
  production: Production,
  { repository, plan }: TargetProgress,
  account: RecoveryAccount | undefined,
  standing: ArchiveStanding | undefined,
): DrillError | null {
  if (!repository || !isPhysical(repository) || !account) return null;
  const { backup, systemId } = account.facts;
  const isNewestCluster = (plan as ReplayPlan).repository === repository.recovery.contents.clusters[0];
  if (isNewestCluster && systemId !== undefined && systemId !== String(production.systemId))
    return otherCluster(backup, systemId, production);
  if (standing) return standing.fault;
  return new DrillError(
    "source-unavailable",
    "The repository's newest backup cannot be opened, so nothing shows that it is production's.",
    "pgrehearse backups says what is wrong with it.",
  );
}

function aboutLeftBehind(production: Production, { repository, plan }: TargetProgress): string | false {
  if (!repository || !isPhysical(repository) || !plan) return false;
  const { repository: followed, route } = plan as ReplayPlan;
  return (
    followed.leftBehind.has(route.timeline) &&
    `This target lies on timeline ${route.timeline}, which production's timeline ${production.timeline} does not descend from. Only the repository shows that it was production then.`
  );
}

/** What was in the databases at an earlier target is no business of today's production. */
function aboutLikeness(
  production: Production,
  drill: Drill,
  { sandbox, verified, target }: TargetProgress,
  account: RecoveryAccount | undefined,
): Candidates {
  const software = compareSoftware(production, sandbox?.postgresVersion ?? "", verified?.survey);
  if (target.kind !== "latest") return software;
  const isDump = account?.evidence.isDump === true;
  // Beside the one that a dump holds, the copy has the empty databases that initdb makes.
  const extensions =
    isDump && production.database !== drill.database ? undefined : verified?.survey?.installed.extensions;
  return {
    ...software,
    ...compareContents(production, extensions, account?.preloaded),
    ...(!isDump && compareDatabases(production, verified?.survey)),
  };
}

function aboutUndumped(
  { databases = [] }: Production,
  drill: Drill,
  { verified, target }: TargetProgress,
  { undumped }: RecoveryAccount,
): string | false {
  if (!undumped || !verified?.survey || target.kind !== "latest") return false;
  const inCopy = verified.survey.databases;
  const smallest = Math.min(...databases.map(({ bytes = 0 }) => bytes));
  const isPostgresUsed = databases.some(({ name, bytes = 0 }) => name === "postgres" && bytes > smallest + EMPTY_BYTES);
  // initdb gave the copy an empty one, whatever the dump is of.
  const isRestored = (name: string): boolean =>
    name === "postgres" ? !isPostgresUsed || drill.database === name : inCopy.includes(name);
  const names = undumped(databases.map(({ name }) => name)).filter((name) => !isRestored(name));
  return names.length > 0 && `No dump in this repository is of these databases of production: ${nameSome(names, 50)}.`;
}
