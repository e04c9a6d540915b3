import type { Lsn } from "../core/lsn.ts";

export const hex8 = (n: number): string => n.toString(16).toUpperCase().padStart(8, "0");

export function historyName(timeline: number): string {
  return `${hex8(timeline)}.history`;
}

/** The timeline of any WAL file's name. */
export function timelineOf(name: string): number {
  return Number.parseInt(name.slice(0, 8), 16);
}

/** Converts between positions, segment numbers and file names, for one segment size. */
export class Geometry {
  private readonly perLog: number;

  constructor(readonly segmentBytes: number) {
    this.perLog = 2 ** 32 / segmentBytes;
  }

  name(timeline: number, segment: number): string {
    return hex8(timeline) + hex8(Math.floor(segment / this.perLog)) + hex8(segment % this.perLog);
  }

  numberOf(name: string): number {
    return Number.parseInt(name.slice(8, 16), 16) * this.perLog + Number.parseInt(name.slice(16, 24), 16);
  }

  segmentAt(lsn: Lsn): number {
    return Number(lsn / BigInt(this.segmentBytes));
  }

  offsetAt(lsn: Lsn): number {
    return Number(lsn % BigInt(this.segmentBytes));
  }

  startOf(segment: number): Lsn {
    return BigInt(segment) * BigInt(this.segmentBytes);
  }
}

/** Every size for which that position falls in the segment of that name: one, unless the name ends in zero. */
export function sizesThatFit(lsn: Lsn, name: string): number[] {
  const sizes = Array.from({ length: 11 }, (_, power) => 2 ** (20 + power));
  return sizes.filter((size) => {
    const geometry = new Geometry(size);
    return geometry.name(timelineOf(name), geometry.segmentAt(lsn)) === name;
  });
}
