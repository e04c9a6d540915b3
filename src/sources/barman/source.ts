import type { BaseDestination, WrittenBase } from "../../backup/base-writer.ts";
import type { Backup, Catalogue } from "../../backup/catalogue.ts";
import { writeChain } from "../../backup/chain.ts";
import type { Assumption, SourceFacts } from "../../result/report.ts";
import type { SourceSpec } from "../../spec/source.ts";
import { openStorage } from "../../storage/open.ts";
import type { Storage } from "../../storage/storage.ts";
import { walPaceFor } from "../shared/fetch-wal.ts";
import { describeLeftOut } from "../shared/left-out.ts";
import { chooseMirror } from "../shared/mirrors.ts";
import type { Source } from "../source.ts";
import { chainOf, describeChains } from "./chain.ts";
import { type StoredBackup, survey } from "./scan.ts";
import { writeOne } from "./stored-backup.ts";
import { unsupported } from "./unsupported.ts";
import { BarmanWalArchive } from "./wal-archive.ts";

export async function openBarman(spec: Extract<SourceSpec, { type: "barman" }>): Promise<Source> {
  const { chosen, assumptions } = chooseMirror(spec.path, spec.mirror, String);
  return new BarmanSource(await openStorage(chosen), assumptions);
}

/** A Barman server's folder or barman-cloud's prefix, read without Barman, whose own commands write to it. */
class BarmanSource implements Source {
  readonly walPace: Source["walPace"];
  private readonly wal: BarmanWalArchive;
  private stored: StoredBackup[] = [];
  private leftOut: string[] = [];

  constructor(
    private readonly storage: Storage,
    private readonly otherMirrors: Assumption[],
  ) {
    this.walPace = walPaceFor(storage);
    this.wal = new BarmanWalArchive(storage);
  }

  async catalogue(signal: AbortSignal): Promise<Catalogue> {
    // Backups are found first, so that the WAL listed afterwards covers every one of them.
    const { stored, damaged, leftOut } = await survey(this.storage, signal);
    await this.wal.list(signal);
    // The status lags until `barman cron` runs, and for ever in a copy that a hook uploaded.
    const waiting = stored.filter(({ awaitedSegment }) => awaitedSegment && !this.wal.names.has(awaitedSegment));
    this.stored = stored.filter((each) => !waiting.includes(each));
    this.leftOut = [...leftOut, ...waiting.map(({ backup }) => `${backup.label} (WAITING_FOR_WALS)`)];
    const { backups, broken } = describeChains(this.stored);
    const segmentBytes = this.stored.at(-1)?.segmentBytes ?? null;
    return { backups, damaged: [...damaged, ...broken], wal: this.wal.names, segmentBytes };
  }

  async writeBase(backup: Backup, destination: BaseDestination): Promise<WrittenBase> {
    const last = this.stored.find((each) => each.backup.label === backup.label);
    if (!last) throw new Error(`The backup ${backup.label} is not in the catalogue.`);
    const chain = chainOf(last, this.stored);
    for (const { backup, unsupported: kind } of chain) if (kind) throw unsupported(`The backup ${backup.label}`, kind);
    return writeChain(this.storage, { backup, members: chain }, destination, writeOne);
  }

  fetchWal(names: readonly string[], folder: string, signal: AbortSignal): Promise<void> {
    return this.wal.fetch(names, folder, signal);
  }

  facts(): SourceFacts {
    const { location, remote } = this.storage;
    return { type: "barman", location, remote, ...this.storage.counters() };
  }

  assumptions(): Assumption[] {
    const leftOut = describeLeftOut("backup-unfinished", this.leftOut, "Barman has not finished them");
    return [...this.otherMirrors, ...leftOut];
  }

  async close(): Promise<void> {
    this.storage.close();
  }
}
