import * as z from "zod";
import { path, positiveInteger, text } from "./fields.ts";

export const pgbackrestSchema = z.strictObject({
  type: z.literal("pgbackrest"),
  config: path.describe("pgbackrest.conf; only what locates and unlocks the repository is used"),
  includePath: path.optional().describe("A folder of more .conf files; by default conf.d beside the config"),
  stanza: text.regex(/^[^/\s]+$/, "must be a stanza's name"),
  repo: positiveInteger.optional().describe("Which repository to read; otherwise each run picks one at random"),
});
