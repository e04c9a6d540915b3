import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { type Micros, ONE_SECOND } from "../../core/time.ts";
import { MalformedData } from "../../formats/malformed.ts";
import { DiskStorage } from "../../storage/disk.ts";
import type { FileFacts } from "../../storage/storage.ts";
import type { WalFileReader } from "../shared/fetch-wal.ts";
import { storedBy } from "../shared/footprint.ts";
import { type FileWalk, walkOf } from "../shared/stamps.ts";
import { type Pgbackrest, PgbackrestFailure } from "./program.ts";

const CRYPTO_ERROR = 95;

/** A repository's files, decrypted but not decompressed. */
export interface RepoFiles extends WalFileReader {
  /** The path of everything below a folder, from the repository's root. After an outage, some come twice. */
  walk(folder: string, signal: AbortSignal, visit: (path: string, isFile: boolean) => void): Promise<void>;
  /** Slower, since it tells each file's size and time. */
  walkFiles: FileWalk;
  storedBy(path: string, signal: AbortSignal): Promise<Micros | null>;
}

/**
 * `archive-get` cannot serve here: it needs the restored pg_control, and WAL is read before and during the restore.
 * So files come from `repo-ls` and `repo-get`, or straight from the disk when the program would add only its start-up.
 */
export function openRepoFiles(program: Pgbackrest): RepoFiles {
  const { localPath, isEncrypted } = program.repository;
  const disk = localPath === null ? null : new DiskStorage(localPath);
  return {
    remote: disk === null,
    read: (path, signal) => (disk && !isEncrypted ? disk.read(path, signal) : get(program, path, signal)),
    async walk(folder, signal, visit) {
      if (disk) {
        for await (const page of disk.walkNames(folder, signal)) {
          for (const { path, kind } of page)
            visit(path, kind === "link" ? (await disk.stat(path, signal)) !== null : kind === "file");
        }
        return;
      }
      let furthest = 0;
      await program.patiently(signal, async (lane, onAnswer) => {
        const listing = Readable.from(program.stream("repo-ls", ["--recurse", "--sort=none", folder], lane));
        let lines = 0;
        for await (const line of createInterface({ input: listing })) {
          visit(`${folder}/${line}`, true);
          onAnswer(++lines > furthest);
          furthest = Math.max(furthest, lines);
        }
      });
    },
    walkFiles: disk
      ? walkOf(disk)
      : async function* (folder, signal) {
          const files = await listFiles(program, ["--recurse", folder], signal);
          yield files.map((file) => ({ ...file, path: `${folder}/${file.path}` }));
        },
    storedBy: async (path, signal) =>
      storedBy(disk ? await disk.stat(path, signal) : ((await listFiles(program, [path], signal))[0] ?? null)),
  };
}

async function listFiles(
  program: Pgbackrest,
  args: string[],
  signal: AbortSignal,
): Promise<(FileFacts & { path: string })[]> {
  const printed = await program.patiently(signal, (lane) =>
    text(program.stream("repo-ls", ["--output=json", ...args], lane)),
  );
  const entries: Record<string, { type: string; size: number; time: number }> = JSON.parse(printed);
  return Object.entries(entries).flatMap(([path, { type, size, time }]) =>
    type === "file" ? [{ path, size, modifiedAt: time * ONE_SECOND }] : [],
  );
}

async function* get(program: Pgbackrest, path: string, signal: AbortSignal): AsyncGenerator<Buffer> {
  try {
    yield* program.get(path, signal);
  } catch (error) {
    const isGarbled = error instanceof PgbackrestFailure && error.status === CRYPTO_ERROR && error.provesDamage;
    throw isGarbled ? new MalformedData(error.reason) : error;
  }
}
