import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { DiskStorage } from "../../storage/disk.ts";
import { Malformed } from "../common/damage.ts";
import type { WalStore } from "../common/fetch-wal.ts";
import { type Program, ProgramFailure } from "./program.ts";

const CRYPTO_ERROR = 95;

/** A repository's files, decrypted but not decompressed. */
export interface RepoFiles extends WalStore {
  /** The path of everything below a folder, from the repository's root. */
  walk(folder: string, signal: AbortSignal, visit: (path: string) => void): Promise<void>;
}

/**
 * `archive-get` cannot serve here: it needs the restored pg_control, and WAL is read before and during the restore.
 * So files come from `repo-ls` and `repo-get`, or straight from the disk when the program would add only its start-up.
 */
export function openRepoFiles(program: Program): RepoFiles {
  const { localPath, isEncrypted } = program.repository;
  const disk = localPath === null ? null : new DiskStorage(localPath);
  return {
    remote: disk === null,
    read: (path, signal) => (disk && !isEncrypted ? disk.read(path, signal) : get(program, path, signal)),
    async walk(folder, signal, visit) {
      if (disk) {
        for await (const page of disk.walkNames(folder, signal)) for (const { path } of page) visit(path);
        return;
      }
      const listing = Readable.from(program.stream("repo-ls", ["--recurse", "--sort=none", folder], signal));
      for await (const line of createInterface({ input: listing })) visit(`${folder}/${line}`);
    },
  };
}

async function* get(program: Program, path: string, signal: AbortSignal): AsyncGenerator<Buffer> {
  try {
    yield* program.stream("repo-get", [path], signal);
  } catch (error) {
    throw error instanceof ProgramFailure && error.status === CRYPTO_ERROR ? new Malformed(error.reason) : error;
  }
}
