import { readdir, readFile, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { damageFile } from "./damage.ts";

const FLAGS = { plain: [], tar: ["-Ft"], gzip: ["-Ft", "-Z1"], "one-tar": ["-Ft"] };
const MAIN_FILE = { plain: "base/1/1255", tar: "base.tar", gzip: "base.tar.gz", "one-tar": "" };

/** pg_basebackup's output, and a folder that `cp` fills and overwrites. */
export class BasebackupRepository {
  source = { type: "basebackup", backups: "./repo/backups", wal: "./repo/wal" };
  upgradedAt = Infinity;

  constructor(readonly site) {
    this.lab = site.lab;
  }

  archiveCommand() {
    return `cp %p ${this.lab.wal}/%f`;
  }

  async adopt(_server, cluster) {
    if (cluster > 1) this.upgradedAt = Date.now();
  }

  /** Returns the backup's label. */
  async backUp({ id, format, ownWal }, primary, standby) {
    const oneTar = format === "one-tar";
    // The names do not sort by age, so that nothing can rely on it.
    const label = `backup-${(id * 7) % 13}-${id}${oneTar ? ".tar" : ""}`;
    const path = join(this.lab.backups, label);
    const { socketDir, port } = standby ?? primary;
    const wal = ownWal ? (oneTar ? "fetch" : "stream") : "none";
    const argv = [
      "pg_basebackup",
      "-h",
      socketDir,
      "-p",
      port,
      "-Upostgres",
      "-cfast",
      "-N",
      "-X",
      wal,
      ...FLAGS[format],
    ];
    await this.site.run(oneTar ? ["sh", "-c", `${argv.join(" ")} -D - > ${path}`] : [...argv, "-D", path]);
    return label;
  }

  async expire({ expired, kept }) {
    for (const { label } of expired) await rm(join(this.lab.backups, label), { recursive: true });
    // pg_archivecleanup ignores the timeline in this name.
    const oldest = Math.min(...kept.map(({ firstSegment }) => firstSegment));
    await this.lab.sh(
      "pg_archivecleanup",
      this.lab.wal,
      `00000001${oldest.toString(16).toUpperCase().padStart(16, "0")}`,
    );
  }

  async listArchive() {
    const names = await readdir(this.lab.wal);
    return Promise.all(
      names.map(async (name) => {
        const path = join(this.lab.wal, name);
        return { name, path, cluster: (await stat(path)).mtimeMs > this.upgradedAt ? 2 : 1 };
      }),
    );
  }

  async damageBackup(backup, how) {
    if (backup.damage) return;
    const path = join(this.lab.backups, backup.label, MAIN_FILE[backup.format]);
    const bytes = await readFile(path);
    // A function's name in pg_proc: in a tar, that is inside a file and not in the padding between two.
    await damageFile(path, how, backup.format === "gzip" ? bytes.length >> 1 : bytes.indexOf("pg_stat_get_numscans"));
    backup.damage = how;
    backup.removed = how === "delete" && backup.format === "one-tar";
  }
}
