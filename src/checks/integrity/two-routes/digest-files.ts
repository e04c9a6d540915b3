import { crc32c } from "../../../core/crc32c.ts";
import { LP_DEAD, LP_NORMAL, LP_REDIRECT, PAGE_HEADER_BYTES } from "../../../wal/data-page.ts";
import { mix, mixBytes } from "../cross-check/digest.ts";
import { BYTES, type CopyFiles, longAt, wordAt } from "../cross-check/files.ts";
import type { DigestedFiles, DigestRequest, RelationDigest, ScanJob } from "../cross-check/job.ts";
import { lengthOf, linePointer, offsetOf, slotCount, stateOf } from "../cross-check/page.ts";
import { INFOMASK, INFOMASK2, ROW_HEADER_BYTES, RowVersions, XMAX, XMIN } from "../cross-check/row-version.ts";
import { BadRow, Transactions } from "../cross-check/transactions.ts";

const COLUMN_COUNT = 0x7ff;
/** Whether it has NULLs, values of varying length, and values in TOAST. */
const KINDS_OF_VALUE = 7;
/** It is followed by the bitmap of NULLs, and then by the values. */
const HEADER_LENGTH_AT = 22;

/** Runs on a scan's thread. It keeps sums alone, from which no row can be told. */
export function digestFiles(job: ScanJob, { relations, stop }: DigestRequest, files: CopyFiles): RelationDigest[] {
  const transactions = new Transactions(files, job);
  const { pageBytes } = job.cluster;
  return relations.map((relation) => {
    const positions = new Positions(stop);
    const rows = relation.isHeap ? new Rows(new RowVersions(relation, transactions), pageBytes) : undefined;
    const pages = files.eachPage(relation.path, (page, block) => {
      // Empty pages count too: replay empties GIN's discarded pages, where the primary only marks them.
      positions.add(page);
      rows?.add(page, block);
    });
    return {
      positions: positions.sum(),
      rows: pages === null ? "no file" : (rows?.digest() ?? null),
      versions: rows?.allVersions ?? 0,
      map: rows ? digestMap(relation, files, pageBytes) : 0,
    };
  });
}

/** Adds up the positions of the last records that changed some pages. Each part stays exact in a double. */
class Positions {
  private readonly stopHigh: number;
  private readonly stopLow: number;
  private high = 0;
  private middle = 0;
  private low = 0;
  private isTouched = false;

  constructor(stop: bigint) {
    this.stopHigh = Number(stop >> 32n);
    this.stopLow = Number(stop & 0xffffffffn);
  }

  add(page: number): void {
    const [high, low] = [longAt(page), longAt(page + 4)];
    if (high > this.stopHigh || (high === this.stopHigh && low > this.stopLow)) this.isTouched = true;
    this.high += high;
    this.middle += low >>> 16;
    this.low += low & 0xffff;
  }

  sum(): bigint | null {
    return this.isTouched ? null : (BigInt(this.high) << 32n) + (BigInt(this.middle) << 16n) + BigInt(this.low);
  }
}

/** Covers each row's place and values, and leaves out hint bits, which are not logged. */
class Rows {
  /** Of the line pointers and row versions, visible or not: a transaction that is open here may commit later. */
  allVersions = 0;
  private count = 0;
  private sum = 0;
  private isBroken = false;

  constructor(
    private readonly versions: RowVersions,
    private readonly pageBytes: number,
  ) {}

  add(page: number, block: number): void {
    for (let slot = slotCount(page, this.pageBytes); slot > 0 && !this.isBroken; slot--) {
      const pointer = linePointer(page, slot);
      const place = mix(mix(0, block), slot);
      const offset = offsetOf(pointer);
      const length = lengthOf(pointer);
      const state = stateOf(pointer);
      if (state === LP_REDIRECT || state === LP_DEAD) this.allVersions = (this.allVersions + mix(place, pointer)) | 0;
      if (state !== LP_NORMAL) continue;
      if (offset & 3 || length < ROW_HEADER_BYTES || offset + length > this.pageBytes) this.isBroken = true;
      else this.addRow(page + offset, length, place);
    }
  }

  digest(): string {
    return this.isBroken ? "malformed" : `${this.count} ${this.sum}`;
  }

  private isVisible(row: number): boolean {
    try {
      return this.versions.isVisible(row);
    } catch (error) {
      if (!(error instanceof BadRow)) throw error;
      this.isBroken = true;
      return false;
    }
  }

  private addRow(row: number, length: number, place: number): void {
    const shape = (wordAt(row + INFOMASK2) & COLUMN_COUNT) | ((wordAt(row + INFOMASK) & KINDS_OF_VALUE) << 16);
    const values = mixBytes(mix(place, shape), row + HEADER_LENGTH_AT, length - HEADER_LENGTH_AT);
    this.allVersions = (this.allVersions + mix(mix(values, longAt(row + XMIN)), longAt(row + XMAX))) | 0;
    if (!this.isVisible(row)) return;
    this.count++;
    this.sum = (this.sum + values) | 0;
  }
}

function digestMap({ path }: DigestedFiles, files: CopyFiles, pageBytes: number): number {
  let digest = 0;
  files.eachPage(`${path}_vm`, (page, block) => {
    const bits = BYTES.subarray(page + PAGE_HEADER_BYTES, page + pageBytes);
    if (bits.some(Boolean)) digest = crc32c(bits, (digest + block) >>> 0);
  });
  return digest;
}
