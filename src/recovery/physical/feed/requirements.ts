import type { Lsn } from "../../../core/lsn.ts";
import {
  changedParameters,
  endedXid,
  endsPrepared,
  isPrepare,
  type PrimaryParameters,
  textAt,
} from "../../../wal/contents.ts";
import type { Geometry } from "../../../wal/names.ts";
import { LONG_HEADER, PAGE_BYTES, SHORT_HEADER } from "../../../wal/page.ts";
import { RM, reseal, type WalRecord } from "../../../wal/record.ts";

const CREATE_TABLESPACE = 0x00;

/** One byte of a segment to change on its way to the server. */
export interface SegmentPatch {
  segment: number;
  offset: number;
  was: number;
  becomes: number;
}

/** What the WAL ahead will need from the server that replays it. */
export class ReplayRequirements {
  readonly parameters: PrimaryParameters[] = [];
  readonly patches: SegmentPatch[] = [];
  readonly tablespaces: { oid: string; location: string }[] = [];
  /** Prepared transactions still open, and the segments of their records, which the server reads again. */
  private readonly prepared = new Map<number, number[]>();
  private readonly neededUntil = new Map<number, number>();

  constructor(
    private readonly geometry: Geometry,
    private readonly requireIntact: (record: WalRecord) => void,
  ) {}

  note(record: WalRecord): void {
    if (record.rmid === RM.transaction) this.notePrepared(record);
    else if (record.rmid === RM.tablespace && record.info === CREATE_TABLESPACE) this.keepTablespaceInside(record);
    else {
      const changed = changedParameters(record);
      if (changed) this.parameters.push(changed);
    }
  }

  /** Whether a server that has got to segment `current` may yet read an earlier one from its own pg_wal. */
  stillReads(segment: number, current: number): boolean {
    if (Math.max(segment, this.neededUntil.get(segment) ?? 0) >= current - 2) return true;
    return [...this.prepared.values()].some((segments) => segments.includes(segment));
  }

  private notePrepared(record: WalRecord): void {
    if (isPrepare(record)) {
      const [first, last] = [this.geometry.segmentAt(record.start), this.geometry.segmentAt(record.end)];
      this.prepared.set(
        record.xid,
        Array.from({ length: last - first + 1 }, (_, at) => first + at),
      );
    } else if (endsPrepared(record)) {
      this.requireIntact(record);
      const xid = endedXid(record);
      for (const segment of this.prepared.get(xid) ?? [])
        this.neededUntil.set(segment, this.geometry.segmentAt(record.end));
      this.prepared.delete(xid);
    }
  }

  /** The record holds production's path. With an empty one, PostgreSQL makes the tablespace inside pg_tblspc. */
  private keepTablespaceInside(record: WalRecord): void {
    this.requireIntact(record);
    const data = record.dataOffset();
    this.tablespaces.push({ oid: String(record.buffer.readUInt32LE(data)), location: textAt(record, data + 4) });
    const original = record.bytes();
    const changed = Buffer.from(original);
    changed[data - record.offset + 4] = 0;
    reseal(changed);
    changed.forEach((becomes, index) => {
      const was = original[index] ?? 0;
      const lsn = was === becomes ? null : this.positionOf(record.start, index);
      if (lsn !== null)
        this.patches.push({ segment: this.geometry.segmentAt(lsn), offset: this.geometry.offsetAt(lsn), was, becomes });
    });
  }

  /** Where a record's nth byte lies, given the page headers in between. */
  private positionOf(start: Lsn, index: number): Lsn {
    const room = PAGE_BYTES - (this.geometry.offsetAt(start) % PAGE_BYTES);
    if (index < room) return start + BigInt(index);
    const page = start + BigInt(room);
    return this.positionOf(
      page + BigInt(this.geometry.offsetAt(page) === 0 ? LONG_HEADER : SHORT_HEADER),
      index - room,
    );
  }
}
