import type { BaseDestination, WrittenBase } from "../../backup/base-writer.ts";
import type { Backup, Catalogue } from "../../backup/catalogue.ts";
import { DrillError } from "../../core/errors.ts";
import type { Assumption, SourceFacts } from "../../result/report.ts";
import { walPaceFor } from "../shared/fetch-wal.ts";
import { describeLeftOut } from "../shared/left-out.ts";
import { chooseMirror } from "../shared/mirrors.ts";
import type { Source, SourceContext } from "../source.ts";
import { type PgbackrestSpec, readRepositories } from "./config.ts";
import { readStanza } from "./info.ts";
import { readManifestHead } from "./manifest-head.ts";
import { Pgbackrest } from "./program.ts";
import { openRepoFiles, type RepoFiles } from "./repo-files.ts";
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
  return new PgbackrestSource(new Pgbackrest(chosen, spec.stanza, scratchDir), assumptions);
}

class PgbackrestSource implements Source {
  readonly walPace: Source["walPace"];
  private readonly files: RepoFiles;
  private archive: PgbackrestWalArchive | null = null;
  private leftOut: Assumption[] = [];

  constructor(
    private readonly program: Pgbackrest,
    private readonly otherRepositories: Assumption[],
  ) {
    this.files = openRepoFiles(program);
    this.walPace = walPaceFor(this.files);
  }

  async catalogue(signal: AbortSignal): Promise<Catalogue> {
    const { archiveId, backups, damaged, superseded, offline } = await readStanza(this.program, signal);
    this.archive = new PgbackrestWalArchive(this.files, `archive/${this.program.stanza}/${archiveId}`);
    this.leftOut = [
      ...describeLeftOut("backup-superseded", superseded, "they are of the cluster before its stanza-upgrade"),
      ...describeLeftOut("backup-offline", offline, "a backup taken with --no-online has no WAL to replay"),
    ];
    const wal = await this.archive.list(signal);
    for (const backup of backups.filter(({ startSegment }) => !wal.has(startSegment))) {
      backup.bundlesWal = (await readManifestHead(this.program, backup.label, signal))?.bundlesWal === true;
    }
    return { backups, damaged, wal, segmentBytes: null };
  }

  writeBase(backup: Backup, destination: BaseDestination): Promise<WrittenBase> {
    return restore(this.program, backup, destination);
  }

  async fetchWal(names: readonly string[], folder: string, signal: AbortSignal): Promise<void> {
    if (!this.archive) throw new Error("The catalogue has not been read.");
    await this.archive.fetch(names, folder, signal);
  }

  facts(): SourceFacts {
    const { location } = this.program.repository;
    return { type: "pgbackrest", location, remote: this.files.remote, retries: 0, hedges: 0 };
  }

  assumptions(): Assumption[] {
    const syncing = this.program.eatmydata === null ? "" : ", with one sync at the end in place of one for each file";
    const text =
      `pgBackRest restored the base backup${syncing}. Its archive-get was not run: WAL was read ahead from the ` +
      "repository's files. A recovery with pgBackRest alone may be slower.";
    return [...this.otherRepositories, ...this.leftOut, { id: "archive-get", text }];
  }

  /** Each program has ended by the time the call that started it settles. */
  async close(): Promise<void> {}
}
