import type { Storage } from "../storage/storage.ts";
import type { BaseDestination, WrittenBase } from "./base-writer.ts";
import type { Backup } from "./catalogue.ts";
import { combine } from "./unpack/combine.ts";
import type { TreeDestination, WrittenTree } from "./unpack/tree-writer.ts";
import type { RepositoryReader } from "./unpack/unpack-tar.ts";

export interface Chain<Member> {
  /** The last member, with the stored size of them all. */
  backup: Backup;
  /** From the full backup to the last incremental one. */
  members: readonly Member[];
}

/** Does `writeBase` for a backup that may build on others, given how to write one of them. */
export async function writeChain<Member>(
  storage: Storage,
  { backup, members }: Chain<Member>,
  destination: BaseDestination,
  writeOne: (reading: RepositoryReader, member: Member, to: TreeDestination) => Promise<WrittenTree>,
): Promise<WrittenBase> {
  let storedBytes = 0;
  const onRead = (bytes: number): void => {
    storedBytes += bytes;
    // A manifest's total leaves out the WAL that a plain backup carries.
    destination.onProgress(storedBytes, backup.storedBytes && Math.max(backup.storedBytes, storedBytes));
  };
  const reading = { storage, signal: destination.signal, onRead };
  const writers = members.map((member) => (to: TreeDestination) => writeOne(reading, member, to));
  const [only] = writers;
  const written = await (only && writers.length === 1
    ? only(destination)
    : combine(backup.label, writers, destination));
  return { ...written, storedBytes };
}
