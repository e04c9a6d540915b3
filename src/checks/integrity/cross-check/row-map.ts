import { DIGEST_PRIME } from "./job.ts";

const BITS_SET = Uint8Array.from({ length: 256 }, (_, byte) => byte.toString(2).replaceAll("0", "").length);

/** What index entries may point to: two bits for each line pointer, and a third while an index is read. */
export class RowMap {
  pages = 0;
  /** By block, where its bits begin. A slot's bit is its number, so each page's first is unused. */
  private starts = new Uint32Array(16);
  /** The line pointers at which a chain of row versions begins, or began. */
  private roots = new Uint8Array(64);
  /** Those of them whose chain has a visible version. */
  private visible = new Uint8Array(64);
  private indexed = new Uint8Array(0);
  /** Four more bits each, for a table that needs digests: the end of the visible version's slot number. */
  private endings: Uint32Array | undefined;

  constructor(needsDigests: boolean) {
    if (needsDigests) this.endings = new Uint32Array(this.roots.length);
  }

  addPage(slots: number): void {
    const end = (this.starts[this.pages] as number) + (slots >> 3) + 1;
    if (++this.pages === this.starts.length) this.starts = grown(this.starts, new Uint32Array(2 * this.pages));
    this.starts[this.pages] = end;
    if (end <= this.roots.length) return;
    this.roots = grown(this.roots, new Uint8Array(2 * end));
    this.visible = grown(this.visible, new Uint8Array(2 * end));
    this.endings &&= grown(this.endings, new Uint32Array(2 * end));
  }

  /** On the page that was added last. `visibleSlot` is that of the chain's visible version, or 0. */
  addRoot(slot: number, visibleSlot: number): void {
    const at = (this.starts[this.pages - 1] as number) + (slot >> 3);
    (this.roots[at] as number) |= 1 << (slot & 7);
    if (visibleSlot === 0) return;
    (this.visible[at] as number) |= 1 << (slot & 7);
    if (this.endings) (this.endings[at] as number) |= (visibleSlot & 15) << (4 * (slot & 7));
  }

  beginIndex(): void {
    this.indexed = new Uint8Array(this.starts[this.pages] as number);
  }

  /** Notes an entry of the current index. Scans skip a killed one, so it does not stand for its row. */
  addEntry(block: number, slot: number, isKilled: boolean): "visible" | "invisible" | "dangling" | "repeated" {
    if (block >= this.pages) return "dangling";
    const at = (this.starts[block] as number) + (slot >> 3);
    const bit = 1 << (slot & 7);
    if (at >= (this.starts[block + 1] as number) || !((this.roots[at] as number) & bit)) return "dangling";
    if (isKilled || !((this.visible[at] as number) & bit)) return "invisible";
    if ((this.indexed[at] as number) & bit) return "repeated";
    (this.indexed[at] as number) |= bit;
    return "visible";
  }

  /** How many visible rows the current index has and lacks, and the first block with one that it lacks. */
  tally(): { covered: number; lacking: number; firstBlock: number } {
    let [covered, lacking, firstAt] = [0, 0, -1];
    for (let at = 0; at < this.indexed.length; at++) {
      const visible = this.visible[at] as number;
      const indexed = this.indexed[at] as number;
      covered += BITS_SET[visible & indexed] as number;
      lacking += BITS_SET[visible & ~indexed] as number;
      if (firstAt < 0 && lacking > 0) firstAt = at;
    }
    return { covered, lacking, firstBlock: this.starts.findIndex((start) => start > firstAt) - 1 };
  }

  /** Of the visible rows that the current index has. */
  digest(): number {
    let sum = 0;
    for (let block = 0, at = 0; block < this.pages; block++) {
      for (; at < (this.starts[block + 1] as number); at++) {
        let covered = (this.visible[at] as number) & (this.indexed[at] as number);
        for (let endings = this.endings?.[at] ?? 0; covered !== 0; covered >>= 1, endings >>>= 4)
          if (covered & 1) sum += ((16 * block + (endings & 15)) % DIGEST_PRIME) ** 2 % DIGEST_PRIME;
      }
    }
    return sum;
  }
}

function grown<Bits extends Uint8Array | Uint32Array>(from: Bits, to: Bits): Bits {
  to.set(from);
  return to;
}
