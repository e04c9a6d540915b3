import { posix } from "node:path";
import type { BaseDestination, WrittenBase } from "../../backup/base-writer.ts";
import type { Backup, Catalogue } from "../../backup/catalogue.ts";
import { type Chain, writeChain } from "../../backup/chain.ts";
import type { Assumption, SourceFacts } from "../../result/report.ts";
import type { SourceSpec } from "../../spec/source.ts";
import { openStorage } from "../../storage/open.ts";
import type { Storage } from "../../storage/storage.ts";
import { walPaceFor } from "../shared/fetch-wal.ts";
import { describeLeftOut } from "../shared/left-out.ts";
import { chooseMirror } from "../shared/mirrors.ts";
import type { Source } from "../source.ts";
import { linkChains } from "./chain.ts";
import type { DescribedBackup } from "./describe.ts";
import { discover, findTar, isTarName } from "./discover.ts";
import { survey } from "./scan.ts";
import { writeOne } from "./stored-backup.ts";
import { FlatWalArchive } from "./wal-archive.ts";

export async function openBasebackup(spec: Extract<SourceSpec, { type: "basebackup" }>): Promise<Source> {
  const copies = spec.backups.map((backups, index) => ({ backups, wal: spec.wal?.[index] ?? spec.wal?.[0] }));
  const { chosen, assumptions } = chooseMirror(copies, spec.mirror, (copy) => copy.backups);
  const tar = isTarName(chosen.backups) ? posix.basename(chosen.backups) : null;
  const backups = await openStorage(tar ? posix.dirname(chosen.backups) : chosen.backups);
  return new BasebackupSource(backups, tar, chosen.wal ? await openStorage(chosen.wal) : null, assumptions);
}

/** What pg_basebackup wrote, beside a flat WAL archive. */
class BasebackupSource implements Source {
  readonly walPace: Source["walPace"];
  private chains: Chain<DescribedBackup>[] = [];
  private walFolder: FlatWalArchive | null = null;
  private leftOut: Assumption[] = [];

  constructor(
    private readonly backups: Storage,
    /** Set when the drill names one tar and not a folder. */
    private readonly onlyTar: string | null,
    private readonly archive: Storage | null,
    private readonly otherMirrors: Assumption[],
  ) {
    this.walPace = walPaceFor(archive ?? backups);
  }

  async catalogue(signal: AbortSignal): Promise<Catalogue> {
    const emptyFolders: string[] = [];
    // Backups are found first, so that the WAL listed afterwards covers every one of them.
    const candidates = this.onlyTar
      ? [await findTar(this.backups, this.onlyTar, signal)]
      : await discover(this.backups, this.archive?.location, signal, (path) => emptyFolders.push(path));
    this.walFolder = this.archive && (await FlatWalArchive.list(this.archive, signal));
    const found = await survey({ storage: this.backups, wal: this.walFolder }, candidates, signal);
    const { chains, broken } = linkChains(found.stored);
    this.chains = chains;
    this.leftOut = [
      ...describeLeftOut("backup-unfinished", found.unfinished, "pg_basebackup seems to be still writing"),
      ...describeLeftOut("backup-empty", emptyFolders, "they are empty folders, such as a failed pg_basebackup leaves"),
      ...describeLeftOut("not-a-backup", found.unrelated, "a tar from pg_basebackup begins with backup_label"),
    ];
    return {
      backups: chains.map((chain) => chain.backup),
      damaged: [...found.damaged, ...broken],
      wal: this.walFolder?.names ?? new Set(),
      segmentBytes: null,
    };
  }

  async writeBase(backup: Backup, destination: BaseDestination): Promise<WrittenBase> {
    const chain = this.chains.find((known) => known.backup.label === backup.label);
    if (!chain) throw new Error(`The backup ${backup.label} is not in the catalogue.`);
    return writeChain(this.backups, chain, destination, (reading, { candidate }, to) =>
      writeOne(reading, candidate, to),
    );
  }

  async fetchWal(names: readonly string[], folder: string, signal: AbortSignal): Promise<void> {
    if (!this.walFolder) throw new Error("There is no WAL archive to fetch from.");
    await this.walFolder.fetch(names, folder, signal);
  }

  facts(): SourceFacts {
    const [base, wal] = [this.backups.counters(), this.archive?.counters()];
    return {
      type: "basebackup",
      location: this.onlyTar ? `${this.backups.location}/${this.onlyTar}` : this.backups.location,
      remote: this.backups.remote || this.archive?.remote === true,
      retries: base.retries + (wal?.retries ?? 0),
      hedges: base.hedges + (wal?.hedges ?? 0),
    };
  }

  assumptions(): Assumption[] {
    const text = "The drill names no WAL archive, so nothing committed after the backup ended can be recovered.";
    return [...this.otherMirrors, ...this.leftOut, ...(this.archive ? [] : [{ id: "no-wal-archive", text }])];
  }

  async close(): Promise<void> {
    this.backups.close();
    this.archive?.close();
  }
}
