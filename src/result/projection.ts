import * as z from "zod";

const projectedSchema = z.object({
  baseBytes: z.number().describe("The base backup, as stored"),
  walBytes: z.number(),
  ms: z.number().describe("The likeliest RTO, with the phases that people do as in rto.totalMs"),
  lowMs: z.number(),
  highMs: z.number(),
});

export const projectionSchema = z
  .object({
    basis: z.literal("projected"),
    worst: projectedSchema.nullable().describe("At the recoverable point of this repository that needs the most WAL"),
    atSize: projectedSchema
      .nullable()
      .describe("The same at tabletop.size, or else production's size, if that is larger"),
    changes: z.array(z.object({ text: z.string(), savesMs: z.number() })).describe("What would shorten it most"),
  })
  .describe("Worked out from this run's rates, and never measured. Null if the run was too small");

export type Projection = z.infer<typeof projectionSchema>;
export type ProjectedRto = z.infer<typeof projectedSchema>;

/** What a recovery knows of the work that other points of its repository would take. */
export interface RecoveryExtent {
  /** The worst point's base, as a multiple of the one that was restored, and its WAL. */
  worst: { baseScale: number; walBytes: number };
  /** How long production took to write the WAL that was replayed. */
  writtenInMs: number | null;
}
