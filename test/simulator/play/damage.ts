import { readFile, rm, stat, truncate, utimes, writeFile } from "node:fs/promises";
import { SEGMENT_BYTES } from "./server.ts";

export async function damageFile(path, how, offset) {
  if (how === "delete") return rm(path);
  const { mtime } = await stat(path);
  if (how === "truncate") await truncate(path, offset);
  else {
    const bytes = await readFile(path);
    bytes[offset] ^= 0xff;
    await writeFile(path, bytes);
  }
  // A short file that is fresh may still be growing, and a drill waits for it. A history file's time is evidence.
  const time = path.endsWith(".history") ? mtime : new Date(mtime.getTime() - 3_600_000);
  await utimes(path, time, time);
}

/** Each also tells the model what it did. A file is damaged only once. */
export const DAMAGE_STEPS = {
  async damageWal(_site, { record, how }, archive) {
    const file = archive.fileOf(record.timeline, record.segment);
    if (!file || file.damage || !archive.holds(record.timeline, record)) return;
    // Inside the commit record, where its checksum covers it, and clear of a page's header.
    const offset = (record.endsAt - 10) % SEGMENT_BYTES;
    await damageFile(file.path, how, offset % 8192 < 24 ? offset - 24 : offset);
    if (how === "delete") archive.remove(file);
    else file.damage = { how, tick: record.tick };
  },

  async damageHistory(_site, { timeline, how }, archive) {
    const file = archive.historyOf(timeline);
    if (!file || timeline.historyDamage) return;
    await damageFile(file.path, how, how === "flip" ? 0 : 3);
    timeline.historyDamage = how;
    if (how === "delete") archive.remove(file);
  },

  damageBackup: (site, { backup, how }) => site.repository.damageBackup(backup, how),
};
