import type { Backup, DamagedBackup } from "../../backup/catalogue.ts";
import { DrillError } from "../../core/errors.ts";
import { parseLsn } from "../../core/lsn.ts";
import { timelineOf } from "../../wal/names.ts";
import { provesDamage } from "./damage.ts";
import { readManifestHead } from "./manifest-head.ts";
import { type Pgbackrest, PgbackrestFailure, reasonIn } from "./program.ts";

const KINDS = { full: "full", diff: "differential", incr: "incremental" } as const;
const NO_STANZA = 1;
const NO_INFO_FILE = 3;
const OTHER_ERROR = 99;

/** The parts that we use of `pgbackrest info --output=json`. */
interface StanzaInfo {
  db: { id: number; version: string; "system-id": string }[];
  repo?: { status: { code: number; message: string } }[];
  status: { code: number; message: string };
  backup: {
    label: string;
    backrest?: { version: string };
    type: keyof typeof KINDS;
    reference: string[] | null;
    database: { id: number };
    archive: { start: string | null };
    lsn?: { start: string; stop: string };
    timestamp: { start: number; stop: number };
    info: { size: number; repository: { size?: number } };
  }[];
}

/** One of a stanza's clusters. Each `stanza-upgrade` begins another. */
export interface StanzaCluster {
  /** The folder of its WAL, such as `15-1`. */
  archiveId: string;
  backups: Backup[];
  damaged: DamagedBackup[];
}

export interface StanzaBackups extends StanzaCluster {
  /** The earlier clusters that still have backups, newest first. */
  superseded: StanzaCluster[];
  /** The backups that were taken with `--no-online`. */
  offline: string[];
  /** The version of pgBackRest that took each backup, by its label. */
  writtenBy: Map<string, string>;
}

/** `info` exits with 0 whatever happens, and puts its complaint in a status. */
async function readInfo(
  program: Pgbackrest,
  signal: AbortSignal,
): Promise<{ info: StanzaInfo; current: StanzaInfo["db"][number] }> {
  const printed = await program.info(signal);
  // A system identifier does not fit in a double, and an error may quote raw bytes, which JSON forbids.
  const json = printed.replace(/"system-id":(\d+)/g, '"system-id":"$1"').replace(/\p{Cc}/gu, " ");
  const [info]: StanzaInfo[] = JSON.parse(json);
  const status = info?.repo?.[0]?.status ?? info?.status;
  const current = info?.db.toSorted((a, b) => a.id - b.id).at(-1);
  if (!info || !current || status?.code === OTHER_ERROR)
    throw explainStatus(program, status?.code ?? NO_STANZA, status?.message ?? "");
  return { info, current };
}

export async function readStanza(program: Pgbackrest, signal: AbortSignal): Promise<StanzaBackups> {
  const { info, current } = await program.patiently(signal, (lane) => readInfo(program, lane));
  const superseded: StanzaCluster[] = [];
  for (const database of info.db.filter((each) => each !== current).sort((a, b) => b.id - a.id))
    superseded.push(await readCluster(program, info, database, signal));
  return {
    ...(await readCluster(program, info, current, signal)),
    superseded: superseded.filter(({ backups }) => backups.length > 0),
    offline: info.backup
      .filter(({ archive, database }) => archive.start === null && database.id === current.id)
      .map(({ label }) => label),
    writtenBy: new Map(info.backup.flatMap(({ label, backrest }) => (backrest ? [[label, backrest.version]] : []))),
  };
}

async function readCluster(
  program: Pgbackrest,
  info: StanzaInfo,
  { id, version, "system-id": systemId }: StanzaInfo["db"][number],
  signal: AbortSignal,
): Promise<StanzaCluster> {
  const cluster: StanzaCluster = { archiveId: `${version}-${id}`, backups: [], damaged: [] };
  for (const { label, type, reference, database, archive, lsn, timestamp, info: sizes } of info.backup) {
    if (database.id !== id || archive.start === null) continue;
    const [startedBy, endedBy] = [(timestamp.start + 1) * 1e6, (timestamp.stop + 1) * 1e6];
    // Older versions kept the positions only in the manifest.
    const range = lsn ?? (await readManifestHead(program, label, signal))?.lsn;
    const startLsn = parseLsn(range?.start ?? "");
    if (startLsn === null) {
      cluster.damaged.push({ label, problem: "backup.manifest cannot be read.", takenAt: startedBy });
      continue;
    }
    cluster.backups.push({
      label,
      kind: KINDS[type],
      buildsOn: reference ?? [],
      postgresMajor: Number.parseInt(version, 10),
      systemId: BigInt(systemId),
      timeline: timelineOf(archive.start),
      startLsn,
      startSegment: archive.start,
      endLsn: parseLsn(range?.stop ?? ""),
      startedBy,
      endedBy,
      storedBytes: sizes.repository.size ?? null,
      restoredBytes: sizes.size,
    });
  }
  return cluster;
}

function explainStatus(program: Pgbackrest, code: number, message: string): DrillError {
  const { stanza, repository } = program;
  const failure = program.failureOf("info", null, message);
  if (!(failure instanceof PgbackrestFailure) || failure.trouble) return failure;
  const where = `the stanza ${stanza} in ${repository.location}`;
  if (code === NO_STANZA) {
    const hint = "Check source.stanza and source.repo, and that the repository is mounted.";
    return new DrillError("source-unavailable", `pgBackRest finds no trace of ${where}.`, hint);
  }
  const reason = code === NO_INFO_FILE ? "backup.info and its copy are missing" : reasonIn(message);
  const isDamaged = provesDamage(message, repository.localPath !== null);
  const isGarbled = isDamaged && !message.startsWith("[FileMissingError]");
  // A wrong passphrase and a damaged file decrypt to the same noise.
  if (isGarbled && (repository.isEncrypted || /Salted__|was the repo encrypted/.test(message))) {
    const hint = `Check repo${repository.number}-cipher-type and -cipher-pass. If they are right, the file is damaged.`;
    return new DrillError("source-unavailable", `pgBackRest cannot decrypt ${where}: ${reason}`, hint);
  }
  if (isDamaged || code === NO_INFO_FILE) {
    const hint = "No backup of this stanza can be restored without that file. Bring it back from another copy.";
    return new DrillError("backup-damaged", `pgBackRest cannot load ${where}: ${reason}`, hint);
  }
  const hint = "Check that `pgbackrest info` works for this user with the same configuration.";
  return new DrillError("source-unavailable", `pgBackRest cannot read ${where}: ${reason}`, hint);
}
