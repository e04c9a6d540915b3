import { availableParallelism, totalmem } from "node:os";
import { formatLsn } from "../../core/lsn.ts";
import { HUMAN_PHASES } from "../../core/phases.ts";
import { count, formatBytes, formatDuration } from "../../core/units.ts";
import type { ReplayPlan } from "../../recovery/physical/plan/plan.ts";
import type { PhysicalRepository } from "../../recovery/physical/plan/repository.ts";
import type { Restoration } from "../../recovery/physical/restoration.ts";
import { applicable, type Candidates } from "../../result/assumptions.ts";
import type { Assumption, Phase } from "../../result/report.ts";
import type { Attempt } from "../attempt.ts";
import type { Session } from "../session.ts";
import { runbookAssumptions } from "./runbook.ts";

/** What this run did not test, and what it had to supply that a real recovery would trip on. */
export function deriveAssumptions(attempt: Attempt, phases: readonly Phase[], session: Session): Assumption[] {
  const { drill, source, repository, restoration } = session;
  return [
    ...phases.flatMap(aboutPhase),
    ...applicable(aboutConditions(attempt, session)),
    ...(restoration ? applicable(aboutBackup(restoration)) : []),
    ...(repository && attempt.plan
      ? applicable(aboutArchive(attempt, restoration?.site.survey ?? attempt.plan, repository))
      : []),
    ...(source?.assumptions() ?? []),
    ...(attempt.inventory?.assumptions ?? []),
    ...(attempt.verification?.assumptions ?? []),
    ...runbookAssumptions(drill),
  ];
}

function aboutPhase({ name, basis, durationMs }: Phase): Assumption[] {
  if (basis === "measured" || !HUMAN_PHASES.includes(name)) return [];
  const text =
    durationMs === null
      ? `Nobody timed the ${name} phase, so the RTO leaves it out.`
      : `The ${name} phase is declared to take ${formatDuration(durationMs)}; nobody timed it.`;
  return [{ id: `phase-${name}`, text }];
}

function aboutConditions(
  { stepped, directory }: Attempt,
  { drill, source, provision, restoration }: Session,
): Candidates {
  const sandbox = provision?.facts;
  const rehearsal = directory === undefined;
  const local = source?.facts().remote === false;
  return {
    stepped:
      stepped &&
      "This target shares one restore with others, so it claims no RTO and its phases are those of the shared restore so far.",
    hardware:
      rehearsal &&
      `Times are this machine's (${count(availableParallelism(), "core")}, ${formatBytes(totalmem())} of memory); the one on the bad day may differ.`,
    provision:
      rehearsal && !!sandbox && `The provision phase timed a ${sandbox.type} sandbox, not getting a new server.`,
    "local-storage":
      rehearsal &&
      local &&
      "The repository was read from this machine's file system; remote storage may be slower or out of reach.",
    "page-cache":
      rehearsal &&
      local &&
      restoration?.base.pageCache === "warm" &&
      "The backup was read from the page cache; from disk it would take longer.",
    credentials: rehearsal && "Whoever recovers will have this run's access to the repository, and its keys.",
    "sandbox-fallback":
      sandbox?.type === "namespace" &&
      drill.sandbox.image &&
      `The image ${drill.sandbox.image} could not be used; this machine's PostgreSQL ran instead.`,
    binaries:
      !!sandbox &&
      `The copy ran on PostgreSQL ${sandbox.postgresVersion}; production's minor version and extensions were not compared with it.`,
    procedure:
      restoration &&
      (drill.recovery === "tuned"
        ? "Replay was tuned and WAL fetched ahead, so this RTO holds for pgrehearse restore; recovery: as-configured measures one without it."
        : "Replay used the backup's own memory and checkpoint settings and no read-ahead; unpacking and fetching were still pgrehearse's."),
    application: "No application was connected to the copy under load, and no replica was rebuilt.",
  };
}

function aboutBackup({ base, configuration, site }: Restoration): Candidates {
  const { settings, absent } = configuration;
  const { libraries, carried } = site.profile;
  const { needs } = site.survey;
  const tablespaces = [...base.tablespaces, ...needs.tablespaces].map(({ oid, location }) => location ?? `oid ${oid}`);
  const raised = Object.entries(site.control.parameters)
    .filter(
      ([name, was]) =>
        typeof was === "number" && needs.parameters.some((later) => Number(later[name as keyof typeof later]) > was),
    )
    .map(([name]) => name);
  const timezone = settings.get("timezone");
  const overridden = [
    "shared_buffers",
    "huge_pages",
    "recovery_min_apply_delay",
    "ignore_checksum_failure",
    "zero_damaged_pages",
    "ignore_invalid_pages",
  ]
    .concat([...settings.keys()].filter((name) => name.startsWith("recovery_target")))
    .filter(
      (name) =>
        settings.get(name) && !(name in site.profile.tuning && site.profile.tuning[name] === settings.get(name)),
    )
    .map((name) => `${name} = ${settings.get(name)}`);
  return {
    unverified:
      base.verifiedBy === null &&
      "The backup has no manifest or checksums, so a missing or altered file shows only if replay or a check meets it.",
    settings: `The copy ran on our settings and pg_hba.conf, so the backup's own were not tested${overridden.length > 0 ? `; overridden: ${overridden.join(", ")}` : ""}.`,
    "configuration-absent":
      absent.length > 0 &&
      `The backup does not contain ${absent.join(", ")}; a real recovery needs that configuration from elsewhere.`,
    "libraries-absent":
      libraries.absent.length > 0 &&
      `shared_preload_libraries names ${libraries.absent.join(", ")}, which the sandbox lacks; a real server would not start without that.`,
    certificates:
      /^(on|true|yes|1)$/i.test(settings.get("ssl") ?? "") &&
      `SSL was off; a real server needs ${settings.get("ssl_cert_file") ?? "server.crt"} and its key.`,
    timezone:
      !!timezone &&
      !carried.timezone &&
      !/^(etc\/)?(utc|gmt)$/i.test(timezone) &&
      `The sandbox does not know the time zone ${timezone}; checks ran in UTC.`,
    "limits-raised":
      raised.length > 0 &&
      `The primary raised ${raised.join(", ")} after the backup; a hot standby on the backup's settings would stop there.`,
    tablespaces:
      tablespaces.length > 0 &&
      `Tablespaces were restored away from their paths in production: ${tablespaces.join(", ")}.`,
  };
}

function aboutArchive(
  { stop }: Attempt,
  { backup, route }: Pick<ReplayPlan, "backup" | "route">,
  { catalogue, index, geometry, backups }: PhysicalRepository,
): Candidates {
  const first = geometry.segmentAt(backup.startLsn);
  const last = stop ? geometry.segmentAt(stop.end - 1n) : -1;
  const [final] = last < 0 ? [] : route.files(last, last);
  const hole = route.firstAbsent(first);
  const others = index.timelines.filter(
    (timeline) => timeline > backup.timeline && !route.lineage.some((own) => own.timeline === timeline),
  );
  const abandoned = route.lineage.slice(1).filter(({ begins }, at) => {
    const parent = route.lineage[at]?.timeline ?? 0;
    return begins > backup.startLsn && (index.spansOf(parent).at(-1)?.last ?? 0) > geometry.segmentAt(begins);
  });
  return {
    "archive-tail": "WAL that never reached the archive, or was lost from its end, shows only in the RPO.",
    "partial-segment":
      final &&
      final.listedAs !== final.name &&
      `The unfinished ${final.listedAs} was replayed; PostgreSQL alone would ignore it.`,
    "bundled-wal":
      route.bundled.size > 0 &&
      `The archive lacks ${count(route.bundled.size, "segment")} that came inside the backup instead.`,
    "later-hole":
      !!stop &&
      hole > last &&
      hole < route.last &&
      `The archive has a hole after this target, at ${route.nameAt(hole)}; later points may be lost.`,
    "other-timelines":
      others.length > 0 && `The archive also has timeline ${others.join(", ")}, which this recovery did not follow.`,
    "abandoned-timeline":
      abandoned.length > 0 &&
      `The parent of timeline ${abandoned[0]?.timeline} went on after ${formatLsn(abandoned[0]?.begins ?? 0n)}; that WAL was not replayed. Set timeline: if the parent is production.`,
    "other-backups": backups.length > 1 && `Only ${backup.label} was restored, of ${count(backups.length, "backup")}.`,
    "damaged-backups":
      catalogue.damaged.length > 0 &&
      `Not used, because damaged: ${catalogue.damaged.map(({ label }) => label).join(", ")}.`,
  };
}
