import * as z from "zod";

/** A dump as some run saw it. A copy gets a new time and perhaps a new name, but its content stays. */
export const dumpSightingSchema = z.object({
  content: z.string().describe("Equal for copies of one dump"),
  file: z.string().describe("Equal for as long as its file is not written again"),
  takenAt: z.number().describe("The latest that it can have been taken"),
  seenAt: z.number(),
});

export type DumpSighting = z.infer<typeof dumpSightingSchema>;

/** By content. */
export function earliestTimes(sightings: readonly DumpSighting[]): Map<string, number> {
  const earliest = new Map<string, number>();
  for (const { content, takenAt } of sightings)
    earliest.set(content, Math.min(takenAt, earliest.get(content) ?? takenAt));
  return earliest;
}
