import { blameFile, DamagedFile } from "../../backup/damage.ts";
import { readSmallFile } from "../../backup/small-file.ts";
import { decompress } from "../../formats/compression/decompress.ts";
import { MalformedData } from "../../formats/malformed.ts";
import { collect, TarReader } from "../../formats/tar.ts";
import { AbsentFile, type Storage, within } from "../../storage/storage.ts";
import type { BackupCandidate } from "./discover.ts";

const MAX_LABEL_BYTES = 64 * 1024;
const CONTROL_TIME_AT = 24;

/** What the first bytes of a backup tell. */
export interface BackupHead {
  label: Buffer;
  /** A file that it cannot do without, and lacks. */
  missing: string | null;
  /** UTC seconds that the server stamped on the label as it sent it. */
  sentAt: number | null;
  /** UTC seconds at which the server last updated the pg_control that the backup holds. */
  controlTime: number | null;
  systemId: bigint | null;
  postgresMajor: number | null;
}

/** Null for a lone tar that is not a backup at all. */
export async function peek(
  storage: Storage,
  candidate: BackupCandidate,
  signal: AbortSignal,
): Promise<BackupHead | null> {
  if (candidate.format === "plain") return peekPlain(storage, candidate, signal);
  const { label, format, tars } = candidate;
  const base = tars.find((tar) => tar.into === "");
  if (!base) throw new DamagedFile(label, `base.tar is missing.`);
  return blameFile(label, base.path, () => peekTar(storage.read(base.path, signal), format === "single"));
}

async function peekPlain(storage: Storage, candidate: BackupCandidate, signal: AbortSignal): Promise<BackupHead> {
  let missing: string | null = null;
  const read = async (name: string): Promise<Buffer> => {
    try {
      return await blameFile(candidate.label, name, () => readSmallFile(storage, within(candidate.path, name), signal));
    } catch (error) {
      if (!(error instanceof AbsentFile)) throw error;
      missing ??= name;
      return Buffer.alloc(0);
    }
  };
  const label = await read("backup_label");
  const version = await read("PG_VERSION");
  const control = await read("global/pg_control");
  const isWhole = control.length >= CONTROL_TIME_AT + 8;
  return {
    label,
    missing,
    sentAt: null,
    controlTime: isWhole ? Number(control.readBigInt64LE(CONTROL_TIME_AT)) : null,
    systemId: isWhole ? control.readBigUInt64LE(0) : null,
    postgresMajor: Number.parseInt(version.toString(), 10) || null,
  };
}

/** The server sends the label first, so this reads further only in a tar that someone packed again. */
async function peekTar(stored: AsyncIterable<Buffer>, mayBeUnrelated: boolean): Promise<BackupHead | null> {
  let found: BackupHead | undefined;
  let entriesBefore = 0;
  const reader = new TarReader(({ path, size, modifiedSeconds }) => {
    if (found) return null;
    if (!/^(?:\.\/)?backup_label$/.test(path) || size > MAX_LABEL_BYTES) {
      entriesBefore++;
      return null;
    }
    const sentAt = entriesBefore === 0 ? modifiedSeconds : null;
    return collect((label) => {
      found = { label, missing: null, sentAt, controlTime: null, systemId: null, postgresMajor: null };
    });
  });
  for await (const chunk of decompress(stored)) {
    reader.push(chunk);
    if (found) return found;
    if (mayBeUnrelated && entriesBefore > 0) return null;
  }
  reader.end();
  throw new MalformedData("it holds no backup_label");
}
