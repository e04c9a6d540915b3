import type { Backup } from "../../backup/catalogue.ts";
import { UsageError } from "../../core/errors.ts";
import { parseLsn } from "../../core/lsn.ts";
import { type Micros, parseTime } from "../../core/time.ts";
import { MalformedData } from "../../formats/malformed.ts";
import { timelineOf } from "../../wal/names.ts";

/** A tuple in Python's notation: ('name', 16385, '/location'). */
const PYTHON_TEXT = String.raw`u?(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")`;
const TABLESPACE = new RegExp(String.raw`\(${PYTHON_TEXT}, (\d+)L?, (${PYTHON_TEXT})\)`, "g");
const STATUSES = ["DONE", "WAITING_FOR_WALS", "EMPTY", "STARTED", "SYNCING", "FAILED"];

/** What a backup.info says of a backup whose copy is complete. */
export interface BackupInfo {
  backup: Backup;
  /** Until Barman has seen this segment it calls the backup WAITING_FOR_WALS. */
  awaitedSegment: string | null;
  segmentBytes: number | null;
  parentId: string | null;
  tablespaces: { oid: string; location: string }[];
  /** pg_basebackup took it, so its backup_manifest is its own. */
  isStreamed: boolean;
  /** What it is, if we cannot read that. */
  unsupported: string | null;
}

/** Returns only the status of a backup that failed or is under way. Throws `MalformedData`. */
export function parseInfo(id: string, text: string): BackupInfo | string {
  const pairs = [...text.matchAll(/^(\w+) *= *(.*?)\s*$/gm)].filter(([, , value]) => value !== "None" && value !== "");
  const fields = new Map(pairs.map(([, name = "", value = ""]) => [name, value]));
  const required = <T>(name: string, read: (value: string) => T | null | undefined): T => {
    const value = read(fields.get(name) ?? "");
    if (value === null || value === undefined) throw new MalformedData(`it has no valid ${name}`);
    return value;
  };
  const status = required("status", (value) => STATUSES.find((known) => known === value));
  if (status !== "DONE" && status !== "WAITING_FOR_WALS") return status;

  const startSegment = required("begin_wal", segmentOf);
  const endSegment = required("end_wal", segmentOf);
  const parentId = fields.get("parent_backup_id") ?? null;
  const isStreamed = fields.get("mode") === "postgres";
  const size = Number(fields.get("size")) || null;
  const isPlainCopy = fields.has("mode") && !fields.has("compression") && parentId === null;
  return {
    backup: {
      label: id,
      kind: parentId === null ? "full" : "incremental",
      // `version` is written last, so a file cut short lacks it.
      postgresMajor: required("version", (value) => Math.floor(Number(value) / 10000) || null),
      systemId: /^\d+$/.test(fields.get("systemid") ?? "") ? required("systemid", BigInt) : null,
      timeline: timelineOf(startSegment),
      startLsn: required("begin_xlog", parseLsn),
      startSegment,
      endLsn: required("end_xlog", parseLsn),
      endTimeline: timelineOf(endSegment),
      startedBy: required("begin_time", timeOf),
      endedBy: required("end_time", timeOf),
      storedBytes: size,
      restoredBytes: Number(fields.get("cluster_size")) || (isPlainCopy ? size : null),
    },
    awaitedSegment: status === "DONE" ? null : endSegment,
    segmentBytes: Number(fields.get("xlog_segment_size")) || null,
    parentId,
    tablespaces: [...(fields.get("tablespaces") ?? "").matchAll(TABLESPACE)].map(([, oid = "", location = ""]) => ({
      oid,
      location: location.replace(/^u?.|.$/g, "").replace(/\\(['"\\])/g, "$1"),
    })),
    isStreamed,
    unsupported: unsupportedKind(fields),
  };
}

function unsupportedKind(fields: Map<string, string>): string | null {
  if (fields.has("snapshots_info")) return "a set of disk snapshots";
  return fields.has("encryption") ? `encrypted with ${fields.get("encryption")}` : null;
}

function segmentOf(value: string): string | null {
  return /^[0-9A-F]{24}$/.test(value) ? value : null;
}

function timeOf(value: string): Micros | null {
  try {
    return parseTime(value);
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    return null;
  }
}
