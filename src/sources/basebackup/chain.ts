import type { DamagedBackup } from "../../backup/catalogue.ts";
import type { Chain } from "../../backup/chain.ts";
import { formatLsn } from "../../core/lsn.ts";
import type { DescribedBackup } from "./describe.ts";

/** Links each incremental backup to those it builds on. One that cannot be linked is as good as lost. */
export function linkChains(stored: DescribedBackup[]): { chains: Chain<DescribedBackup>[]; broken: DamagedBackup[] } {
  const chains: Chain<DescribedBackup>[] = [];
  const broken: DamagedBackup[] = [];
  for (const last of stored) {
    const members = [last];
    let oldest = last;
    for (let parent = parentOf(oldest, stored); parent; parent = parentOf(oldest, stored)) {
      members.unshift(parent);
      oldest = parent;
    }
    const { label, startedBy } = last.backup;
    if (oldest.parent) {
      const problem =
        `the backup that ${oldest.backup.label} builds on, ` +
        `begun at ${formatLsn(oldest.parent.startLsn)} on timeline ${oldest.parent.timeline}, is missing or damaged.`;
      broken.push({ label, problem, takenAt: startedBy });
    } else {
      const sizes = { storedBytes: total(members, "storedBytes"), restoredBytes: total(members, "restoredBytes") };
      chains.push({ backup: { ...last.backup, ...sizes }, members });
    }
  }
  return { chains, broken };
}

function parentOf({ parent, backup }: DescribedBackup, stored: DescribedBackup[]): DescribedBackup | undefined {
  if (!parent || parent.startLsn >= backup.startLsn) return undefined;
  return stored.find(
    ({ backup: other }) =>
      other.startLsn === parent.startLsn &&
      other.timeline === parent.timeline &&
      (other.systemId ?? backup.systemId) === (backup.systemId ?? other.systemId),
  );
}

function total(members: DescribedBackup[], size: "storedBytes" | "restoredBytes"): number | null {
  const sizes = members.map(({ backup }) => backup[size]).filter((bytes) => bytes !== null);
  return sizes.length === members.length ? sizes.reduce((sum, bytes) => sum + bytes) : null;
}
