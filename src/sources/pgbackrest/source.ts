import { DrillError } from "../../core/errors.ts";
import type { Assumption } from "../../result/report.ts";
import { walPaceFor } from "../shared/fetch-wal.ts";
import { describeLeftOut } from "../shared/left-out.ts";
import { chooseMirror } from "../shared/mirrors.ts";
import type { Source, SourceContext } from "../source.ts";
import { type PgbackrestSpec, readRepositories } from "./config.ts";
import { readStanza } from "./info.ts";
import { readManifestHead } from "./manifest-head.ts";
import { Pgbackrest } from "./program.ts";
import { openRepoFiles } from "./repo-files.ts";
import { restore } from "./restore.ts";
import { PgbackrestWalArchive } from "./wal-archive.ts";

export async function openPgbackrest(spec: PgbackrestSpec, { scratchDir }: SourceContext): Promise<Source> {
  const repositories = await readRepositories(spec, process.env);
  const position = spec.repo && repositories.findIndex(({ number }) => number === spec.repo) + 1;
  if (position === 0) {
    const hint = `Set source.repo to ${repositories.map(({ number }) => number).join(" or ")}, or leave it out.`;
    throw new DrillError("source-unavailable", `${spec.config} describes no repo${spec.repo}.`, hint);
  }
  const { chosen, assumptions } = chooseMirror(
    repositories,
    position,
    (repo) => `repo${repo.number} (${repo.location})`,
  );
  return sourceFor(new Pgbackrest(chosen, spec.stanza, scratchDir), assumptions);
}

function sourceFor(program: Pgbackrest, otherRepositories: Assumption[]): Source {
  const files = openRepoFiles(program);
  let archive: PgbackrestWalArchive | null = null;
  let leftOut: Assumption[] = [];
  return {
    walPace: walPaceFor(files),
    async catalogue(signal) {
      const { archiveId, backups, damaged, superseded, offline } = await readStanza(program, signal);
      archive = new PgbackrestWalArchive(files, `archive/${program.stanza}/${archiveId}`);
      leftOut = [
        ...describeLeftOut("backup-superseded", superseded, "they are of the cluster before its stanza-upgrade"),
        ...describeLeftOut("backup-offline", offline, "a backup taken with --no-online has no WAL to replay"),
      ];
      const { wal, unreadableWal } = await archive.list(signal);
      for (const backup of backups.filter(({ startSegment }) => !wal.has(startSegment))) {
        backup.bundlesWal = (await readManifestHead(program, backup.label, signal))?.bundlesWal === true;
      }
      return { backups, damaged, wal, unreadableWal, isOneCluster: true, segmentBytes: null };
    },
    writeBase: (backup, destination) => restore(program, backup, destination),
    async fetchWal(names, folder, signal) {
      if (!archive) throw new Error("The catalogue has not been read.");
      await archive.fetch(names, folder, signal);
    },
    storedBy: async (name, signal) => (await archive?.storedBy(name, signal)) ?? null,
    facts: () => ({
      type: "pgbackrest",
      location: program.repository.location,
      remote: files.remote,
      retries: 0,
      hedges: 0,
    }),
    assumptions() {
      const syncing = program.eatmydata === null ? "" : ", with one sync at the end in place of one for each file";
      const text =
        `pgBackRest restored the base backup${syncing}. Its archive-get was not run: WAL was read ahead from the ` +
        "repository's files. A recovery with pgBackRest alone may be slower.";
      return [...otherRepositories, ...leftOut, { id: "archive-get", text }];
    },
    // Each program has ended by the time the call that started it settles.
    close: async () => {},
  };
}
