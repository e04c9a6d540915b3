import { createHash } from "node:crypto";
import { closeSync, openSync, readSync } from "node:fs";
import { setImmediate as yieldToOthers } from "node:timers/promises";

const chunk = Buffer.allocUnsafe(256 * 1024);

/** SHA-256 in hex. Reads are synchronous: a year's evidence is tens of thousands of files, and a stream for each is slow. */
export async function digestFile(path: string): Promise<string> {
  const hash = createHash("sha256");
  const file = openSync(path, "r");
  try {
    for (let bytes = readSync(file, chunk); bytes > 0; bytes = readSync(file, chunk)) {
      hash.update(chunk.subarray(0, bytes));
      await yieldToOthers();
    }
  } finally {
    closeSync(file);
  }
  return hash.digest("hex");
}
