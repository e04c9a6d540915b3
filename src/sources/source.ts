import type { BaseWriter } from "../backup/base-writer.ts";
import type { Catalogue } from "../backup/catalogue.ts";
import type { DumpStore } from "../backup/dump/dump.ts";
import type { DumpSighting } from "../backup/dump/sighting.ts";
import type { Assumption, SourceFacts } from "../result/report.ts";
import type { Outages } from "../storage/outage.ts";
import type { WalArchive } from "../wal/archive.ts";

/** A repository of base backups and WAL. */
export interface Source extends AnySource, WalArchive, BaseWriter {
  /** Lists backups and WAL; comes before any other call. An unreadable repository is `source-unavailable`. */
  catalogue(signal: AbortSignal): Promise<Catalogue>;
}

export interface DumpRepository extends AnySource, DumpStore {}

/** One backup tool's repository. It is only ever read. */
export interface AnySource {
  /** Where it read from and how that went, so far. */
  facts(): SourceFacts;
  /** What using this source leaves untested, such as the mirrors not chosen. */
  assumptions(): Assumption[];
  /** Changes when any object of this listed backup is written again or removed. A source that cannot tell lacks it. */
  stampBackup?(label: string, signal: AbortSignal): Promise<bigint>;
  /** Ends its connections and programs. */
  close(): Promise<void>;
}

export interface SourceContext {
  /** An empty, owner-only folder of this run, for the locks, logs and spool of any program we drive. */
  scratchDir: string;
  /** The drill file's folder, in which the user's commands run. */
  drillDir: string;
  /** Without it, a store that goes away is not waited for. */
  outages?: Outages;
  /** What the drill's earlier runs saw of a repository of dumps. */
  earlierDumps?: readonly DumpSighting[];
}
