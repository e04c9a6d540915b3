import { mkdir, readFile } from "node:fs/promises";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { DrillError, ifAbsent, messageOf } from "../core/errors.ts";
import { syncPath } from "../evidence/history/keep.ts";

/** Null only if there is no such file. */
export function readFromDisk(file: string): Promise<string | null> {
  return readFile(file, "utf8")
    .catch(ifAbsent(null))
    .catch((cause) => {
      const hint = "Check that history.dir is mounted and that this user may read it.";
      throw new DrillError("store-unavailable", `${file} could not be read: ${messageOf(cause)}`, hint, { cause });
    });
}

/** The file is the old one or the new one, even if the power fails. */
export async function putOnDisk(file: string, text: string): Promise<void> {
  await mkdir(dirname(file), { recursive: true, mode: 0o700 });
  await writeFileAtomic(file, text, { mode: 0o600 });
  await syncPath(dirname(file));
}
