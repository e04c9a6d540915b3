import { codeOf, DrillError, messageOf } from "../../core/errors.ts";
import { AbsentFile } from "../../storage/storage.ts";

/** Makes a direct call on a repository's file fail as `Storage` would. */
export function readLocally<T>(path: Buffer | string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    if (codeOf(cause) === "ENOENT") throw new AbsentFile(path.toString());
    const hint = "Check that it is mounted and that this user may read it.";
    throw new DrillError("source-unavailable", `${path} could not be read: ${messageOf(cause)}`, hint, { cause });
  }
}
