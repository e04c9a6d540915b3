import { closeSync, fstatSync, openSync } from "node:fs";
import type { ChecksumAlgorithm } from "../manifest/checksum.ts";
import type { Pumped } from "./pump/job.ts";
import { pump } from "./pump/pump.ts";
import type { RepositoryReader } from "./unpack-tar.ts";

/** Reads a file that is already in the destination. That shows life, and adds nothing to what was fetched. */
export async function checksumFile(
  path: string,
  algorithm: ChecksumAlgorithm | null,
  { signal, onRead }: Pick<RepositoryReader, "signal" | "onRead">,
): Promise<Pumped> {
  const descriptor = openSync(path, "r");
  try {
    const bytes = fstatSync(descriptor).size;
    return await pump({ descriptor, path, bytes, signal, onRead: () => onRead(0) }, { to: null, algorithm });
  } finally {
    closeSync(descriptor);
  }
}
