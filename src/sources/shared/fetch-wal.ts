import { createReadStream, rmSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { inParallel } from "../../core/parallel.ts";
import { DECOMPRESS_FLAGS, decode, isCutShort } from "../../formats/compression/decompress.ts";
import { type Compression, sniff } from "../../formats/compression/detect.ts";
import { MalformedData } from "../../formats/malformed.ts";
import { writeSparse } from "../../formats/sparse-file.ts";
import type { WalArchive } from "../../wal/archive.ts";
import { walCorrupt } from "../../wal/faults.ts";

const MAX_SEGMENT_BYTES = 1024 ** 3;

/** Programs that decode many files in one start, and leave holes for zeros. */
const BATCH_DECODERS = {
  zstd: { suffix: ".zst", flags: ["--sparse"] },
  lz4: { suffix: ".lz4", flags: ["--sparse", "-m"] },
  xz: { suffix: ".xz", flags: ["-k"] },
};
type BatchDecoder = keyof typeof BATCH_DECODERS;

/** As much of a `Storage` as fetching needs. `read` may throw `MalformedData` for a file that it cannot decrypt. */
export interface WalFileReader {
  readonly remote: boolean;
  read(path: string, signal: AbortSignal): AsyncIterable<Buffer>;
}

export interface StoredWal {
  /** PostgreSQL's name for it. */
  name: string;
  /** Within the storage. */
  path: string;
  /** pg_receivewal is still compressing into it, so its stream has no end yet. */
  unfinished?: boolean;
}

/**
 * A disk needs only every core busy. A network needs requests in flight to hide its latency; more than eight would
 * strain the runner's memory, and pass the ten new connections that sshd allows a pgBackRest repository host.
 */
export function walPaceFor(storage: WalFileReader): WalArchive["walPace"] {
  return storage.remote ? { batch: 2, parallel: 4 } : { batch: 8, parallel: Math.min(availableParallelism(), 4) };
}

/** Does `WalArchive.fetchWal` for files in a storage, whatever their compression. */
export async function fetchStoredWal(
  storage: WalFileReader,
  files: readonly StoredWal[],
  folder: string,
  signal: AbortSignal,
): Promise<void> {
  const staged = new Map<BatchDecoder, StoredWal[]>();
  try {
    await inParallel(files, storage.remote ? files.length : 1, signal, (file, laneSignal) =>
      blameWal(file, async () => {
        const { compression, chunks } = await sniff(storage.read(file.path, laneSignal), file.path);
        if (!isBatched(compression) || file.unfinished) return decodeOne(file, compression, chunks, folder, laneSignal);
        staged.set(compression, [...(staged.get(compression) ?? []), file]);
        await writeSparse(stagedPath(folder, file, compression), chunks);
      }),
    );
    for (const [program, batch] of staged) await decodeBatch(program, batch, folder, signal);
  } finally {
    for (const [program, batch] of staged)
      for (const file of batch) rmSync(stagedPath(folder, file, program), { force: true });
  }
}

function isBatched(compression: Compression | null): compression is BatchDecoder {
  return compression !== null && compression in BATCH_DECODERS;
}

function stagedPath(folder: string, file: StoredWal, program: BatchDecoder): string {
  return join(folder, `${file.name}${BATCH_DECODERS[program].suffix}`);
}

async function decodeBatch(
  program: BatchDecoder,
  files: StoredWal[],
  folder: string,
  signal: AbortSignal,
): Promise<void> {
  const paths = files.map((file) => stagedPath(folder, file, program));
  const flags = [...DECOMPRESS_FLAGS[program], ...BATCH_DECODERS[program].flags, "-f"];
  const options = { env: { PATH: process.env.PATH }, extendEnv: false, stdio: "ignore", reject: false } as const;
  const { failed } = await execa(program, [...flags, ...paths], { ...options, cancelSignal: signal });
  signal.throwIfAborted();
  if (!failed) return;
  // One at a time tells which file is at fault, or that the fault is this machine's.
  for (const file of files) {
    const chunks = createReadStream(stagedPath(folder, file, program));
    await blameWal(file, () => decodeOne(file, program, chunks, folder, signal));
  }
}

async function decodeOne(
  file: StoredWal,
  compression: Compression | null,
  chunks: AsyncIterable<Buffer>,
  folder: string,
  signal: AbortSignal,
): Promise<void> {
  async function* content(): AsyncGenerator<Buffer> {
    let bytes = 0;
    try {
      for await (const chunk of decode(compression, chunks)) {
        signal.throwIfAborted();
        bytes += chunk.length;
        if (bytes > MAX_SEGMENT_BYTES) throw new MalformedData("it is larger than any segment");
        yield chunk;
      }
    } catch (error) {
      if (!(file.unfinished && isCutShort(error))) throw error;
    }
  }
  await writeSparse(join(folder, file.name), content());
}

async function blameWal(file: StoredWal, work: () => Promise<void>): Promise<void> {
  try {
    await work();
  } catch (error) {
    throw error instanceof MalformedData ? walCorrupt(file.path, error.message) : error;
  }
}
