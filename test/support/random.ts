import { createHash } from "node:crypto";

/** Choices that depend on the seed alone, so that a seed names the same history on every machine. */
export class Random {
  draws = 0;

  constructor(readonly seed: number) {}

  fraction() {
    return (
      createHash("sha256")
        .update(`${this.seed}/${this.draws++}`)
        .digest()
        .readUInt32BE() /
      2 ** 32
    );
  }

  chance(probability) {
    return this.fraction() < probability;
  }

  between(least, most) {
    return least + Math.floor(this.fraction() * (most - least + 1));
  }

  pick(items) {
    return items[this.between(0, items.length - 1)];
  }

  /** One key of `{ key: weight }`. */
  weighted(weights) {
    return this.pick(Object.entries(weights).flatMap(([key, weight]) => Array(weight).fill(key)));
  }
}
