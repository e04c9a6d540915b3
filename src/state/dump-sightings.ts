import * as z from "zod";
import { type DumpSighting, dumpSightingSchema, earliestTimes } from "../backup/dump/sighting.ts";
import type { KeptDrill } from "../evidence/history/recent.ts";
import { readCopies, type StateCopies, writeState } from "./store.ts";

const NAME = "dumps";
/** Besides those that are listed now. A dump that has gone may be copied back. */
const MOST_GONE = 1000;
const documentSchema = z.array(dumpSightingSchema);

export interface KeptSightings {
  sightings: DumpSighting[];
  copies: StateCopies<DumpSighting[]>;
}

/** Throws if they are damaged, since every copied dump would then look new. */
export async function recallSightings(drill: KeptDrill, signal: AbortSignal): Promise<KeptSightings> {
  const copies = await readCopies(drill, NAME, documentSchema, signal);
  if (copies.damage[0]) throw copies.damage[0];
  return { sightings: copies.values.flat(), copies };
}

export async function keepSightings(
  drill: KeptDrill,
  listed: readonly DumpSighting[],
  signal: AbortSignal,
): Promise<void> {
  const { sightings, copies } = await recallSightings(drill, signal);
  const all = [...sightings, ...listed].sort((a, b) => a.seenAt - b.seenAt);
  const earliest = earliestTimes(all);
  const kept = [...new Map(all.map((each) => [`${each.file} ${each.content}`, each])).values()]
    .sort((a, b) => b.seenAt - a.seenAt)
    .slice(0, listed.length + MOST_GONE)
    .map((each) => ({ ...each, takenAt: earliest.get(each.content) ?? each.takenAt }));
  await writeState(drill, NAME, kept, signal, copies);
}
