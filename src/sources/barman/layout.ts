import { posix } from "node:path";
import { type BackupPart, partAt } from "../../backup/unpack/unpack.ts";
import { backupDamaged } from "../../core/errors.ts";
import { ANY_SUFFIX } from "../../formats/compression/detect.ts";
import type { Storage } from "../../storage/storage.ts";
import type { BackupInfo } from "./info.ts";

/** barman-cloud goes on in data_0001.tar when data.tar reaches --max-archive-size. */
const TAR = new RegExp(`^(base|data|pg_wal|\\d+)(?:_(\\d{4,}))?\\.tar${ANY_SUFFIX}?$`);

export interface BarmanLayout {
  /**
   * `plain` is a server's data/ beside a folder for each tablespace, `compressed` is pg_basebackup's tars in data/,
   * and `cloud` is barman-cloud's tars in the backup's own folder.
   */
  format: "plain" | "compressed" | "cloud";
  parts: BackupPart[];
  /** The backup_manifest in data/, if there is one. */
  manifest: string | null;
}

/** Finds a backup's folders or tars. Throws `backup-damaged` if one is missing. */
export async function findLayout(storage: Storage, info: BackupInfo, signal: AbortSignal): Promise<BarmanLayout> {
  const { label } = info.backup;
  const [folder, data] = [`base/${label}`, `base/${label}/data`];
  const pathsIn = async (path: string): Promise<string[]> =>
    ((await storage.list(path, signal)) ?? []).map((entry) => entry.path).sort();
  const [outer, inner] = await Promise.all([pathsIn(folder), pathsIn(data)]);
  const manifest = inner.find((path) => path === `${data}/backup_manifest`) ?? null;

  let layout: BarmanLayout;
  if (inner.length === 0) layout = { format: "cloud", parts: tarsAmong(outer, label), manifest };
  else if (inner.includes(`${data}/global`) || inner.includes(`${data}/PG_VERSION`))
    layout = { format: "plain", parts: foldersAmong(outer), manifest };
  else layout = { format: "compressed", parts: tarsAmong(inner, label), manifest };

  const lacks = (into: string): boolean => !layout.parts.some((part) => part.into === into);
  if (lacks("")) {
    const name = layout.format === "cloud" ? "data.tar or data/" : "data/base.tar or data/PG_VERSION";
    throw backupDamaged(`In the backup ${label}, ${name} is missing.`);
  }
  const lost = info.tablespaces.find(({ oid }) => lacks(`pg_tblspc/${oid}`));
  if (lost) throw backupDamaged(`The backup ${label} lacks the tablespace ${lost.oid}, from ${lost.location}.`);
  return layout;
}

function foldersAmong(paths: string[]): BackupPart[] {
  return paths.filter((path) => /\/(?:data|\d+)$/.test(path)).map((path) => partAt(path, posix.basename(path)));
}

/** `paths` are sorted, so each tar follows the one it continues. */
function tarsAmong(paths: string[], label: string): BackupPart[] {
  const counts = new Map<string, number>();
  return paths.flatMap((path) => {
    const [, stem, number = 0] = TAR.exec(posix.basename(path)) ?? [];
    if (stem === undefined) return [];
    const due = counts.get(stem) ?? 0;
    if (Number(number) < due) return [];
    if (Number(number) > due) {
      const name = due === 0 ? stem : `${stem}_${String(due).padStart(4, "0")}`;
      throw backupDamaged(`In the backup ${label}, ${name}.tar is missing.`);
    }
    counts.set(stem, due + 1);
    return [partAt(path, stem)];
  });
}
