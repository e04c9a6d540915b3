import { hash } from "node:crypto";
import type { Dump } from "../../backup/dump/dump.ts";
import { type DumpSighting, earliestTimes } from "../../backup/dump/sighting.ts";
import { inParallel } from "../../core/parallel.ts";
import { microsOf } from "../../core/time.ts";
import { MalformedData } from "../../formats/malformed.ts";
import { AbsentFile, type FileFacts, type Storage } from "../../storage/storage.ts";
import type { DumpDate } from "./dating.ts";
import { fingerprintOf } from "./fingerprint.ts";

type DatedDump = Dump & DumpDate;

/** Dates each dump no later than any copy of it, in this listing or an `earlier` one. Their order is kept. */
export async function dateByContent(
  storage: Storage,
  dumps: readonly DatedDump[],
  { storedOf, earlier }: { storedOf(label: string): FileFacts & { path: string }; earlier: readonly DumpSighting[] },
  signal: AbortSignal,
): Promise<{ dumps: DatedDump[]; sightings: DumpSighting[] }> {
  const seenAt = microsOf(new Date());
  const contentByFile = new Map(earlier.map(({ file, content }) => [file, content]));
  const sight = async (dump: DatedDump, lane: AbortSignal): Promise<DumpSighting | null> => {
    const stored = storedOf(dump.label);
    const file = digestOf(storage.location, stored.path, stored.size, stored.modifiedAt);
    // Its header stays as it is. But its file's time bounds a zone that was guessed wrong, and a copy lifts that bound.
    if (dump.datedBy === "itself")
      return { file, content: digestOf(dump.database, dump.order), takenAt: dump.takenAt, seenAt };
    const content = contentByFile.get(file) ?? (await fingerprintOf(storage, stored, lane).catch(ifLeftToRestore));
    return content === null ? null : { file, content, takenAt: dump.takenAt, seenAt };
  };
  const sighted = await inParallel(dumps, 4, signal, sight);
  const listed = sighted.filter((each) => each !== null);
  const earliest = earliestTimes([...earlier, ...listed]);
  return {
    dumps: dumps.map((dump, n) => {
      const takenAt = earliest.get(sighted[n]?.content ?? "") ?? dump.takenAt;
      if (takenAt >= dump.takenAt) return dump;
      return dump.datedBy === "itself" ? { ...dump, takenAt } : { ...dump, takenAt, order: takenAt, datedBy: "a copy" };
    }),
    // A file that is dated in the future would otherwise look new on that day.
    sightings: sighted.flatMap((each, n) =>
      each && dumps[n]?.datedBy !== "itself" ? { ...each, takenAt: Math.min(each.takenAt, seenAt) } : (each ?? []),
    ),
  };
}

function digestOf(...parts: (string | number | null)[]): string {
  return hash("sha256", JSON.stringify(parts), "base64url").slice(0, 22);
}

/** Damage, or a file that has gone, is reported if that dump is wanted. */
function ifLeftToRestore(error: unknown): null {
  if (error instanceof MalformedData || error instanceof AbsentFile) return null;
  throw error;
}
