import type { CopyDigest, NamedDigest } from "./digest-copy.ts";

export type Side = "first" | "second";

/** How two copies of one point compare. */
export interface Comparison {
  /** The relations that hold other data. */
  differing: string[];
  /** The copy whose pages of those are the older, if that is the same for all of them. */
  behind: Side | null;
  /** Copies with the same rows, but older pages or another visibility map. Only checking them shows if that matters. */
  suspects: Side[];
}

export function compareCopies(first: CopyDigest, second: CopyDigest): Comparison {
  const differing = new Set<string>();
  const behind = new Set<Side>();
  const suspects = new Set<Side>();
  for (const key of new Set([...first.keys(), ...second.keys()])) {
    const [one, other] = [first.get(key), second.get(key)];
    if (!one || !other) {
      differing.add(((one ?? other) as NamedDigest).name);
      continue;
    }
    const older = olderOf(one, other);
    if (haveOtherRows(one, other) || (older && !one.hasHints)) {
      differing.add(one.name);
      if (older) behind.add(older);
    } else if (older) suspects.add(older);
    else if (one.map !== other.map) suspects.add("first").add("second");
  }
  const [only = null] = behind.size === 1 ? behind : [];
  return { differing: [...differing].sort(), behind: only, suspects: [...suspects] };
}

function haveOtherRows(one: NamedDigest, other: NamedDigest): boolean {
  const areAsReplayed = one.positions !== null && other.positions !== null;
  return one.rows !== other.rows || (areAsReplayed && one.versions !== other.versions);
}

function olderOf({ positions: one }: NamedDigest, { positions: other }: NamedDigest): Side | null {
  if (one === null || other === null || one === other) return null;
  return one < other ? "first" : "second";
}
