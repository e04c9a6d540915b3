import type { Lsn } from "../core/lsn.ts";
import type { Lineage } from "./history.ts";
import { type Geometry, timelineOf } from "./names.ts";

/** Consecutive segment numbers, both ends included. */
export interface SegmentSpan {
  first: number;
  last: number;
}

/** Which segments of which timelines a listing holds. */
export class WalIndex {
  private readonly spans = new Map<number, SegmentSpan[]>();
  /** Every timeline that has a segment or a history file, highest first. */
  readonly timelines: number[];

  constructor(
    readonly names: ReadonlySet<string>,
    readonly geometry: Geometry,
  ) {
    const numbers = new Map<number, number[]>();
    for (const name of names) {
      const timeline = timelineOf(name);
      const list = numbers.get(timeline) ?? [];
      numbers.set(timeline, list);
      if (!name.endsWith(".history")) list.push(geometry.numberOf(name));
    }
    for (const [timeline, list] of numbers) this.spans.set(timeline, joinSpans(singly(list)));
    this.timelines = [...numbers.keys()].sort((a, b) => b - a);
  }

  spansOf(timeline: number): readonly SegmentSpan[] {
    return this.spans.get(timeline) ?? [];
  }
}

/** One at a time, so that half a million spans never exist at once. */
function* singly(segments: readonly number[]): Generator<SegmentSpan> {
  for (const segment of new Float64Array(segments).sort()) yield { first: segment, last: segment };
}

function joinSpans(sorted: Iterable<SegmentSpan>): SegmentSpan[] {
  const joined: SegmentSpan[] = [];
  for (const span of sorted) {
    const previous = joined.at(-1);
    if (previous && span.first <= previous.last + 1) previous.last = span.last;
    else joined.push(span);
  }
  return joined;
}

export interface SegmentFile {
  number: number;
  /** PostgreSQL's name for it, and the name in the listing, which may end in `.partial`. */
  name: string;
  listedAs: string;
  /** It was still being written, so it may stop anywhere. */
  unfinished: boolean;
}

/** The segments that lead along one lineage. A segment in which a timeline begins is that timeline's. */
export class Route {
  readonly geometry: Geometry;
  readonly timeline: number;
  readonly spans: readonly SegmentSpan[];

  /**
   * `bundled` names the listed segments that came with the base backup, whose last may be unfinished. `leftAt` has the
   * positions at which later timelines branch off.
   */
  constructor(
    readonly index: WalIndex,
    readonly lineage: Lineage,
    readonly bundled: ReadonlySet<string> = new Set(),
    readonly leftAt: readonly Lsn[] = [],
  ) {
    this.geometry = index.geometry;
    this.timeline = lineage.at(-1)?.timeline ?? 1;
    const bounds = lineage.map(({ begins }, at) => (at === 0 ? 0 : this.geometry.segmentAt(begins)));
    const pieces = lineage.flatMap(({ timeline }, at) =>
      index.spansOf(timeline).map(({ first, last }) => ({
        first: Math.max(first, bounds[at] ?? 0),
        last: Math.min(last, (bounds[at + 1] ?? Number.POSITIVE_INFINITY) - 1),
      })),
    );
    this.spans = joinSpans(pieces.filter(({ first, last }) => first <= last));
  }

  /** The highest segment present; -1 if there is none. */
  get last(): number {
    return this.spans.at(-1)?.last ?? -1;
  }

  /** The first absent segment at or after this one. */
  firstAbsent(from: number): number {
    return (this.spans.find(({ first, last }) => first <= from && from <= last)?.last ?? from - 1) + 1;
  }

  nameAt(segment: number): string {
    const owner = this.lineage.findLast(({ begins }, at) => at === 0 || this.geometry.segmentAt(begins) <= segment);
    return this.geometry.name(owner?.timeline ?? this.timeline, segment);
  }

  /** The segments from `first` to `last`, or up to the first that is absent. */
  *files(first: number, last: number): Generator<SegmentFile> {
    for (let number = first, end = Math.min(last + 1, this.firstAbsent(first)); number < end; number++) {
      const name = this.nameAt(number);
      const listedAs = this.index.names.has(name) ? name : `${name}.partial`;
      const unfinished = listedAs !== name || this.bundled.has(name);
      yield { number, name, listedAs, unfinished };
    }
  }
}
