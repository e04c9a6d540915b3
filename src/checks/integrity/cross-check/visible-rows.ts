/** The visible rows of the table page that was scanned last. A loop over them is much cheaper than a call for each. */
export class VisibleRows {
  block = 0;
  count = 0;
  /** For each, its place in the pages that were read last, its length, and the slot at which its chain begins. */
  readonly places = new Int32Array(8192);
  readonly lengths = new Int32Array(8192);
  readonly roots = new Int32Array(8192);

  begin(block: number): void {
    this.block = block;
    this.count = 0;
  }

  add(place: number, length: number, root: number): void {
    const n = this.count++;
    this.places[n] = place;
    this.lengths[n] = length;
    this.roots[n] = root;
  }
}

/** An index whose keys are held against the rows. */
export interface RowSink {
  addRows(rows: VisibleRows): void;
}
