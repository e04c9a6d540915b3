import type { DumpListing } from "../backup/dump/dump.ts";
import type { DumpSighting } from "../backup/dump/sighting.ts";
import { messageOf } from "../core/errors.ts";
import type { Recovery } from "../recovery/recovery.ts";
import { holdsDumps } from "../sources/registry.ts";
import { keepSightings, recallSightings } from "../state/dump-sightings.ts";
import type { Drill } from "./file/schema.ts";

type Warn = (text: string) => void;

const MAY_LOOK_NEW = "A dump that was only copied again may be taken for a new one";

export async function recallDumps(drill: Drill, signal: AbortSignal, warn?: Warn): Promise<DumpSighting[]> {
  if (!holdsDumps(drill.source)) return [];
  const { sightings, copies } = await recallSightings(drill, signal);
  if (copies.bucketFault && sightings.length === 0) warn?.(`${MAY_LOOK_NEW}: ${copies.bucketFault.message}`);
  return sightings;
}

/** Comes after the recovery, so that it is no part of the RTO. */
export async function rememberDumps(
  drill: Drill,
  recovery: (Recovery & { listing?: Pick<DumpListing, "sightings"> }) | undefined,
  signal: AbortSignal,
  warn: Warn,
): Promise<void> {
  const sightings = recovery?.listing?.sightings ?? [];
  if (sightings.length === 0 || signal.aborted) return;
  await keepSightings(drill, sightings, signal).catch((error) => warn(`${MAY_LOOK_NEW}: ${messageOf(error)}`));
}
