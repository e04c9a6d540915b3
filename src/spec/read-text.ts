import { createReadStream } from "node:fs";
import { readAtMost } from "../core/bytes.ts";
import { unreadableInput } from "../core/errors.ts";

const MAX_BYTES = 1024 * 1024;

/** A file that a person wrote: UTF-8, up to 1 MiB. */
export async function readText(path: string): Promise<string> {
  try {
    const bytes = await readAtMost(createReadStream(path), MAX_BYTES);
    if (!bytes) throw new Error("it is larger than the limit of 1 MiB");
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (error) {
    throw unreadableInput(path, error);
  }
}
