import * as z from "zod";

export const productionSchema = z
  .object({
    systemId: z.string(),
    timeline: z.number(),
    lsn: z.string().describe("How far it had flushed its WAL"),
    version: z.string(),
    transactionsBehind: z
      .number()
      .nullable()
      .describe("Committed there, and not at the archive's end; never too low. Null for a dump, or if unknown"),
    walBytesBehind: z.number().nullable().describe("From the archive's end to lsn"),
    sizeBytes: z.number().nullable().describe("Of all its databases"),
  })
  .describe("drill: what production said just before the repository was listed, if it answered");
