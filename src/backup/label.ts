import { type Lsn, parseLsn } from "../core/lsn.ts";
import { MalformedData } from "../formats/malformed.ts";
import { timelineOf } from "../wal/names.ts";

/** A reading of the server's wall clock, in its `log_timezone`. */
export interface WallTime {
  /** Since 1970, as if the zone were UTC. */
  seconds: number;
  zone: string;
}

/** A backup_label, or the `.backup` file that the server archives, which adds the end. */
export interface BackupLabel {
  startLsn: Lsn;
  startSegment: string;
  timeline: number;
  startTime: WallTime;
  fromStandby: boolean;
  /** Where the backup began that an incremental one builds on. */
  parent: { startLsn: Lsn; timeline: number } | null;
  stopLsn: Lsn | null;
  stopTime: WallTime | null;
}

export function parseLabel(written: string): BackupLabel {
  // The user's name for the backup is free text, and may span lines.
  const text = written.replace(/^LABEL: [\s\S]*^(?=START TIMELINE: )/m, "");
  const field = (name: string): string => new RegExp(`^${name}: (.*)$`, "m").exec(text)?.[1] ?? "";
  const [, lsn = "", startSegment] = /^(\S+) \(file ([0-9A-F]{24})\)$/.exec(field("START WAL LOCATION")) ?? [];
  const startLsn = parseLsn(lsn);
  const startTime = parseWallTime(field("START TIME"));
  if (startLsn === null || startSegment === undefined) throw new MalformedData("it has no valid START WAL LOCATION");
  if (parseLsn(field("CHECKPOINT LOCATION")) === null) throw new MalformedData("it has no valid CHECKPOINT LOCATION");
  if (startTime === null) throw new MalformedData("it has no valid START TIME");
  const timeline = timelineOf(startSegment);
  if (field("START TIMELINE") !== String(timeline)) throw new MalformedData("it has no valid START TIMELINE");
  const parentLsn = parseLsn(field("INCREMENTAL FROM LSN"));
  return {
    startLsn,
    startSegment,
    timeline,
    startTime,
    fromStandby: field("BACKUP FROM") === "standby",
    parent: parentLsn === null ? null : { startLsn: parentLsn, timeline: Number(field("INCREMENTAL FROM TLI")) },
    stopLsn: parseLsn(field("STOP WAL LOCATION").split(" ")[0] ?? ""),
    stopTime: parseWallTime(field("STOP TIME")),
  };
}

export function parseWallTime(text: string): WallTime | null {
  const [, date, time, zone = ""] = /^(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d) ?(\S*)$/.exec(text) ?? [];
  const seconds = Date.parse(`${date}T${time}Z`) / 1000;
  return date === undefined || Number.isNaN(seconds) ? null : { seconds, zone };
}
