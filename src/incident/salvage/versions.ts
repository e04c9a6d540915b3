import { type RowChange, SLOTS, type Tid } from "../../wal/heap.ts";
import type { Culprit } from "./culprits.ts";

/** Past this many row versions, tables are compared whole instead, which needs disk rather than memory. */
const MOST_VERSIONS = 2_500_000;
/** One long array would leave its every outgrown copy for the collector. */
const PIECE_LENGTH = 8192;

export type VersionSide = "removed" | "added";

/** Flat, to save memory: a tid, then a number that all versions of one row share, and so on. */
export type TidChunk = number[];

/** The row versions that one transaction removed and added, by file. Null where they were too many to remember. */
export type RowVersions = Map<number, Record<VersionSide, TidChunk[]> | null>;

/**
 * A slot that one transaction freed may serve the next for another row. Before them all it held the first version that
 * was removed from it, and after them the last that was added.
 */
export function oncePerSlot(chunks: readonly TidChunk[], side: VersionSide): TidChunk[] {
  const seen = new Set<Tid>();
  return (side === "removed" ? chunks : chunks.toReversed()).map((chunk) => {
    const kept: TidChunk = [];
    for (let n = 0; n < chunk.length; n += 2) {
      const at = side === "removed" ? n : chunk.length - 2 - n;
      const tid = chunk[at] as Tid;
      if (!seen.has(tid)) kept.push(tid, chunk[at + 1] as number);
      seen.add(tid);
    }
    return kept;
  });
}

/** Remembers where the culprits' rows lie, so that they can be read without scanning their tables. */
export class VersionLog {
  /** By each of a culprit's ids. */
  private readonly byXid = new Map<number, RowVersions>();
  /** By xid: a row that has left its partition, and the first file inserted into since. */
  private readonly moving = new Map<number, { pair: number; firstFile?: number }>();
  /** By file, block and slot: the number of each version that descends from a culprit's update. */
  private readonly pairs = new Map<number, Map<number, number[]>>();
  private remembered = 0;

  constructor(culprits: readonly Culprit[]) {
    for (const { xids } of culprits) {
      const own: RowVersions = new Map();
      for (const xid of xids) this.byXid.set(xid, own);
    }
  }

  of(xid: number): RowVersions {
    return this.byXid.get(xid) ?? new Map();
  }

  note(xid: number, { kind, file, removed, added }: RowChange): void {
    const files = this.byXid.get(xid);
    const inherited = removed === null ? 0 : (this.pageOf(file, removed)?.[removed % SLOTS] ?? 0);
    const isFull = !files || files.get(file) === null || this.remembered > MOST_VERSIONS;
    const versions = isFull ? null : (files.get(file) ?? { removed: [], added: [] });
    files?.set(file, versions);
    if (!versions) {
      this.number(file, added, inherited);
      return;
    }
    const starts = kind === "update" || kind === "move";
    const pair = starts ? inherited || this.remembered + 1 : kind === "insert" ? this.arrivalIn(xid, file) : inherited;
    if (kind === "move") this.moving.set(xid, { pair });
    if (removed !== null) this.append(versions.removed, removed, pair);
    for (const tid of added) this.append(versions.added, tid, pair);
    this.number(file, added, pair);
  }

  private pageOf(file: number, tid: Tid): number[] | undefined {
    return this.pairs.get(file)?.get(Math.floor(tid / SLOTS));
  }

  /** Zero clears a slot that another row has taken over. */
  private number(file: number, tids: readonly Tid[], pair: number): void {
    for (const tid of tids) {
      const page = this.pageOf(file, tid) ?? (pair === 0 ? undefined : []);
      if (!page) continue;
      page[tid % SLOTS] = pair;
      this.pairs.set(file, (this.pairs.get(file) ?? new Map()).set(Math.floor(tid / SLOTS), page));
    }
  }

  /** A moved row arrives with the next insert or, if that is into TOAST, with the first into another file. */
  private arrivalIn(xid: number, file: number): number {
    const move = this.moving.get(xid);
    if (!move || move.firstFile === file) return 0;
    if (move.firstFile === undefined) move.firstFile = file;
    else this.moving.delete(xid);
    return move.pair;
  }

  private append(pieces: TidChunk[], tid: Tid, pair: number): void {
    const last = pieces.at(-1);
    if (last && last.length < PIECE_LENGTH) last.push(tid, pair);
    else pieces.push([tid, pair]);
    this.remembered++;
  }
}
