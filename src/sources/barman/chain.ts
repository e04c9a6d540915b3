import type { Backup, DamagedBackup } from "../../backup/catalogue.ts";
import type { StoredBackup } from "./scan.ts";

/** A backup, after those it builds on. The first has a parent only if that one is lost. */
export function chainOf(last: StoredBackup, stored: StoredBackup[]): StoredBackup[] {
  const parent = stored.find(({ backup }) => backup.label === last.parentId && backup.startLsn < last.backup.startLsn);
  return parent ? [...chainOf(parent, stored), last] : [last];
}

/** Sorts backups into those whose chain is whole, with the stored size of all of it, and the rest. */
export function describeChains(stored: StoredBackup[]): { backups: Backup[]; broken: DamagedBackup[] } {
  const backups: Backup[] = [];
  const broken: DamagedBackup[] = [];
  for (const last of stored) {
    const { backup } = last;
    const chain = chainOf(last, stored);
    const lost = chain[0]?.parentId;
    if (lost) {
      const problem = `it is incremental, and the backup ${lost} that it builds on is missing or unusable.`;
      broken.push({ label: backup.label, problem, takenAt: backup.startedBy });
    } else {
      const storedBytes = chain.reduce((sum, member) => sum + (member.backup.storedBytes ?? Number.NaN), 0);
      backups.push({ ...backup, storedBytes: storedBytes || null });
    }
  }
  return { backups, broken };
}
