import { PAGE_HEADER_BYTES } from "../../../wal/data-page.ts";
import { absorbBytes, mix } from "./digest.ts";
import { BYTES, blockAt, longAt, wordAt } from "./files.ts";
import { BTREE, GIN, GIST, type IndexPage, SPGIST } from "./index-entries.ts";
import type { IndexFiles, IndexMethod } from "./job.ts";
import { lengthOf, linePointer, offsetOf } from "./page.ts";
import { PlaceSet } from "./place-set.ts";

const [INFO_AT, SIZE_MASK] = [6, 0x1fff];
const NO_BOUND = 0;

/**
 * Whether searches can find their way through a B-tree. Each page adds to one sum what it says of its children and of its
 * right neighbour, and takes away what it says of itself. A split or a deletion that is half done also leaves a remainder.
 */
export class TreeLinks {
  private balance = 0;

  get agree(): boolean {
    return this.balance === 0;
  }

  addPage({ at, special, slots }: IndexPage, block: number): void {
    const flags = wordAt(special + BTREE.flagsAt);
    if (flags & (BTREE.deleted | BTREE.meta)) return;
    const [left, right] = [longAt(special + BTREE.leftAt), longAt(special + BTREE.rightAt)];
    if (right !== 0) this.add(1, block, right, NO_BOUND);
    if (left !== 0) this.add(-1, left, block, NO_BOUND);
    if (flags & BTREE.halfDead) return;
    // A child's high key is the key of the next downlink, and the last child's is its parent's.
    const level = longAt(special + BTREE.levelAt);
    const highKey = right === 0 ? NO_BOUND : keyAt(at, 1);
    if (!(flags & BTREE.root)) this.add(-1, block, ~level, highKey);
    if (flags & BTREE.leaf) return;
    for (let slot = right === 0 ? 1 : 2; slot <= slots; slot++) {
      const child = blockAt(at + offsetOf(linePointer(at, slot)));
      this.add(1, child, ~(level - 1), slot === slots ? highKey : keyAt(at, slot + 1));
    }
  }

  private add(sign: number, block: number, levelOrNeighbour: number, bound: number): void {
    this.balance = (this.balance + sign * mix(mix(mix(1, block), levelOrNeighbour), bound)) | 0;
  }
}

function keyAt(page: number, slot: number): number {
  const item = page + offsetOf(linePointer(page, slot));
  const end = Math.min(item + (wordAt(item + INFO_AT) & SIZE_MASK), BYTES.length);
  return absorbBytes(1, item + INFO_AT, end - item - INFO_AT);
}

type Link = (block: number) => void;
const GIN_CHILD_BYTES = 10;

/** For each access method, the pages at which searches begin, and those to which a page sends them. */
const DOWNLINKS: Partial<Record<IndexMethod, { roots: number[]; read(page: IndexPage, link: Link): void }>> = {
  gist: {
    roots: [0],
    read(page, link) {
      if (wordAt(page.special + GIST.flagsAt) & (GIST.leaf | GIST.deleted)) return;
      for (const item of itemsOf(page)) link(blockAt(item));
    },
  },
  spgist: { roots: [1, 2], read: readSpgistNodes },
  gin: { roots: [1], read: readGinChildren },
};

/** Finds a downlink of a GiST, SP-GiST or GIN index to a page that is blank or missing. */
export class Downlinks {
  private readonly linked: PlaceSet;
  private readonly blank: number[] = [];
  private lastLinked = -1;
  private pages = 0;

  constructor(private readonly index: IndexFiles) {
    this.linked = new PlaceSet(index.pages);
    for (const root of DOWNLINKS[index.method]?.roots ?? []) this.link(root);
  }

  /** Takes every page, a blank one as undefined. */
  addPage(page: IndexPage | undefined): void {
    if (page) DOWNLINKS[this.index.method]?.read(page, this.link);
    else this.blank.push(this.pages);
    this.pages++;
  }

  problem(): string | undefined {
    const lost = this.lastLinked >= this.pages ? this.lastLinked : this.blank.find((block) => this.linked.has(block));
    return lost === undefined ? undefined : `it sends searches to block ${lost}, which is blank or missing`;
  }

  private readonly link = (block: number): void => {
    this.linked.add(block);
    this.lastLinked = Math.max(this.lastLinked, block);
  };
}

function* itemsOf({ at, slots }: IndexPage): Generator<number> {
  for (let slot = 1; slot <= slots; slot++) {
    const pointer = linePointer(at, slot);
    if (lengthOf(pointer) > 0) yield at + offsetOf(pointer);
  }
}

/** An inner item has its count of nodes and the size of its prefix, then the prefix, then the nodes as index entries. */
function readSpgistNodes(page: IndexPage, link: Link): void {
  if (wordAt(page.special) & (SPGIST.meta | SPGIST.deleted | SPGIST.leaf)) return;
  for (const item of itemsOf(page)) {
    if ((wordAt(item) & 3) !== SPGIST.live) continue;
    let node = item + 8 + wordAt(item + 2);
    for (let left = wordAt(item) >> 3; left > 0 && node < page.special; left--) {
      if (wordAt(node + 4) !== 0) link(blockAt(node));
      node += wordAt(node + INFO_AT) & SIZE_MASK;
    }
  }
}

function readGinChildren(page: IndexPage, link: Link): void {
  const { at, special } = page;
  const flags = wordAt(special + GIN.flagsAt);
  if (flags & (GIN.deleted | GIN.meta | GIN.pending)) return;
  if (!(flags & GIN.data)) {
    for (const item of itemsOf(page))
      if (!(flags & GIN.leaf) || wordAt(item + 4) === GIN.postingTree) link(blockAt(item));
  } else if (!(flags & GIN.leaf)) {
    // The page's right bound comes first.
    const first = at + PAGE_HEADER_BYTES + 8;
    const end = Math.min(first + GIN_CHILD_BYTES * wordAt(special + 4), special);
    for (let child = first; child < end; child += GIN_CHILD_BYTES) link(blockAt(child));
  }
}
