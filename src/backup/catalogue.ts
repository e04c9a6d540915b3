import type { Lsn } from "../core/lsn.ts";
import type { Micros } from "../core/time.ts";
import type { WalArchive } from "../wal/archive.ts";

/** One finished backup, as far as the repository tells without unpacking it. Null means not recorded. */
export interface Backup {
  /** Its folder name or the tool's label. */
  label: string;
  kind: "full" | "differential" | "incremental";
  /** The labels of all the backups that it needs, where the tool tells. */
  buildsOn?: string[];
  postgresMajor: number | null;
  systemId: bigint | null;
  timeline: number;
  /** Where replay starts, and the name of the segment that holds it. */
  startLsn: Lsn;
  startSegment: string;
  /** Where the copy becomes consistent. */
  endLsn: Lsn | null;
  /** The timeline on which it ends, if known: a standby can follow a promotion in the middle of a backup. */
  endTimeline?: number;
  /** It carries the WAL between the two, so the archive need not. */
  bundlesWal?: boolean;
  /** Times by which it had certainly started and certainly ended: whole seconds are rounded up. */
  startedBy: Micros;
  endedBy: Micros | null;
  /** For a backup that records no end: when its last file was stored. That is by the store's clock, so the WAL is asked first. */
  storedAt?: Micros;
  /** Its size in the repository and once restored, with the backups it builds on. */
  storedBytes: number | null;
  restoredBytes: number | null;
}

/** Something that is meant to be a finished backup but cannot be described. */
export interface DamagedBackup {
  label: string;
  /** A sentence naming the file. */
  problem: string;
  /** The best evidence of when it was taken, to tell whether it would have been chosen. */
  takenAt: Micros | null;
  /** It is in a form that we cannot open, such as an encrypted tar. It may be sound, so it is not to be blamed. */
  isUnreadable?: boolean;
  /** What would make it readable. */
  hint?: string;
  /** Set if it is unreadable only because it is in cold storage. */
  isCold?: true;
}

export interface UnreadableWal {
  /** PostgreSQL's name for the file that it is named after. */
  name: string;
  path: string;
}

/** What a repository held when it was listed. */
export interface Catalogue {
  backups: Backup[];
  damaged: DamagedBackup[];
  /** Every name that matches `WAL_FILE`. */
  wal: ReadonlySet<string>;
  /** What in the archive is named after a WAL file, but cannot be read as one. One being written does not count. */
  unreadableWal?: UnreadableWal[];
  /** The tool refuses another cluster's WAL, so the archive need not be searched for it. */
  isOneCluster?: boolean;
  /** The clusters that this one replaced, newest first, where the tool keeps each one's WAL apart. */
  superseded?: { catalogue: Catalogue; archive: WalArchive }[];
  /** The tool has recorded that another cluster replaced this one. */
  isSuperseded?: boolean;
  /** Null when the tool does not record it; the WAL then tells. */
  segmentBytes: number | null;
}

/** The last byte of WAL that a backup is known to need. */
export function lastByteOf({ startLsn, endLsn }: Backup): Lsn {
  return endLsn === null ? startLsn : endLsn - 1n;
}

/** Oldest first, by where they end, since a clock can be wrong. */
export function inWalOrder(a: Backup, b: Backup): number {
  return (
    (a.endTimeline ?? a.timeline) - (b.endTimeline ?? b.timeline) ||
    Number(lastByteOf(a) - lastByteOf(b)) ||
    a.startedBy - b.startedBy
  );
}
