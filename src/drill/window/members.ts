import { type Backup, type DamagedBackup, lastByteOf } from "../../backup/catalogue.ts";
import { isCold } from "../../backup/cold.ts";
import { ifThrown } from "../../core/errors.ts";
import type { Micros } from "../../core/time.ts";
import { certainEnd } from "../../recovery/physical/plan/choose.ts";
import type { RepositoryContents } from "../../recovery/physical/plan/listing.ts";
import type { PhysicalRepository } from "../../recovery/physical/plan/repository.ts";
import type { BackupEntry, Ledger } from "../../state/window-ledger.ts";
import { ColdObject } from "../../storage/storage.ts";
import type { Route } from "../../wal/route.ts";
import { idOf, type LedgerBook } from "./book.ts";

/** A base backup that can have a place in the window. */
export interface Member {
  id: string;
  /** With its end, once a restore has shown that. */
  backup: Backup;
  cluster: PhysicalRepository;
  /** Known only from the ledger. It keeps the proofs that it has, and can get no more. */
  isCold: boolean;
}

/** Each cluster's backups in the order of its WAL, and those that the listing cannot describe. */
export function membersOf(
  { clusters }: RepositoryContents,
  { backups: entries }: Ledger,
): { members: Member[]; undescribed: DamagedBackup[] } {
  const members = clusters.flatMap((cluster) =>
    cluster.backups.toReversed().map((backup): Member => {
      const id = idOf(backup.label, backup.startedBy);
      const known = entries[id]?.described;
      const endLsn = known && BigInt(known.startLsn) === backup.startLsn ? backupFrom(known).endLsn : null;
      return { id, backup: { ...backup, endLsn: backup.endLsn ?? endLsn }, cluster, isCold: false };
    }),
  );
  const undescribed: DamagedBackup[] = [];
  for (const listed of clusters[0].catalogue.damaged) {
    const remembered = Object.entries(entries).findLast(([, { described }]) => described?.label === listed.label);
    if (!isCold(listed) || !remembered?.[1].described) {
      undescribed.push(listed);
      continue;
    }
    const backup = backupFrom(remembered[1].described);
    const cluster = clusters.find(({ catalogue }) => catalogue.wal.has(backup.startSegment)) ?? clusters[0];
    const later = members.findIndex((each) => each.cluster === cluster && isAfter(each.backup, backup));
    members.splice(later < 0 ? members.length : later, 0, { id: remembered[0], backup, cluster, isCold: true });
  }
  return { members, undescribed };
}

function isAfter(one: Backup, other: Backup): boolean {
  return one.timeline === other.timeline ? lastByteOf(one) > lastByteOf(other) : one.timeline > other.timeline;
}

/** The ledger's entry for a backup's objects as they are now. */
export async function entryOf(book: LedgerBook, { id, backup }: Member): Promise<BackupEntry> {
  const { label, kind, buildsOn, timeline, endTimeline, startSegment, bundlesWal, startedBy, endedBy } = backup;
  const entry = book.entryOf(id, await book.stampOf([...(buildsOn ?? []), label], backup.startLsn));
  const positions = {
    startLsn: String(backup.startLsn),
    endLsn: backup.endLsn === null ? null : String(backup.endLsn),
  };
  const times = { startedBy, endedBy };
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

/** The earliest time that is certain to lie after its end. */
export async function servesFrom({ cluster, backup }: Member, route: Route): Promise<Micros> {
  const end = await certainEnd(cluster, route, backup).catch(ifThrown(ColdObject, backup.storedAt));
  return Math.max(end ?? 0, backup.startedBy);
}
