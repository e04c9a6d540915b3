import { SIDE_FILE, TEMPORARY } from "../shared/file-names.ts";
import { walNameIn } from "../shared/stray-wal.ts";

const WRAPPED_TAR = /\.(?:tar|tgz|tbz2?|txz|tzst)(?:[._-]|$)/i;
const PACKED = /\.(?:zip|7z|rar|gpg|pgp|age|enc|aes|gz|zst|lz4|xz|bz2|br|lzo|dump|sql)$/i;
const NAMED_AS_BACKUP = /(?<![a-z])(?:base|backup|pgdata)/i;
const LOGICAL = /dump|\.sql/i;

/**
 * What a file among the backups may be, if it is not a tar that we can read: a `backup` that is encrypted, split or
 * packed some other way, or an `archive` of something else. Null for notes, checksums and WAL.
 */
export function kindOfOtherFile(name: string, beside: readonly string[]): "backup" | "archive" | null {
  const isTar = WRAPPED_TAR.test(name);
  if (!(isTar || PACKED.test(name)) || walNameIn(name)) return null;
  // Only the ending can mark a side file or a temporary one: `new-cluster.tar.gpg` is neither.
  const ending = name.slice(isTar ? name.search(WRAPPED_TAR) + 1 : name.indexOf(".") + 1);
  if (SIDE_FILE.test(isTar ? ending : `.${ending}`)) return null;
  const isUnfinished = TEMPORARY.test(ending) && !/part[._-]?[a-z\d]+$/i.test(ending);
  const isCopy = beside.some((other) => name.startsWith(`${other}.`));
  const isBackup = (isTar || NAMED_AS_BACKUP.test(name)) && !LOGICAL.test(name);
  return isBackup && !isUnfinished && !isCopy ? "backup" : "archive";
}
