import * as z from "zod";
import { requireTimeZone } from "../../core/time.ts";
import { readWith } from "../../spec/fields.ts";
import { checkMirror, mirror, mirrored } from "../../spec/mirrors.ts";
import { defineSource } from "../descriptor.ts";
import { listedMirrors } from "../shared/mirrors.ts";

const tableNames = z.array(z.string().min(1)).optional();

export const dump = defineSource({
  schema: z
    .strictObject({
      type: z.literal("dump"),
      path: mirrored.describe("One output of pg_dump or pg_dumpall, or a folder of them; or a list of mirrors"),
      mirror,
      timezone: readWith(requireTimeZone)
        .optional()
        .describe("The zone of the machine that ran pg_dump; this machine's unless set"),
      allowRowSecurity: z
        .boolean()
        .optional()
        .describe("The dump is meant to hold only the rows that row-level security shows to pg_dump's role"),
      bypassesRowSecurity: z
        .strictObject({
          tables: tableNames.describe("Taken to be whole for as long as they have rows"),
          emptyTables: tableNames.describe("Taken to be whole even if they are empty"),
        })
        .optional()
        .describe("pg_dump runs without --enable-row-security; for the tables of which a dump cannot prove that"),
    })
    .superRefine((source, context) => checkMirror(source.mirror, source.path, context)),
  isLogical: true,
  hasWalArchive: () => false,
  ownedLocations: async ({ path }) => path,
  mirrors: async (spec) => listedMirrors(spec, spec.path),
  open: async (spec, context) => (await import("./source.ts")).openDumps(spec, context),
  recogniser: async () => (await import("./recogniser.ts")).recogniser,
});
