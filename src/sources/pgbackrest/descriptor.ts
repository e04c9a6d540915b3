import * as z from "zod";
import { path, positiveInteger, text } from "../../spec/fields.ts";
import { defineSource } from "../descriptor.ts";

export const pgbackrest = defineSource({
  schema: z.strictObject({
    type: z.literal("pgbackrest"),
    config: path.describe("pgbackrest.conf; only what locates and unlocks the repository is used"),
    includePath: path
      .optional()
      .describe("A folder of more .conf files; by default the one that pgBackRest would read"),
    stanza: text.regex(/^[^/\s]+$/, "must be a stanza's name"),
    repo: positiveInteger.optional().describe("Which repository drills read; otherwise they take them in turn"),
  }),
  hasWalArchive: () => true,
  ownedLocations: async (spec) => (await import("./config.ts")).repositoryLocations(spec),
  mirrors: async (spec) =>
    (await (await import("./config.ts")).knownRepositories(spec)).map(({ number, location }) => ({
      number,
      location,
      isNamed: spec.repo === number,
      source: { ...spec, repo: number },
    })),
  open: async (spec, context) => (await import("./source.ts")).openPgbackrest(spec, context),
  packages: ["pgbackrest", "eatmydata"],
  recogniser: async () => (await import("./recogniser.ts")).recogniser,
  cutoverAdvice: ({ stanza }, dataDir) =>
    `Set pg1-path=${dataDir} for the stanza ${stanza} in every pgBackRest configuration, or it will refuse to archive and to back up. A repository host also needs this host as pg1-host. Where this server is pg2 or later, set those options instead.`,
  cutoverCommands: async (spec, dataDir) => (await import("./cutover.ts")).cutoverCommands(spec, dataDir),
});
