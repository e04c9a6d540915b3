import * as z from "zod";
import { location } from "./fields.ts";
import { barmanSchema } from "./source-barman.ts";
import { commandSourceSchema } from "./source-command.ts";
import { pgbackrestSchema } from "./source-pgbackrest.ts";

const basebackup = z.strictObject({
  type: z.literal("basebackup"),
  backups: location.describe("One pg_basebackup, or a folder of them"),
  wal: location.optional().describe("The WAL archive"),
});

export const sourceSchema = z.discriminatedUnion("type", [
  basebackup,
  pgbackrestSchema,
  barmanSchema,
  commandSourceSchema,
]);
export type SourceSpec = z.output<typeof sourceSchema>;
