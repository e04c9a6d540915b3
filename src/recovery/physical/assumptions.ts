import { isCold } from "../../backup/cold.ts";
import { formatLsn } from "../../core/lsn.ts";
import { count, nameSome } from "../../core/units.ts";
import { type Configuration, lackedByBackup, lackedEverywhere } from "../../postgres/configuration.ts";
import { inferredLibraries, namesOf } from "../../postgres/libraries.ts";
import { usesSsl } from "../../postgres/needed-files.ts";
import type { Candidates } from "../../result/assumptions.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import type { LoadedBase } from "./load.ts";
import type { RepositoryContents } from "./plan/listing.ts";
import type { ReplayPlan } from "./plan/plan.ts";
import type { PhysicalRepository } from "./plan/repository.ts";
import type { StopPoint } from "./stop.ts";

/** About memory only, or left at the default. */
const HARMLESS = /^(shared_buffers|huge_pages) |= (off|false|no|0|latest|pause)$|^recovery_target_inclusive = on$/i;

/** What the run had to supply or leave out, and a real recovery would trip on. */
export function aboutBackup({ base, configuration, context }: LoadedBase, drill: DrillSpec): Candidates {
  const { settings, isCompleted } = configuration;
  const absent = isCompleted ? [] : configuration.absent;
  const { libraries, carried } = context.profile;
  const { requirements } = context.prefetcher;
  const tablespaces = [...base.tablespaces, ...requirements.tablespaces].map(
    ({ oid, location }) => location ?? `oid ${oid}`,
  );
  const raised = Object.entries(context.control.parameters)
    .filter(
      ([name, was]) =>
        typeof was === "number" &&
        requirements.parameters.some((later) => Number(later[name as keyof typeof later]) > was),
    )
    .map(([name]) => name);
  const inferred = inferredLibraries(libraries);
  const uninstalled = namesOf(libraries, "absent");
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
        settings.get(name) && !(name in context.profile.tuning && context.profile.tuning[name] === settings.get(name)),
    )
    .map((name) => `${name} = ${settings.get(name)}`);
  const hazardous = overridden.filter((setting) => !HARMLESS.test(setting));
  return {
    procedure:
      drill.recovery === "tuned"
        ? "This RTO is for pgrehearse restore, which tunes PostgreSQL for replay and fetches WAL in advance. To time a recovery with production's settings, set recovery: as-configured."
        : absent.length > 0
          ? `Replay was not as configured: ${absent.join(", ")} could not be read, so PostgreSQL's defaults stood in. Set config: in the drill file${drill.production ? "" : ", or for drills production:"}.`
          : "Replay used production's memory and checkpoint settings and no read-ahead; unpacking and fetching were still pgrehearse's.",
    "files-cloned":
      base.isCloned === true &&
      "The backup's large files were cloned within one file system, which is quicker than copying them to another disk.",
    unverified:
      base.verified === null &&
      "The backup has no manifest or checksums, so a missing or altered file is noticed only if replay or a check reads it.",
    settings: `The copy ran on pgrehearse's settings and pg_hba.conf, so the backup's own were not tested${overridden.length > 0 ? `; overridden: ${overridden.join(", ")}` : ""}.`,
    "settings-hazardous":
      hazardous.length > 0 &&
      `The backup's configuration would stop or delay a recovery, or hide damage: ${hazardous.join(", ")}.`,
    ...aboutConfiguration(configuration),
    "libraries-inferred":
      inferred.length > 0 &&
      `The data needs ${inferred.join(", ")} in shared_preload_libraries, but no configuration file that was found says so.`,
    "libraries-absent":
      uninstalled.length > 0 &&
      `shared_preload_libraries names ${uninstalled.join(", ")}, which the sandbox lacks; a real server would not start without that.`,
    certificates:
      usesSsl(settings) &&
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

/** Debian's configuration is in no backup, so all that can be asked is that the drill knows where else it is. */
export function aboutConfiguration(configuration: Configuration): Candidates {
  const { suppliedBy, isCompleted } = configuration;
  const lacking = lackedByBackup(configuration);
  if (lacking.length === 0) return {};
  const lack = `The backup does not contain ${lacking.join(", ")}.`;
  const nowhere = lackedEverywhere(configuration);
  if (nowhere.length > 0 && suppliedBy)
    return {
      "configuration-absent": `${lack} The configuration that config: names lacks ${nowhere.join(", ")} too, or this user cannot read that. Put a copy beside ${suppliedBy}.`,
    };
  if (nowhere.length > 0 && !isCompleted)
    return {
      "configuration-absent": `${lack} A real recovery needs the configuration, so back it up too, and name it with config: in the drill file.`,
    };
  const standIn = suppliedBy
    ? ` The settings were read from ${suppliedBy}.`
    : nowhere.length > 0
      ? " Production told this drill its settings, which it cannot do once it is lost."
      : "";
  return {
    "configuration-elsewhere": `${lack}${standIn} A real recovery needs those files, and nothing shows that a copy of them would outlive production's machine.`,
  };
}

export function aboutArchive(
  { backup, route }: Pick<ReplayPlan, "backup" | "route">,
  stop: StopPoint | undefined,
  { index, geometry, backups }: PhysicalRepository,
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
    "archive-tail":
      "If the newest WAL never reached the archive, or was deleted from it, the only sign is a longer RPO. A drill finds that out only if production: in the drill file answers.",
    "partial-segment":
      final &&
      final.listedAs !== final.name &&
      `The unfinished ${final.listedAs} was replayed; PostgreSQL alone would ignore it.`,
    "bundled-wal":
      route.bundled.size > 0 &&
      `The archive lacks ${count(route.bundled.size, "segment")} that the recovery needed; the backup's own copies were used.`,
    "later-hole":
      !!stop &&
      hole > last &&
      hole < route.last &&
      `The archive has a hole after this target, at ${route.nameAt(hole)}; later points may be lost.`,
    "other-timelines":
      others.length > 0 && `The archive also has timeline ${others.join(", ")}, which this recovery did not follow.`,
    "abandoned-timeline":
      abandoned.length > 0 &&
      `The parent of timeline ${abandoned[0]?.timeline} went on after ${formatLsn(abandoned[0]?.begins ?? 0n)}; that WAL was not replayed.`,
    "other-backups": backups.length > 1 && `Only ${backup.label} was restored, of ${count(backups.length, "backup")}.`,
  };
}

/** Whatever the repository holds that no recovery of this cluster would use. */
export function aboutLeftOut({ clusters, pending }: RepositoryContents, own: PhysicalRepository): Candidates {
  const { unreadableWal = [] } = own.catalogue;
  const damaged = own.catalogue.damaged.filter((backup) => !isCold(backup));
  const labels = (backups: readonly { label: string }[]): string =>
    nameSome(
      backups.map(({ label }) => label),
      20,
    );
  const foreign = clusters.filter((cluster) => cluster !== own).flatMap(({ backups }) => backups);
  return {
    "damaged-backups": damaged.length > 0 && `These backups are damaged, and were not used: ${labels(damaged)}.`,
    "backup-pending":
      pending.length > 0 && `Left out, because their last WAL segment is not archived yet: ${labels(pending)}.`,
    "other-cluster":
      clusters.length > 1 &&
      !own.catalogue.isOneCluster &&
      `The repository also holds WAL${foreign.length > 0 ? ` and backups (${labels(foreign)})` : ""} of another cluster. Their files can have the same names, so give each cluster an archive of its own.`,
    "unreadable-wal":
      unreadableWal.length > 0 &&
      `These files are named like WAL segments, but cannot be read: ${nameSome(
        unreadableWal.map(({ path }) => path),
        5,
      )}.`,
  };
}
