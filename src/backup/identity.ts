import { backupDamaged } from "../core/errors.ts";
import { formatLsn } from "../core/lsn.ts";
import { type Storage, within } from "../storage/storage.ts";
import type { Backup } from "./catalogue.ts";
import { blameFile, unlessLost } from "./damage.ts";
import { parseLabel } from "./label.ts";
import { matchesManifest, peekManifest } from "./manifest/parse.ts";
import { readSmallFile } from "./small-file.ts";

/** Replay follows the label while the plan follows the catalogue, so the two must mean the same backup. */
export async function requireListedStart(dataDir: Storage, backup: Backup, signal: AbortSignal): Promise<void> {
  const { startLsn, timeline } = await blameFile(backup.label, "backup_label", async () =>
    parseLabel(String(await readSmallFile(dataDir, "backup_label", signal))),
  );
  if (startLsn === backup.startLsn && timeline === backup.timeline) return;
  throw backupDamaged(
    `The backup ${backup.label} is listed as starting at ${formatLsn(backup.startLsn)} on timeline ` +
      `${backup.timeline}, but its backup_label says ${formatLsn(startLsn)} on timeline ${timeline}.`,
  );
}

/**
 * Whether a data directory has a backup_manifest that describes it. A server that was itself restored or cloned keeps
 * that older backup's manifest, and every tool but pg_basebackup copies it along.
 */
export async function isOwnManifest(storage: Storage, folder: string, signal: AbortSignal): Promise<boolean> {
  const listed = await unlessLost(() => peekManifest(storage.read(within(folder, "backup_manifest"), signal)));
  if (!listed?.algorithm) return false;
  const label = await unlessLost(() => readSmallFile(storage, within(folder, "backup_label"), signal));
  return label !== null && matchesManifest(listed, label);
}
