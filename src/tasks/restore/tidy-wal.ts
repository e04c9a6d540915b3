import { open, readdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Lsn } from "../../core/lsn.ts";
import type { WalPrefetcher } from "../../recovery/physical/feed/prefetcher.ts";
import { historyName, timelineOf } from "../../wal/names.ts";

/**
 * Leaves pg_wal as if the server had been promoted with archiving on. Otherwise its history file and first segments
 * would never be archived, and no later recovery could follow the new timeline.
 */
export async function tidyWal(
  dataDir: string,
  { route, requirements }: WalPrefetcher,
  forkedAt: Lsn,
  redoSegment: string,
): Promise<void> {
  const wal = join(dataDir, "pg_wal");
  const timeline = timelineOf(redoSegment);
  const queue = (name: string): Promise<void> => writeFile(join(wal, "archive_status", `${name}.ready`), "");
  await queue(historyName(timeline));
  for (const name of (await readdir(wal)).filter((each) => each.length === 24)) {
    if (timelineOf(name) !== timeline) {
      // We may have cut or changed it, so it must never be taken for the archive's.
      await Promise.all([name, `archive_status/${name}.done`].map((file) => rm(join(wal, file), { force: true })));
    } else if (name < redoSegment) await queue(name);
  }
  for (const { segment, offset, was } of requirements.patches) {
    // The new timeline's first segment begins as a copy of the one that we patched.
    if (segment !== route.geometry.segmentAt(forkedAt)) continue;
    const file = await open(join(wal, route.geometry.name(timeline, segment)), "r+");
    await file.write(Uint8Array.of(was), 0, 1, offset).finally(() => file.close());
  }
}
