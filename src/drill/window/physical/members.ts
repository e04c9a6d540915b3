import { type Backup, type DamagedBackup, inWalOrder } from "../../../backup/catalogue.ts";
import { isCold } from "../../../backup/cold.ts";
import { ifThrown } from "../../../core/errors.ts";
import type { Lsn } from "../../../core/lsn.ts";
import type { Micros } from "../../../core/time.ts";
import { certainEnd } from "../../../recovery/physical/plan/choose.ts";
import type { RepositoryContents } from "../../../recovery/physical/plan/listing.ts";
import type { PhysicalRepository } from "../../../recovery/physical/plan/repository.ts";
import type { BackupEntry } from "../../../state/window-ledger.ts";
import { ColdObject } from "../../../storage/storage.ts";
import type { Route } from "../../../wal/route.ts";
import { idOf, type LedgerBook } from "../book.ts";

/** A base backup that can have a place in the window. */
export interface Member {
  id: string;
  /** With its end, once a restore has shown that. */
  backup: Backup;
  cluster: PhysicalRepository;
  /** Known only from the ledger. It keeps the proofs that it has, and can get no more. */
  isCold: boolean;
}

/** The repository's backups, with what the ledger remembers of them. */
export class Members {
  /** Each cluster's in the order of its WAL. */
  readonly all: Member[] = [];
  /** Those that the listing cannot describe. */
  readonly undescribed: DamagedBackup[] = [];
  private readonly byId: Map<string | undefined, Member>;

  constructor(
    private readonly clusters: RepositoryContents["clusters"],
    book: LedgerBook,
  ) {
    for (const cluster of clusters)
      for (const backup of cluster.backups.toReversed()) this.addListed(backup, cluster, book);
    for (const listed of new Set(clusters.flatMap(({ catalogue }) => catalogue.damaged)))
      this.addUnlisted(listed, book);
    this.byId = new Map(this.all.map((member) => [member.id, member]));
    this.sort();
  }

  named(id: string | undefined): Member | undefined {
    return this.byId.get(id);
  }

  between(earlier: Member, later: Member): Member[] {
    return this.all.slice(this.all.indexOf(earlier) + 1, this.all.indexOf(later));
  }

  /** Backups that overlap may turn out to end in another order than they began. */
  noteEnd(member: Member, endLsn: Lsn): void {
    if (member.backup.endLsn !== null) return;
    member.backup = { ...member.backup, endLsn };
    this.sort();
  }

  private addListed(backup: Backup, cluster: PhysicalRepository, book: LedgerBook): void {
    const id = idOf(backup.label, backup.startedBy);
    const described = book.ledger.backups[id]?.described;
    const known = described && backupFrom(described);
    const isSame = known?.startLsn === backup.startLsn && known.startedBy === backup.startedBy;
    // Another backup has taken its name on the same day.
    if (known && !isSame) book.forgetBackup(id);
    const endLsn = backup.endLsn ?? (isSame ? known.endLsn : null);
    this.all.push({ id, backup: { ...backup, endLsn }, cluster, isCold: false });
  }

  private addUnlisted(listed: DamagedBackup, { ledger }: LedgerBook): void {
    const [id, entry] = Object.entries(ledger.backups).findLast(([, it]) => it.described?.label === listed.label) ?? [];
    if (!isCold(listed) || !id || !entry?.described) {
      this.undescribed.push(listed);
      return;
    }
    const backup = backupFrom(entry.described);
    const { clusters } = this;
    const cluster = clusters.find(({ catalogue }) => catalogue.wal.has(backup.startSegment)) ?? clusters[0];
    this.all.push({ id, backup, cluster, isCold: true });
  }

  private sort(): void {
    const { clusters } = this;
    this.all.sort(
      (a, b) => clusters.indexOf(a.cluster) - clusters.indexOf(b.cluster) || inWalOrder(a.backup, b.backup),
    );
  }
}

/** The ledger's entry for a backup's objects as they are now. */
export async function entryOf(book: LedgerBook, { id, backup }: Member): Promise<BackupEntry> {
  const { label, kind, buildsOn, timeline, endTimeline, startSegment, bundlesWal, startedBy, endedBy } = backup;
  const entry = book.entryOf(id, await book.stampOf([...(buildsOn ?? []), label], backup.startLsn));
  const positions = {
    startLsn: String(backup.startLsn),
    endLsn: backup.endLsn === null ? null : String(backup.endLsn),
  };
  const times = { startedBy, endedBy, storedAt: backup.storedAt };
  entry.described = { label, kind, buildsOn, timeline, endTimeline, startSegment, bundlesWal, ...positions, ...times };
  return entry;
}

function backupFrom(described: NonNullable<BackupEntry["described"]>): Backup {
  const { startLsn, endLsn } = described;
  return {
    ...described,
    startLsn: BigInt(startLsn),
    endLsn: endLsn === null ? null : BigInt(endLsn),
    postgresMajor: null,
    systemId: null,
    storedBytes: null,
    restoredBytes: null,
  };
}

/** Only a restore can tell when it ended, as with a `command` source that lists no more than it must. */
export function isEndUnknown({ backup, isCold }: Member): boolean {
  return !isCold && backup.endLsn === null && backup.endedBy === null && backup.storedAt === undefined;
}

/** The earliest time that is certain to lie after its end. */
export async function servesFrom(member: Member, route: Route): Promise<Micros> {
  const { cluster, backup } = member;
  if (isEndUnknown(member)) return backup.startedBy;
  // If no record after its end has a time, the last one before it is as late as the data goes.
  const end = certainEnd(cluster, route, backup).then((time) => time ?? cluster.newestTime(route, backup));
  return Math.max((await end.catch(ifThrown(ColdObject, backup.storedAt))) ?? 0, backup.startedBy);
}
