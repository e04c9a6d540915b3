import type { Catalogue, DamagedBackup } from "../../backup/catalogue.ts";
import { blamesBackup, DrillError, ifThrown } from "../../core/errors.ts";
import type { Assumption, SourceTool } from "../../result/report.ts";
import { ColdObject } from "../../storage/storage.ts";
import type { WalArchive } from "../../wal/archive.ts";
import { walPaceFor } from "../shared/fetch-wal.ts";
import { describeLeftOut } from "../shared/left-out.ts";
import { type ChosenMirror, chooseMirror } from "../shared/mirrors.ts";
import { listUntilSure } from "../shared/second-look.ts";
import { stampBelow } from "../shared/stamps.ts";
import type { Source, SourceContext } from "../source.ts";
import { type PgbackrestSpec, readRepositories, refuseRepeatedOptions } from "./config.ts";
import { readStanza, type StanzaBackups, type StanzaCluster } from "./info.ts";
import { readManifestHead } from "./manifest-head.ts";
import { Pgbackrest } from "./program.ts";
import { openRepoFiles, type RepoFiles } from "./repo-files.ts";
import { restore } from "./restore.ts";
import { describeTargetTime } from "./target-time.ts";
import { PgbackrestWalArchive } from "./wal-archive.ts";

export async function openPgbackrest(spec: PgbackrestSpec, { scratchDir, outages }: SourceContext): Promise<Source> {
  const repositories = await readRepositories(spec, process.env);
  const position = spec.repo && repositories.findIndex(({ number }) => number === spec.repo) + 1;
  if (position === 0) {
    const hint = `Set source.repo to ${repositories.map(({ number }) => number).join(" or ")}, or leave it out.`;
    throw new DrillError("source-unavailable", `${spec.config} describes no repo${spec.repo}.`, hint);
  }
  const { chosen, ...others } = chooseMirror(
    repositories,
    position,
    (repo) => repo.location,
    (repo) => `repo${repo.number} (${repo.location})`,
  );
  refuseRepeatedOptions(chosen);
  const waiter = chosen.localPath === null ? outages?.of(chosen.location) : undefined;
  return sourceFor(new Pgbackrest(chosen, spec.stanza, scratchDir, waiter), others);
}

/** A proxy can pass on a cut response as though it were whole, so the repository is blamed only for a repeat. */
function againIfBlamed<T>(read: () => Promise<T>): Promise<T> {
  return read().catch((error: unknown) =>
    error instanceof DrillError && blamesBackup(error.code) ? read() : Promise.reject(error),
  );
}

function sourceFor(program: Pgbackrest, others: Omit<ChosenMirror<unknown>, "chosen">): Source {
  const files = openRepoFiles(program);
  let archive: WalArchive | null = null;
  let leftOut: Assumption[] = [];
  let writtenBy = new Map<string, string>();
  const versions: { ran?: string | null; wrote?: string } = {};
  return {
    walPace: walPaceFor(files),
    async catalogue(signal) {
      versions.ran ??= await program.version(signal);
      const targetTime = describeTargetTime(program.repository, versions.ran);
      const list = (): Promise<StanzaBackups> => againIfBlamed(() => readStanza(program, signal));
      // A backup that is finished or expired changes backup.info, so the listing is all the state there is.
      const { superseded, offline, changing, ...current } = await listUntilSure(list, async () => null, signal);
      writtenBy = current.writtenBy;
      // Until the new cluster has a backup, an earlier one's must not pass for production's.
      const [usable, unusable] = current.backups.length > 0 ? [superseded, []] : [[], superseded];
      const labels = unusable.flatMap(({ backups }) => backups.map(({ label }) => label));
      leftOut = [
        ...targetTime,
        ...changing,
        ...describeLeftOut("backup-superseded", labels, "they are of the cluster before its stanza-upgrade"),
        ...describeLeftOut("backup-offline", offline, "a backup taken with --no-online has no WAL to replay"),
      ];
      const { catalogue, archive: own } = await listCluster(program, files, current, signal);
      archive = own;
      const earlier: ListedCluster[] = [];
      for (const cluster of usable) earlier.push(await listCluster(program, files, cluster, signal));
      for (const each of earlier) each.catalogue.isSuperseded = true;
      // With no other backup, they would be reported as none at all.
      const unreplayable = current.backups.length > 0 ? [] : offline.map(takenOffline);
      return { ...catalogue, damaged: [...catalogue.damaged, ...unreplayable], superseded: earlier };
    },
    writeBase(backup, destination) {
      versions.wrote = writtenBy.get(backup.label);
      return restore(program, backup, destination);
    },
    async fetchWal(names, folder, signal) {
      if (!archive) throw new Error("The catalogue has not been read.");
      await archive.fetchWal(names, folder, signal);
    },
    storedBy: async (name, signal) => (await archive?.storedBy?.(name, signal)) ?? null,
    stampWal: async (names, signal) => (await archive?.stampWal?.(names, signal)) ?? 0n,
    stampBackup: (label, signal) => stampBelow(files.walkFiles, `backup/${program.stanza}/${label}`, signal),
    facts: () => ({
      type: "pgbackrest",
      location: program.repository.location,
      mirrors: others.mirrors,
      remote: files.remote,
      retries: 0,
      hedges: 0,
      tools: (["ran", "wrote"] as const).flatMap((role): SourceTool[] => {
        const version = versions[role];
        return version ? [{ name: "pgBackRest", version, role }] : [];
      }),
    }),
    assumptions() {
      const syncing = program.eatmydata === null ? "" : ", with one sync at the end in place of one for each file";
      const text =
        `pgBackRest restored the base backup${syncing}. Its archive-get was not run: WAL was read ahead from the ` +
        "repository's files. A recovery with pgBackRest alone may be slower.";
      return [...others.assumptions, ...leftOut, { id: "archive-get", text }];
    },
    // Each program has ended by the time the call that started it settles.
    close: async () => {},
  };
}

interface ListedCluster {
  catalogue: Catalogue;
  archive: WalArchive;
}

async function listCluster(
  program: Pgbackrest,
  files: RepoFiles,
  { archiveId, backups, damaged }: StanzaCluster,
  signal: AbortSignal,
): Promise<ListedCluster> {
  const stored = new PgbackrestWalArchive(files, `archive/${program.stanza}/${archiveId}`);
  const { wal, unreadableWal } = await stored.list(signal);
  for (const backup of backups.filter(({ startSegment }) => !wal.has(startSegment))) {
    // A cold manifest leaves it unknown, and is reported if that backup is restored.
    const manifest = await readManifestHead(program, backup.label, signal).catch(ifThrown(ColdObject, undefined));
    if (manifest !== undefined) backup.bundlesWal = manifest?.bundlesWal === true;
  }
  return {
    catalogue: { backups, damaged, wal, unreadableWal, isOneCluster: true, segmentBytes: null },
    archive: {
      walPace: walPaceFor(files),
      fetchWal: (names, folder, lane) => againIfBlamed(() => stored.fetch(names, folder, lane)),
      storedBy: (name, lane) => stored.storedBy(name, lane),
      stampWal: (names, lane) => stored.stamp(names, lane),
    },
  };
}

function takenOffline(label: string): DamagedBackup {
  return {
    label,
    problem: "it was taken with --no-online, and so has no backup_label.",
    takenAt: null,
    isUnreadable: true,
    hint: "It may be sound: test it with pgbackrest restore. Only backups of a running server can be drilled.",
  };
}
