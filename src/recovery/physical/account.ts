import type { Backup } from "../../backup/catalogue.ts";
import { formatLsn } from "../../core/lsn.ts";
import { formatTime, timeOrNull } from "../../core/time.ts";
import { libraryNames } from "../../postgres/libraries.ts";
import { applicable } from "../../result/assumptions.ts";
import type { PassEvidence } from "../../result/pass-evidence.ts";
import type { RecoveryExtent } from "../../result/projection.ts";
import type { RecoveryFacts } from "../../result/report.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import { timelineAt } from "../../wal/history.ts";
import type { RecoveryAccount } from "../recovery.ts";
import { aboutArchive, aboutBackup, aboutLeftOut } from "./assumptions.ts";
import type { ReplayedServer } from "./cluster.ts";
import type { LoadedBase } from "./load.ts";
import { outboundInSettings } from "./outbound.ts";
import type { RepositoryContents } from "./plan/listing.ts";
import type { ReplayPlan } from "./plan/plan.ts";
import { descendsFrom } from "./plan/timeline-table.ts";

interface PhysicalProgress {
  plan: ReplayPlan;
  loaded?: LoadedBase;
  recovered?: ReplayedServer;
}

export function describeRecovery(
  progress: PhysicalProgress,
  contents: RepositoryContents,
  drill: DrillSpec,
): RecoveryAccount {
  const { plan, loaded, recovered } = progress;
  const stop = recovered?.stop;
  const followed = loaded?.context.prefetcher ?? plan;
  return {
    resolved: plan.resolved ?? (stop ? `lsn:${formatLsn(stop.lastRecord)}` : null),
    facts: factsOf(progress, drill),
    assumptions: applicable({
      ...(loaded && aboutBackup(loaded, drill)),
      ...aboutArchive(followed, stop, plan.repository),
      ...aboutLeftOut(contents, plan.repository),
    }),
    outbound: loaded ? outboundInSettings(loaded) : [],
    extent: recovered && extentOf(plan, recovered),
    evidence: evidenceOf(progress),
    preloaded: loaded && libraryNames(loaded.configuration.settings.get("shared_preload_libraries")),
  };
}

function evidenceOf({ plan, loaded, recovered }: PhysicalProgress): Partial<PassEvidence> {
  const { audit, backup, route, target } = plan;
  const listed = loaded && { chosen: formatLsn(backup.startLsn), restored: formatLsn(loaded.labelStart) };
  const evidence = { ...audit, backup: listed && { ...listed, files: loaded.base.verified?.files ?? null } };
  if (!recovered) return evidence;
  const { stop, replayLsn, timeline } = recovered;
  const asPaused = target.kind === "latest" ? undefined : "paused";
  return {
    ...evidence,
    position: { expected: formatLsn(stop.end), reached: formatLsn(replayLsn) },
    timeline:
      timeline === null ? asPaused : { followed: timeline, planned: timelineAt(route.lineage, stop.lastRecord) },
  };
}

function factsOf({ plan, loaded, recovered }: PhysicalProgress, drill: DrillSpec): RecoveryFacts {
  const { backup, route } = loaded?.context.prefetcher ?? plan;
  const { geometry } = route;
  const stop = recovered?.stop;
  return {
    backup: backup.label,
    backupStartedAt: formatTime(backup.startedBy),
    backupEndedAt: timeOrNull(backup.endedBy),
    postgresMajor: loaded?.context.profile.major ?? backup.postgresMajor,
    systemId: (loaded?.context.control.systemId ?? backup.systemId)?.toString(),
    timeline: stop ? timelineAt(route.lineage, stop.lastRecord) : route.timeline,
    lsn: stop ? formatLsn(stop.end) : null,
    lastCommitAt: timeOrNull(stop?.lastCommitAt),
    procedure: drill.recovery,
    baseBytes: loaded?.base.storedBytes ?? null,
    walBytes: recovered?.replayedBytes ?? null,
    restoredBytes: loaded?.base.restoredBytes ?? null,
    firstSegment: route.nameAt(geometry.segmentAt(backup.startLsn)),
    lastSegment: stop ? route.nameAt(geometry.segmentAt(stop.end - 1n)) : null,
    verified: loaded?.base.verified && {
      against: loaded.base.verified.against,
      files: loaded.base.verified.files?.matched ?? null,
    },
    pageCache: loaded?.base.pageCache ?? null,
    directory: null,
  };
}

/** From the listing alone: a backup serves until the next has ended, or until its WAL runs out. */
function extentOf({ backup, route, repository }: ReplayPlan, { recoveredTo }: ReplayedServer): RecoveryExtent {
  const { geometry } = route;
  const line = repository.backups.filter((each) => descendsFrom(route.lineage, each));
  const stretches = line.map((each, at) => {
    const next = line[at - 1];
    const reach = geometry.startOf(route.firstAbsent(geometry.segmentAt(each.endLsn ?? each.startLsn) + 1));
    const takeover = next ? (next.endLsn ?? next.startLsn) : reach;
    return {
      baseScale: scaleOf(each, backup),
      walBytes: Math.min(Number(takeover - each.startLsn), Number(reach - each.startLsn)),
    };
  });
  const [worst = { baseScale: 1, walBytes: 0 }] = stretches.sort((a, b) => b.walBytes - a.walBytes);
  const writtenInMs = (recoveredTo - backup.startedBy) / 1000;
  return { worst, writtenInMs: writtenInMs > 0 ? writtenInMs : null };
}

function scaleOf(other: Backup, restored: Backup): number {
  const size = (["restoredBytes", "storedBytes"] as const).find((kind) => other[kind] && restored[kind]);
  return size ? Number(other[size]) / Number(restored[size]) : 1;
}
