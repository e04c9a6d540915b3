import type { Catalogue, DamagedBackup } from "../../backup/catalogue.ts";
import { type BackupChain, linkChains, type StoredBackup, writeChain } from "../../backup/chain.ts";
import type { Assumption } from "../../result/report.ts";
import type { Storage } from "../../storage/storage.ts";
import type { Source } from "../source.ts";
import { walPaceFor } from "./fetch-wal.ts";
import { footprintOf } from "./footprint.ts";
import { describeCold } from "./left-out.ts";
import { listUntilSure } from "./second-look.ts";
import { stampBelow, stampOf, walkOf } from "./stamps.ts";
import type { WalListing } from "./wal-listing.ts";

/** What one look through a repository found. */
export interface BackupScan {
  /** Oldest first. */
  stored: StoredBackup[];
  damaged: DamagedBackup[];
  /** Names whatever else looked like a backup. */
  leftOut: Assumption[];
  /** The folder or file of a backup that is stored or damaged. */
  pathOf(label: string): string;
  wal: WalListing | null;
  segmentBytes: number | null;
}

export interface DirectRepository {
  type: string;
  location: string;
  mirrors: string[] | undefined;
  backups: Storage;
  /** Only if the WAL lies somewhere else. */
  archive: Storage | null;
  assumptions: Assumption[];
  /** It must find the backups first, so that the WAL listed afterwards covers every one of them. */
  scan(signal: AbortSignal): Promise<BackupScan>;
}

/** A source for a repository whose files we read ourselves, with no tool's help. */
export function directSource(repository: DirectRepository): Source {
  const { type, location, backups, archive } = repository;
  const storages = archive ? [backups, archive] : [backups];
  const count = (kind: "retries" | "hedges"): number => storages.reduce((sum, each) => sum + each.counters()[kind], 0);
  let scan: BackupScan | undefined;
  let chains: BackupChain[] = [];
  return {
    walPace: walPaceFor(archive ?? backups),
    async catalogue(signal): Promise<Catalogue> {
      const list = async (): Promise<BackupScan & { chains: BackupChain[] }> => {
        const found = await repository.scan(signal);
        const { chains, broken } = linkChains(found.stored, found.damaged);
        return { ...found, chains, damaged: [...found.damaged, ...broken] };
      };
      const sure = await listUntilSure(
        list,
        (label, found) => footprintOf(backups, found.pathOf(label), signal),
        signal,
      );
      scan = { ...sure, leftOut: [...sure.leftOut, ...sure.changing, ...describeCold(sure.damaged)] };
      chains = sure.chains;
      return {
        backups: chains.map((chain) => chain.backup),
        damaged: scan.damaged,
        wal: scan.wal?.names ?? new Set(),
        unreadableWal: await scan.wal?.unreadable(signal),
        segmentBytes: scan.segmentBytes,
      };
    },
    async writeBase({ label }, destination) {
      const chain = chains.find(({ backup }) => backup.label === label);
      if (!chain) throw new Error(`The backup ${label} is not in the catalogue.`);
      return writeChain(backups, chain, destination);
    },
    async fetchWal(names, folder, signal) {
      if (!scan?.wal) throw new Error("There is no WAL archive to fetch from.");
      await scan.wal.fetch(names, folder, signal);
    },
    storedBy: async (name, signal) => (await scan?.wal?.storedBy(name, signal)) ?? null,
    stampWal: async (names, signal) => (await scan?.wal?.stamp(names, signal)) ?? 0n,
    async stampBackup(label, signal) {
      const path = (scan as BackupScan).pathOf(label);
      const file = path === "" ? null : await backups.stat(path, signal);
      return file ? stampOf(path, file) : stampBelow(walkOf(backups), path, signal);
    },
    facts: () => ({
      type,
      location,
      mirrors: repository.mirrors,
      remote: storages.some(({ remote }) => remote),
      retries: count("retries"),
      hedges: count("hedges"),
    }),
    assumptions: () => [...repository.assumptions, ...(scan?.leftOut ?? [])],
    async close() {
      for (const storage of storages) storage.close();
    },
  };
}
