import { codeOf } from "../../core/errors.ts";
import { unreadable } from "../../storage/disk.ts";
import { AbsentFile } from "../../storage/storage.ts";

/** Makes a direct call on a repository's file fail as `Storage` would. */
export function readLocally<T>(path: Buffer | string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    throw codeOf(cause) === "ENOENT" ? new AbsentFile(path.toString()) : unreadable(path, cause);
  }
}
