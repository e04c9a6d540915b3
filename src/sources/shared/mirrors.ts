import { randomInt } from "node:crypto";
import type { Assumption } from "../../result/report.ts";
import type { SourceMirror } from "../descriptor.ts";

export interface ChosenMirror<T> {
  chosen: T;
  /** Where each copy is, if there are several. */
  mirrors: string[] | undefined;
  /** Names the copies that this run leaves unproven, if there are any. */
  assumptions: Assumption[];
}

/**
 * Picks the one copy of a repository that a run reads: the one at the 1-based position `wanted`, or any at random.
 * A drill never falls back on another, since that would hide a broken copy until the day it is the only one left.
 */
export function chooseMirror<T>(
  copies: readonly T[],
  wanted: number | undefined,
  locationOf: (copy: T) => string,
  nameOf: (copy: T) => string = locationOf,
): ChosenMirror<T> {
  const index = wanted === undefined ? randomInt(copies.length) : wanted - 1;
  const chosen = copies[index];
  if (chosen === undefined) throw new RangeError(`There is no copy ${wanted} among ${copies.length}.`);
  const others = copies.filter((_, position) => position !== index).map(nameOf);
  const text = `Only ${nameOf(chosen)} was read. This run proves nothing about ${others.join(", ")}.`;
  if (others.length === 0) return { chosen, mirrors: undefined, assumptions: [] };
  return { chosen, mirrors: copies.map(locationOf), assumptions: [{ id: "other-repositories", text }] };
}

/** For a source whose `mirror` counts along a list. */
export function listedMirrors<Spec extends { mirror?: number }>(
  spec: Spec,
  locations: readonly string[],
): SourceMirror<Spec>[] {
  return locations.map((location, index) => {
    const number = index + 1;
    return {
      number,
      location,
      isNamed: spec.mirror === number,
      isInDrillFile: true,
      source: { ...spec, mirror: number },
    };
  });
}
